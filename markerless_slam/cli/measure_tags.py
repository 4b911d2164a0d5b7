from argparse import Namespace

from markerless_slam.cli.check import narrowed
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.model import Model
from markerless_slam.preparation.tag_survey import survey_tags
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.tags.detector import TagDetector


def run(arguments: Namespace) -> None:
    if bool(arguments.model) == bool(first := arguments.first_tag):
        raise InputError("the body's frame needs either --model or --first-tag")
    recording = narrowed(open_recording(arguments.inputs, arguments.team), arguments.robot)
    if len(recording.streams) > 1:
        raise InputError(f"say with --robot which of {', '.join(recording.streams)} made the walk")
    anchor = from_xyz_rpy(first[:3], first[3:]) if first else Estimator(Model.load(arguments.model))
    (stream,), ids = recording.streams.values(), list(dict.fromkeys(arguments.ids))
    survey = survey_tags(stream(), TagDetector(recording.team.tag_family), ids, anchor, arguments.size)
    print(f"# For the robot's type; its member has `tag_ids: {ids}`. Corners miss by {survey.pixels:.2f} px.\ntags:")
    for tag_id, mount in survey.mounts.items():
        fields = f"size: {mount.size}, xyz: {list(mount.xyz)}, rpy: {list(mount.rpy)}"
        print(f"  - {{{fields}}}  # id {tag_id}, {survey.views[tag_id]} views")
