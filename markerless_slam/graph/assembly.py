"""Steps and links become nodes and factors. Nothing is taken back here: the team graph starts a new assembly."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UP, UncertainPose, angle, isotropic, length, level_rotation
from markerless_slam.core.records import Run, Step
from markerless_slam.graph.links import Link, align_parts
from markerless_slam.graph.solver import HUBER_SIGMAS, Solver
from markerless_slam.graph.tracks import Track

# Consecutive knots share their error of roll and pitch, which comes from one accelerometer bias.
TILT_INFLATION, LEAST_TILT_SIGMA = 3.0, 0.002
SURVEY_RADIANS, SURVEY_METRES = 0.01, 0.005
POINTS_PER_ALIGNMENT = 10
# A pose that moves this far is out of reach of iSAM2's single step.
FAR_METRES, FAR_RADIANS = 3.0, 0.5


class Assembly:
    def __init__(self, surveyed: Mapping[str, Pose3]) -> None:
        self.solver = Solver()
        self.tracks: dict[Run, Track] = defaultdict(Track)
        self.fixed: dict[str, int] = {}  # the nodes of static members and landmarks
        self.survey: int | None = None  # the node at the origin of the surveyed tags' frame
        self._strays: list[Link] = []  # positions seen between parts that are not yet aligned
        if surveyed:
            self.survey = self.solver.add_root(Pose3())
            self.solver.add_gravity(self.survey, UP, LEAST_TILT_SIGMA / 10)
            for name, pose in sorted(surveyed.items()):
                self.fixed[name] = self.solver.add_child(self.survey, pose)
                given = UncertainPose(pose, isotropic(SURVEY_RADIANS, SURVEY_METRES))
                self.solver.add_between(self.survey, self.fixed[name], given)

    def add_step(self, run: Run, step: Step, cuts: Collection[float]) -> None:
        """`cuts` are the instants at which the run's track is broken."""
        track, cut = self.tracks[run], None
        if track.stamps and step.stamp <= track.stamps[-1]:
            return
        if not track.continues_with(step):
            node = self.solver.add_root(Pose3(level_rotation(step.up), np.zeros(3)))
        elif (cut := max((at for at in cuts if step.start < at <= step.stamp), default=None)) is not None:
            node = self.solver.add_root(self.solver.pose(track.nodes[-1]) * step.motion.pose)
        else:
            node = self.solver.add_child(track.nodes[-1], step.motion.pose)
            self.solver.add_between(track.nodes[-1], node, step.motion)
        if step.tilt_sigma is not None:
            self.solver.add_gravity(node, step.up, TILT_INFLATION * max(step.tilt_sigma, LEAST_TILT_SIGMA))
        track.append(step, node, cut)

    def add_link(self, link: Link) -> None:
        solver, first, second = self.solver, link.observer.node, link.target.node
        if solver.connected(first, second):
            self._add_factor(link)
            return
        self._strays.append(link)
        parts = {solver.part(first), solver.part(second)}
        between = [s for s in self._strays if {solver.part(s.observer.node), solver.part(s.target.node)} == parts]
        if link.oriented:
            alignment: Pose3 | None = link.observer_world_T_target_world(solver)
        else:
            # Any stretch of time round the new one may fix it, whatever the order in which they came.
            between.sort(key=lambda each: each.stamp)
            at = next(index for index, each in enumerate(between) if each is link)
            starts = range(max(at + 1 - POINTS_PER_ALIGNMENT, 0), at + 1)
            tries = (align_parts(between[start : start + POINTS_PER_ALIGNMENT], first, solver) for start in starts)
            alignment = next(filter(None, tries), None)
        if alignment is not None:
            solver.merge(first, second, alignment)
            for stray in between:
                self._add_factor(stray)
            self._strays = [s for s in self._strays if not solver.connected(s.observer.node, s.target.node)]

    def _add_factor(self, link: Link) -> None:
        solver, first, second = self.solver, link.observer.node, link.target.node
        if first != second:
            measured = link.between_nodes(solver)
            miss = measured.pose.between(solver.pose(first).between(solver.pose(second)))
            solver.add_between(first, second, measured, HUBER_SIGMAS)
            if length(miss) > FAR_METRES or angle(miss) > FAR_RADIANS:
                solver.expect_a_leap()
