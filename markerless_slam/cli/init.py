import shlex
from argparse import Namespace

from markerless_slam.core.output import choose_output
from markerless_slam.preparation.draft import draft_team
from markerless_slam.preparation.trial import settle
from markerless_slam.recordings.storage.files import find_bags


def run(arguments: Namespace) -> None:
    folder = choose_output(arguments.out, "init", arguments.force)
    draft = draft_team(arguments.inputs)
    folder.mkdir(parents=True, exist_ok=True)
    file, trial = folder / "team.yaml", folder / ".team.yaml"
    try:
        problems = settle(draft, trial, arguments.duration)
        trial.replace(file)
    finally:
        trial.unlink(missing_ok=True)
    print(f"robots: {', '.join(draft.members)}")
    for name, entry in draft.members.items():
        for key, note in entry.notes.items():
            print(f"{name}: {key}: {note}")
    if draft.tag_notes:
        print("tags are in view; the file's end lists them, for you to say whose they are")
    for problem in problems:
        print("problem:", " ".join(problem.split()))
    bags = shlex.join(str(path) for path in arguments.inputs if find_bags(path))
    print(f"team file: {file}\nnext: markerless-slam replay {bags} --team {shlex.quote(str(file))}")
