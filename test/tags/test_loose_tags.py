import numpy as np
import pytest
from gtsam import Pose3
from helpers import close
from msgspec.structs import replace

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import LooseTags, Team
from markerless_slam.graph.flips import Flips
from markerless_slam.sim.imaging import Imager, metered_gain
from markerless_slam.sim.scenario import Scenario, TagPost
from markerless_slam.sim.world import World
from markerless_slam.tags.tags import CORNERS, TagDetector, Tags

CAMERA = Camera.centred(640, 480, 500.0)
TEAM = replace(Team.of_robots(["a"]), loose_tags=(LooseTags((7,), 0.2),))
TAG = from_xyz_rpy((0, 0, 0.8), (np.pi / 2, 0, np.pi / 2))


def sight(monkeypatch, stage, stamp, camera, *tags, rng=None):
    """Return the sightings of a frame in which the detector finds these pairs of id and pose."""
    found = [(number, CAMERA.project(transform(camera.between(pose), 0.2 * CORNERS))) for number, pose in tags]
    found = [(number, pixels + (rng.normal(0, 0.3, (4, 2)) if rng else 0)) for number, pixels in found]
    monkeypatch.setattr(TagDetector, "corners", lambda *_: found)
    blank = np.zeros((480, 640), np.uint8)
    return stage.observe(StereoFrame(stamp, CAMERA, 0.2, Pose3(), lambda: blank, lambda: blank))


def test_posts_in_the_simulator_are_each_seen_in_one_frame():
    posts = TagPost(100, 9, -4, facing=30), TagPost(101, 9.3, -5, facing=-35, size=0.3), TagPost(102, 9, -3)
    world = World(replace(Scenario.load("demo"), seconds=1, tags=posts, sun_bearing=0), seed=8)
    tags = {number: world.team_T_world.between(pose) for number, pose in world.team_T_tags.items()}
    camera = look_at(tags[100].translation() + np.array([2.5, 0, 0.3]), tags[100].translation())
    radiance = world.scene(0).render(CAMERA, camera)[0]
    image = Imager(np.random.default_rng(0)).develop(radiance, metered_gain(radiance))
    team = replace(world.team, loose_tags=world.team.loose_tags[:2])  # the third's size is not given
    found = Tags(team, "scout").observe(StereoFrame(0.0, CAMERA, 0.2, Pose3(), lambda: image, lambda: image))
    loose = {each.target: each.body_T_target.pose for each in found if each.target not in team.members}
    assert sorted(loose) == ["tag-100", "tag-101"]
    assert all(close(loose[f"tag-{number}"], camera.between(tags[number]), 0.04, 0.03) for number in (100, 101))


def test_an_id_seen_twice_is_reported_once_and_then_ignored(monkeypatch):
    stage, camera = Tags(TEAM, "a"), look_at(np.array([2.0, 0.5, 1]), TAG.translation())
    twins = sight(monkeypatch, stage, 0.0, camera, (7, TAG), (7, from_xyz_rpy((0, 0.5, 0)) * TAG))
    assert [(each.target, each.unique) for each in twins] == [("tag-7", False)]
    assert sight(monkeypatch, stage, 1.0, camera, (7, TAG)) == []


@pytest.mark.parametrize(("direction", "is_settled"), [((0.8, -0.6, 0), True), ((-0.3, -0.4, 0), False)])
def test_driving_past_a_far_tag_settles_its_rotation_and_driving_at_it_does_not(monkeypatch, direction, is_settled):
    rng, settled = np.random.default_rng(0), []
    for _ in range(15):
        stage, flips = Tags(TEAM, "a"), Flips()
        for stamp in range(8):
            camera = look_at(np.array([4.5, 6.0, 0.8]) + 0.4 * stamp * np.array(direction), TAG.translation())
            (sighting,) = sight(monkeypatch, stage, float(stamp), camera, (7, TAG), rng=rng)
            final = flips.settle(sighting, camera)
            assert not final.oriented or close(final.body_T_target.pose, camera.between(TAG), 0.8, 0.35)
        settled.append(final.oriented and not sighting.oriented)
    assert np.mean(settled) > 0.8 if is_settled else np.mean(settled) < 0.2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("loose_tags: [{ids: [5]}]", "size"),
        ("loose_tags: [{ids: [5, 5], size: 0.2}]", "tag id 5 is used twice"),
        ("loose_tags: [{ids: [5], size: 0.2, xyz: [0, 0, 0]}]", "one id, xyz and rpy"),
        ("reference: a\nloose_tags: [{ids: [5], size: 2e-1, xyz: [0, 0, 0], rpy: [0, 0, 0]}]", "leave out the ref"),
    ],
)
def test_a_faulty_section_is_named(tmp_path, text, cause):
    (tmp_path / "team.yaml").write_text(f"types: {{rover: }}\nmembers: {{a: {{type: rover}}}}\n{text}")
    with pytest.raises(InputError, match=f"team.yaml.*{cause}"):
        Team.load(tmp_path / "team.yaml")
