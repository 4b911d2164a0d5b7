"""The paper's Table III, on simulated missions: tags alone against tags and markerless sightings."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from gtsam import Pose3

from markerless_slam.cli.replay import replay_into
from markerless_slam.core.geometry import angle, length, transform
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.metrics import summarise
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.scoring import score
from markerless_slam.robot.memory import Memory
from markerless_slam.sim.bag_writer import frame_indices
from markerless_slam.sim.driving import RATE
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario
from markerless_slam.sim.world import World

UNTUNED_SEEDS = 101, 102, 103
RIGHT_RANGE = 0.03
FALSE_METRES, FALSE_RADIANS = 0.5, 0.1
FALSE_SHARE = 0.25  # of its range: a sighting this far from the member that it names shows something else
COLUMNS = {
    "sightings": ("Sightings", "{:.0f}"),
    "longest_range_m": ("Longest range, m", "{:.1f}"),
    "longest_right_m": ("To a rover, within 3%, m", "{:.1f}"),
    "longest_gap_s": ("Longest gap, s", "{:.0f}"),
    "online_rmse_m": ("Online RMSE, m", "{:.3f}"),
    "final_rmse_m": ("Final RMSE, m", "{:.3f}"),
    "loops": ("Loops", "{:.0f}"),
    "mistakes": ("Wrong identities and false loops", "{:.0f}"),
}


def true_between(truth: Truth, first: str, then: float, second: str, when: float) -> Pose3:
    return truth.tracks[first].at(then).between(truth.tracks[second].at(when))


def against_truth(outcome: Outcome, truth: Truth, robot: str) -> dict[str, float | None]:
    """Score what the final graph accepts of one robot's sightings and loops."""
    ranges, mistakes = [], 0
    for each in outcome.sightings:
        if each.accepted and each.observer == robot:
            stamp, seen = each.sighting.stamp, each.sighting.body_T_target.pose
            true = {name: true_between(truth, robot, stamp, name, stamp) for name in truth.tracks if name != robot}
            nearest, metres = min(true, key=lambda name: true[name].range(seen)), length(true[each.target])
            mistakes += nearest != each.target or true[nearest].range(seen) > FALSE_METRES + FALSE_SHARE * metres
            if nearest == each.target and nearest in outcome.tracks and abs(length(seen) / metres - 1) <= RIGHT_RANGE:
                ranges.append(metres)
    loops = [loop for (run, _), loop, accepted in outcome.loops() if accepted and run.robot == robot]
    for loop in loops:
        miss = loop.body_T_other.pose.between(
            true_between(truth, robot, loop.stamp, loop.other.robot, loop.other_stamp)
        )
        mistakes += length(miss) > FALSE_METRES or angle(miss) > FALSE_RADIANS
    return {"longest_right_m": max(ranges, default=None), "loops": len(loops), "mistakes": mistakes}


def compared(mission: Path) -> dict[str, np.ndarray]:
    """Return each rover's COLUMNS, in a row for tags alone and one for both. Both are scored at the same stamps."""
    recording, memory, rows = open_recording([mission], None), Memory(), defaultdict(list)
    both, tags = (replay_into(None, recording, without, memory=memory)[0] for without in ([], ["markerless"]))
    for outcome, other in (tags, both), (both, tags):
        for robot, figures in summarise(outcome, recording.truth, other)["robots"].items():
            figures |= against_truth(outcome, recording.truth, robot)
            if not figures["in_team_frame"]:
                figures["final_rmse_m"] = None
            elif figures["online_rmse_m"] is None:  # the other arm never placed it, so they share no stamps
                figures["online_rmse_m"] = score(outcome, recording.truth, "online")[robot].rmse
            rows[robot].append([figures[key] for key in COLUMNS])
    return {robot: np.array(arms, float) for robot, arms in rows.items()}


def longest_unseen(world: World, robot: str) -> float:
    """Return the longest time in which the camera faces no other member, whatever may hide it."""
    half_width, indices, seen = world.nominal_camera.cx / world.nominal_camera.fx, frame_indices(world), []
    for index in indices:
        others = [rover.drive.positions[index] for name, rover in world.rovers.items() if name != robot]
        others += [world.world_T_lander.translation()] * world.scenario.lander
        x, _, z = transform(world.world_T_camera(robot, "left", index).inverse(), np.array(others)).T
        seen += [index] * bool((np.abs(x) < half_width * z).any())
    return float(np.diff([0, *seen, indices[-1]]).max() / RATE)


def print_row(labels: Sequence[object], arms: np.ndarray, unseen: float) -> None:
    cells = (
        " → ".join("none" if np.isnan(value) else layout.format(value) for value in pair)
        for (_, layout), pair in zip(COLUMNS.values(), arms.T, strict=True)
    )
    print("|", " | ".join([*map(str, labels), *cells, f"{unseen:.0f}"]), "|", flush=True)


def table(*names: str) -> None:
    titles = ["Mission", "Seed", "Rover", *(title for title, _ in COLUMNS.values()), "Nobody in view, s"]
    print("Simulated; tags → tags and markerless.\n\n|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for name in names:
        scenario, runs, spells = Scenario.load(name), defaultdict(list), defaultdict(list)
        for seed in UNTUNED_SEEDS:
            for robot, arms in compared(simulate(scenario, seed)).items():
                runs[robot].append(arms)
                spells[robot].append(longest_unseen(World(scenario, seed), robot))
                print_row((name, seed, robot), arms, spells[robot][-1])
        for robot in runs:
            means = np.ma.masked_invalid(runs[robot]).mean(0).filled(np.nan)
            print_row((name, "mean", robot), means, float(np.mean(spells[robot])))


def table3(_: Path) -> None:
    table("etna1", "etna2")


def variants(_: Path) -> None:
    table("sun", "dust", "bare", "five", "no_lander")
