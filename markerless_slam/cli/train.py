from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import choose_output
from markerless_slam.markerless.model import Model
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.training.evaluation import METHOD, evaluate
from markerless_slam.training.train import train

SMALLEST_METRES, LARGEST_METRES = 0.02, 20.0
VIEWS_PER_MINUTE, LEAST_VIEWS, MOST_VIEWS = 2, 3, 100


def run(arguments: Namespace) -> None:
    path = {each.stem: each for each in BUILT_IN.glob("*.urdf")}.get(arguments.cad, Path(arguments.cad))
    folder, cad = choose_output(arguments.out, "train", arguments.force), Cad(path, arguments.units)
    if not SMALLEST_METRES <= (size := cad.rigid.size.max()) <= LARGEST_METRES:
        raise InputError(f"{path}: in {arguments.units} the model is {size:.4g} m long; give its units with --units")
    backgrounds = list_images(arguments.backgrounds, "**/*") if arguments.backgrounds else []
    for photo in backgrounds:  # better now than an hour in
        read_image(photo)

    folder.mkdir(parents=True, exist_ok=True)
    # Apart, so that an interruption cannot leave a mixture of this model and one that it replaces.
    with TemporaryDirectory(prefix="training-", dir=folder) as unfinished:
        card = train(cad, path, Path(unfinished), arguments.minutes, backgrounds)
        for file in Path(unfinished).iterdir():
            file.replace(folder / file.name)
    views = min(max(round(VIEWS_PER_MINUTE * arguments.minutes), LEAST_VIEWS), MOST_VIEWS)
    bands = evaluate(Model.load(folder.resolve()), cad, views)
    msgspec.structs.replace(card, accuracy_method=METHOD, accuracy=bands).save(folder)
    print(METHOD)
    for band in bands:
        errors = f", {band.translation_error_m:.3f} m, {band.rotation_error_rad:.3f} rad" if band.detection_rate else ""
        found = f"found in {band.detection_rate:.0%} of {band.views} views"
        print(f"{band.nearest_m:.1f} to {band.farthest_m:.1f} m: {found}{errors}")
    print(f"model: {folder}")
