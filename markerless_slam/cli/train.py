import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.output import choose_output
from markerless_slam.markerless.model import FILES, Model, RangeBand
from markerless_slam.recordings.bop import read_annotations
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.sim.cad import BUILT_IN, METRES_PER_UNIT, Cad
from markerless_slam.training import evaluation, imported
from markerless_slam.training.batches import Sources
from markerless_slam.training.checkpoint import Checkpoint
from markerless_slam.training.preview import save_preview
from markerless_slam.training.scenes import SceneMaker
from markerless_slam.training.train import Trainer

# The work goes on here, so that an interruption cannot leave a mixture of this model and one that it replaces.
UNFINISHED = "unfinished"
SMALLEST_METRES, LARGEST_METRES = 0.02, 20.0
FAR_ORIGIN = 2.0  # in radii of the model, from its centre
VIEWS_PER_MINUTE, LEAST_VIEWS, MOST_VIEWS = 4, 3, 100
SECONDS_PER_VIEW = 1.8  # two views in each band: one to calibrate on, and one to measure
UPRIGHT = {"x": Rot3.Ry(-np.pi / 2), "y": Rot3.Rx(np.pi / 2), "z": Rot3()}
UPRIGHT |= {"minus-x": Rot3.Ry(np.pi / 2), "minus-y": Rot3.Rx(-np.pi / 2), "minus-z": Rot3.Rx(np.pi)}


def run(arguments: Namespace) -> None:
    began, sources = time.monotonic(), _sources(arguments)
    start = Model.load(arguments.start) if arguments.start else None
    resume = bool(arguments.out) and Checkpoint(arguments.out / UNFINISHED, sources, start).exists()
    folder = choose_output(arguments.out, "train", arguments.force or resume)
    trainer = Trainer(sources, work := folder / UNFINISHED, start)
    maker = SceneMaker(sources.cad, np.random.default_rng(evaluation.SEED), sources.backgrounds)
    work.mkdir(parents=True, exist_ok=True)
    trainer.save()
    print("size: {:.3f} x {:.3f} x {:.3f} m".format(*sources.cad.rigid.size))
    print(f"check the body's axes (x red, y green, z blue) in {(preview := save_preview(maker, work))}")
    resuming = f"resuming with {trainer.left:.0%} to go, in as much of {arguments.minutes:g} minutes"
    print(resuming if resume else f"if stopped, run again with --out {folder}", flush=True)

    views = min(max(round(VIEWS_PER_MINUTE * arguments.minutes), LEAST_VIEWS), MOST_VIEWS)
    trainer.learn(began + 60 * arguments.minutes * trainer.left - views * SECONDS_PER_VIEW)
    trainer.export()
    (card := evaluation.evaluate(Model.load(work.resolve()), maker, views)).save(work)
    for name in preview.name, *FILES:
        (work / name).replace(folder / name)
    trainer.checkpoint.remove()
    if not any(work.iterdir()):
        work.rmdir()
    print(evaluation.METHOD, *map(_described, card.accuracy), card.verdict, f"model: {folder}", sep="\n")


def _sources(arguments: Namespace) -> Sources:
    path = {each.stem: each for each in BUILT_IN.glob("*.urdf")}.get(arguments.cad, Path(arguments.cad))
    upright_T_body = from_xyz_rpy(arguments.body[:3], np.radians(arguments.body[3:]))
    body_T_file = upright_T_body.between(Pose3(UPRIGHT[arguments.up], np.zeros(3)))
    cad = Cad(path, arguments.units, body_T_file, arguments.leave_out)
    if not SMALLEST_METRES <= (size := cad.rigid.size.max()) <= LARGEST_METRES:
        sizes = {unit: size / cad.scale * metres for unit, metres in METRES_PER_UNIT.items()}
        hints = [
            f"{each:.3g} m with --units {unit}"
            for unit, each in sizes.items()
            if SMALLEST_METRES <= each <= LARGEST_METRES
        ]
        advice = f"it would be {', or '.join(hints)}" if hints else "none of the --units makes it a robot's size"
        raise InputError(f"{path}: in {arguments.units} the model is {size:.4g} m long; {advice}")
    if (distance := np.linalg.norm(cad.rigid.centre)) > FAR_ORIGIN * cad.rigid.radius:
        x, y, z = upright_T_body.transformFrom(cad.rigid.centre)
        turn = " ".join(f"{degrees:g}" for degrees in arguments.body[3:])
        print(
            f"warning: {path}: the body frame is {distance:.3g} m from the model, which magnifies every error of its"
            f" position; --body {x:.3f} {y:.3f} {z:.3f} {turn} puts it at the centre",
            file=sys.stderr,
        )
    backgrounds = list_images(arguments.backgrounds, "**/*") if arguments.backgrounds else []
    for photo in backgrounds:  # better now than an hour in
        read_image(photo)
    if renders := read_annotations(arguments.renders, path.stem) if arguments.renders else []:
        imported.check(cad, renders)
    return Sources(cad, backgrounds, renders)


def _described(band: RangeBand) -> str:
    parts = [f"found in {band.detection_rate:.0%} of {band.views} views"]
    parts += [f"off by {band.translation_error_m:.3f} m"] if band.translation_error_m is not None else []
    parts += [f"{band.rotation_error_rad:.3f} rad"] if band.rotation_error_rad is not None else []
    parts += [f"position only in {band.position_only_rate:.0%}"] if band.position_only_rate else []
    return f"{band.nearest_m:.3g} to {band.farthest_m:.3g} m: {', '.join(parts)}"
