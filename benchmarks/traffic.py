"""What a robot sends, and how soon a team agrees after a partition or takes in a late joiner."""

import math
import resource
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from gtsam import Pose3
from msgspec.structs import replace

from markerless_slam.cli.replay import replay_into
from markerless_slam.core.geometry import UP, UncertainPose, from_xyz_rpy
from markerless_slam.core.messages import Blob, Message, Packet, Tick
from markerless_slam.core.records import Place, Run, Sighting, Step, Submap
from markerless_slam.core.sightings import TAG
from markerless_slam.core.team_file import Member, Team
from markerless_slam.places.excerpt import MOST_FEATURES, POSITION_BYTES, SHORT_BYTES
from markerless_slam.places.places import EXCERPTS_PER_FRAME
from markerless_slam.places.signature import SIGNATURE_WORDS, excerpt_in, signature_of
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.radio import Radio
from markerless_slam.sim.records import KNOT_SECONDS, LOOP, NO_PATH, STEP, TILT_SIGMA, Fleet
from markerless_slam.sim.scenario import Scenario
from markerless_slam.team.journal import FILE_NAME, Journal, read_blobs, read_journal
from markerless_slam.team.protocol import Peer

UNTUNED_SEED, ROUND_TRIP = 100, 0.1
KEYFRAME_SECONDS, FRAMES_PER_SECOND, KEYFRAMES = 1.5, 10, 50  # the demo's rovers make a keyframe every 1.5 s
WARM_UP = 5  # keyframes whose traffic is not counted
EXCERPT_BYTES = MOST_FEATURES * (POSITION_BYTES + SHORT_BYTES) + 150


def _peer(run: Run, team: Team, path: Path | None = None) -> Peer:
    return Peer(run, team, Journal(path, team))


def demo_traffic(out: Path, mission: Path | None = None) -> None:
    """Replay the demo with every stage. The clouds that a robot sent are those of its own that its teammate holds."""
    mission, folder = mission or simulate(Scenario.load("demo"), 0), out / "traffic" / "replay"
    sent = replay_into(folder, open_recording([mission], None), [])[1]["bytes_sent"]
    for robot, teammate in zip(sent, reversed(sent), strict=True):
        facts = [each.fact for each in read_journal(folder / robot / FILE_NAME)[1] if each.run.robot == robot]
        clouds = {fact.cloud for fact in facts if isinstance(fact, Submap)}
        of_clouds = sum(len(each.data) for each in read_blobs(folder / teammate / FILE_NAME) if each.digest in clouds)
        keyframes, seconds = sum(isinstance(fact, Place) for fact in facts), np.ptp([fact.stamp for fact in facts])
        rest = sent[robot] - of_clouds
        print(f"simulated, {robot}: {rest / seconds:.0f} B/s and {rest / keyframes:.0f} B a keyframe,", end=" ")
        print(f"for {keyframes} keyframes in {seconds:.0f} s; clouds {of_clouds / seconds:.0f} B/s", flush=True)
    _print_sizes(folder / robot / FILE_NAME)


def _print_sizes(journal: Path) -> None:
    """Send a journal's steps and places again, each in its packet, and then say what is held."""
    team, records = read_journal(journal)
    peer, blobs = _peer(records[0].run, team), {each.digest: len(each.data) for each in read_blobs(journal)}
    steps, places = ([each.fact for each in records if isinstance(each.fact, kind)] for kind in (Step, Place))
    of_steps, of_places = ([len(peer.publish(fact)[1].data) for fact in facts] for facts in (steps, places))
    per_frame, per_step = np.polyfit([len(step.path) for step in steps], of_steps, 1)
    excerpts = [blobs[digest] for place in places if (digest := excerpt_in(place.signature)) in blobs]
    for record in records:
        peer.adopt(record)
    print(f"a step: {per_step:.0f} B and {per_frame:.0f} B a frame; a place: {np.mean(of_places):.0f} B;", end=" ")
    print(f"an excerpt: {np.mean(excerpts):.0f} B; holdings: {sum(len(each.data) for each in peer.tick())} B a second")


def _drive(radio: Radio, fleet: Fleet, rng: np.random.Generator) -> None:
    """Each knot has a path and a keyframe. Every robot spends its whole budget on random teammates' excerpts."""
    robots, credits = list(radio.peers), Counter[str]()
    frames = np.arange(1, round(KEYFRAME_SECONDS * FRAMES_PER_SECOND))[:, None] / FRAMES_PER_SECOND
    for stamp, records in groupby(fleet.records(), lambda record: record.fact.stamp):
        if stamp == WARM_UP * KNOT_SECONDS:
            radio.bytes_sent.clear()
        for record in records:
            robot, fact = record.run.robot, record.fact
            if isinstance(fact, Step):
                path = frames * (1, 0.7, 0.1, 0, 0, 0, 0.05, 0) + (0, 0, 0, 0, 0, 0, 0, 1)
                fact = replace(fact, path=(path + rng.normal(0, 1e-3, path.shape) * (np.arange(8) > 0)).astype("f4"))
                words = rng.integers(0, 256, (SIGNATURE_WORDS, 17), np.uint8)
                radio.publish(robot, Place(fact.stamp, signature_of(words, rng.bytes(16)), rng.bytes(16)))
                credits[robot] += 1
                if int(credits[robot] * EXCERPTS_PER_FRAME) > int((credits[robot] - 1) * EXCERPTS_PER_FRAME):
                    maker, excerpt = (
                        rng.choice([each for each in robots if each != robot]),
                        Blob(rng.bytes(EXCERPT_BYTES)),
                    )
                    radio.peers[maker].journal.add_blob(excerpt)
                    radio.send(robot, [radio.peers[robot].fetch(excerpt.digest)])
                radio.wait(KEYFRAME_SECONDS / len(robots))
            radio.publish(robot, fact)


def _driving_team(robots: int, keyframes: int, seed: int, loss: float) -> tuple[Radio, Fleet]:
    fleet = Fleet.of(robots, keyframes * KNOT_SECONDS / 3600, seed)
    runs = (Run(run.robot, f"{index:012x}") for index, run in enumerate(fleet.runs))  # as long as a live run's id
    return Radio([_peer(run, fleet.team) for run in runs], seed, loss), fleet


def traffic_curve(_: Path, sizes: Sequence[int] = (2, 4, 16, 64)) -> None:
    for robots in sizes:
        for loss in 0.0, 0.2:
            radio, fleet = _driving_team(robots, WARM_UP + KEYFRAMES, UNTUNED_SEED, loss)
            _drive(radio, fleet, np.random.default_rng(UNTUNED_SEED))
            mean = radio.bytes_sent.total() / robots / KEYFRAMES
            print(
                f"simulated, {robots} robots, {loss:.0%} loss: a robot sends {mean / KEYFRAME_SECONDS:.0f} B/s", end=" "
            )
            print(f"and {mean:.0f} B a keyframe", flush=True)


def partitions(_: Path, seeds: range = range(2000, 2200)) -> None:
    """One of three driving robots is cut off for 60 s, and each hearer loses a fifth of all packets throughout."""
    seconds = []
    for seed in seeds:
        radio, fleet = _driving_team(3, round(60 / KEYFRAME_SECONDS), seed, 0.2)
        radio.hears = lambda *pair: "rover0" not in pair
        _drive(radio, fleet, np.random.default_rng(seed))
        radio.hears, healed = lambda *_: True, radio.now
        while not radio.agrees:
            radio.wait(0.1)
        seconds.append(radio.now - healed)
    print(f"simulated, {len(seeds)} partitions: all hold the same records after {np.median(seconds):.1f} s", end=" ")
    print(f"(median), at worst {max(seconds):.1f} s; {sum(each > 5.001 for each in seconds)} took over 5 s")


def _join(robots: int, hours: float, folder: Path) -> str:
    """A rover that no team file lists starts beside the first, and sights it at its last knots.

    The clock counts the joiner's CPU time, and a round trip for each round of requests. The holders share one journal.
    """
    fleet = Fleet.of(robots, hours, UNTUNED_SEED)
    first = _peer(fleet.runs[0], fleet.team, folder / "holder.db")
    total = sum(map(first.adopt, fleet.records()))
    holders = [first, *(Peer(run, fleet.team, first.journal) for run in fleet.runs[1:])]
    for holder in holders[1:]:
        holder.log.held, holder.log.rows = first.log.held, first.log.rows
    team = replace(fleet.team, members=fleet.team.members | {"late": Member("rover")})
    joiner = BackEnd(team, run := Run("late", "simulated"), Journal(folder / "joiner.db", team))
    knots = fleet.tracks.shape[1]
    inbox: list[Message] = []
    for knot in range(knots - 4, knots):
        stamp, before = knot * KNOT_SECONDS, max(knot - 1, knots - 4) * KNOT_SECONDS
        seen = fleet.truth(0, knots - 1).compose(from_xyz_rpy((0, 3, 0))).between(fleet.truth(0, knot))
        inbox.append(Step(stamp, before, UncertainPose(Pose3(), STEP), UP, TILT_SIGMA, NO_PATH))
        inbox.append(Sighting(stamp, TAG, "rover", fleet.runs[0].robot, UncertainPose(seen, LOOP)))
    now, ticks, placed, received = 0.0, 0, math.inf, 0
    while now < 600:
        if now >= ticks:
            ticks = math.floor(now) + 1
            inbox += [*(packet for holder in holders for packet in holder.tick()), Tick()]
        began, sent = time.process_time(), []
        for message in inbox:
            received += len(message.data) if isinstance(message, Packet) else 0
            sent += [each for each in joiner.handle(message) if isinstance(each, Packet)]
        now += time.process_time() - began + ROUND_TRIP
        inbox = [
            each for packet in sent for one in holders for each in one.receive(packet.data) if isinstance(each, Packet)
        ]
        if placed == math.inf and joiner.graph.is_placed(joiner.graph.tracks[run].nodes[-1]):
            placed = now
        if not (inbox or sent):
            break
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    held = len(read_journal(folder / "joiner.db")[1])
    return (
        f"simulated, {robots} robots, {hours} h, {total} records: a late joiner is placed after {placed:.1f} s,"
        f" and holds {held} with its own after {now:.1f} s and {received / 1e6:.0f} MB; peak {peak:.0f} MB"
    )


def late_joiner(out: Path, robots: int = 16, hours: float = 8) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that it has its own peak of memory
        print(fresh.submit(_join, robots, hours, out / "traffic").result(), flush=True)
