"""A team's records without images: true tracks, and noisy steps, sightings and loops with honest covariances."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UP, Array, UncertainPose, from_xyz_rpy, isotropic, length
from markerless_slam.core.records import AnyFact, Loop, Record, Run, Sighting, Step, Verdict
from markerless_slam.core.sightings import TAG
from markerless_slam.core.team_file import Member, MemberType, Team

KNOT_SECONDS, KNOTS_PER_SIGHTING, KNOTS_PER_LOOP = 5.0, 6, 24
METRES_PER_ROOT_ROBOT = 50.0  # the side of the site
RECENT_KNOTS = 60
STEP, LOOP = isotropic(0.0005, 0.008), isotropic(0.004, 0.02)
TILT_SIGMA = 0.002
NO_PATH = np.zeros((0, 8), np.float32)


@dataclass(frozen=True)
class Fleet:
    """Rovers that go a metre a knot between random waypoints, round a lander at the origin.

    Each sights whichever member is nearest, and closes loops with the nearest place that anyone has passed.
    `tracks` (robots, knots, 3) holds x, y and heading.
    """

    team: Team
    tracks: Array
    seed: int

    @classmethod
    def of(cls, robots: int, hours: float, seed: int) -> "Fleet":
        rng, side = np.random.default_rng(seed), METRES_PER_ROOT_ROBOT * np.sqrt(robots)
        tracks = np.zeros((robots, round(hours * 3600 / KNOT_SECONDS), 3))
        place, heading = rng.uniform(-8, 8, (robots, 2)) @ (1, 1j), rng.uniform(-np.pi, np.pi, robots)
        goal = place.copy()
        for knot in range(tracks.shape[1]):
            goal = np.where(abs(goal - place) < 5, rng.uniform(-side / 2, side / 2, (robots, 2)) @ (1, 1j), goal)
            heading = heading + np.clip(np.angle((goal - place) * np.exp(-1j * heading)), -0.4, 0.4)
            place = place + np.exp(1j * heading)
            tracks[:, knot] = np.column_stack([place.real, place.imag, heading])
        members = {"lander": Member("lander")} | {f"rover{index}": Member("rover") for index in range(robots)}
        return cls(Team(members, {"lander": MemberType(static=True), "rover": MemberType()}, "lander"), tracks, seed)

    def truth(self, robot: int, knot: int) -> Pose3:
        x, y, heading = self.tracks[robot, knot]
        return from_xyz_rpy((x, y, 0), (0, 0, heading))

    @cached_property
    def runs(self) -> list[Run]:
        return [Run(name, "simulated") for name in self.team.robots]

    def records(self, judged: range | None = None) -> Iterator[Record]:
        """Yield them in order of time. The robots in `judged`, by default all, also accept their measurements."""
        rng, (robots, knots, _) = np.random.default_rng([self.seed, 1]), self.tracks.shape
        counts = [0] * robots

        def record(robot: int, fact: AnyFact) -> Record:
            counts[robot] += 1
            return Record(self.runs[robot], counts[robot] - 1, fact)

        for knot in range(knots):
            yield from (record(robot, self._step(robot, knot, rng)) for robot in range(robots))
            for robot in range(robots):
                for fact in self._measurements(robot, knot, rng):
                    yield (made := record(robot, fact))
                    if judged is None or robot in judged:
                        yield record(robot, Verdict(fact.stamp, made.sequence, True, getattr(fact, "target", None)))

    def _step(self, robot: int, knot: int, rng: np.random.Generator) -> Step:
        before = max(knot - 1, 0)
        motion = _noisy(self.truth(robot, before).between(self.truth(robot, knot)), STEP, rng)
        up = UP + np.append(rng.normal(0, TILT_SIGMA, 2), 0)
        return Step(knot * KNOT_SECONDS, before * KNOT_SECONDS, motion, up / np.linalg.norm(up), TILT_SIGMA, NO_PATH)

    def _measurements(self, robot: int, knot: int, rng: np.random.Generator) -> Iterator[Sighting | Loop]:
        own, stamp = self.truth(robot, knot), knot * KNOT_SECONDS
        if knot == 0 or (knot + robot) % KNOTS_PER_SIGHTING == 0:
            gaps = np.linalg.norm(self.tracks[:, knot, :2] - own.translation()[:2], axis=1)
            gaps[robot] = np.inf
            nearest = int(gaps.argmin())
            is_lander = knot == 0 or length(own) < gaps[nearest]
            name, seen = ("lander", Pose3()) if is_lander else (self.runs[nearest].robot, self.truth(nearest, knot))
            metres = length(seen := own.between(seen))
            covariance = isotropic(0.005 + 0.001 * metres, 0.01 + 0.003 * metres)
            yield Sighting(stamp, TAG, self.team.members[name].type, name, _noisy(seen, covariance, rng))
        if knot > RECENT_KNOTS and (knot + 5 * robot) % KNOTS_PER_LOOP == 0:
            gaps = np.square(self.tracks[:, : knot - RECENT_KNOTS, :2] - own.translation()[:2]).sum(2)
            other, then = map(int, np.unravel_index(gaps.argmin(), gaps.shape))
            seen = own.between(self.truth(other, then))
            yield Loop(stamp, "place", self.runs[other], then * KNOT_SECONDS, _noisy(seen, LOOP, rng))


def _noisy(pose: Pose3, covariance: Array, rng: np.random.Generator) -> UncertainPose:
    return UncertainPose(pose * Pose3.Expmap(rng.normal(0, np.sqrt(covariance.diagonal()))), covariance)
