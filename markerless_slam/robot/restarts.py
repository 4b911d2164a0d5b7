"""A live robot's graph unit, from one run to the next within one journal."""

import math
import secrets
from collections.abc import Sequence
from pathlib import Path

from gtsam import Pose3
from msgspec.structs import replace

from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.messages import LocalPose, Message
from markerless_slam.core.records import Fact, Loop, Run, Sequel, Step, Verdict
from markerless_slam.core.team_file import Team
from markerless_slam.graph.missions import TODAY
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.team.journal import Journal
from markerless_slam.team.saved_map import SavedMap

SOURCE = "restart"


class Restarts:
    """With `resume`, the journal goes on after a crash, and what it holds already may be given again."""

    def __init__(self, team: Team, robot: str, path: Path | None, saved: SavedMap | None, resume: bool) -> None:
        self._team, self._robot, self._path = team, robot, path
        self._journal = Journal(path, team, resume)
        self._saved_mission = saved.sequel.mission if saved else -1
        own = [each.run for each in self._journal.earlier if each.run.robot == robot and isinstance(each.fact, Step)]
        self.back_end = self._new_back_end(None if self._journal.earlier else saved)
        tracks = self.back_end.graph.tracks
        # A catch-up that was cut short may have left an earlier run without its first steps, and so without a track.
        tracked = [run for run in set(own) if run in tracks and tracks[run].stamps]
        today = [run for run in tracked if self.back_end.graph.missions.of(run) == TODAY]
        self._crashed = max(today, key=lambda run: tracks[run].stamps[-1], default=None)
        self._recorded_until = tracks[self._crashed].stamps[-1] if self._crashed else -math.inf
        self._latest = self._recorded_until

    def handle(self, message: Message) -> Sequence[Message]:
        if isinstance(message, Fact | LocalPose) and message.stamp <= self._recorded_until:
            return []
        if isinstance(message, LocalPose):
            self._latest = message.stamp
        if not (isinstance(message, Step) and (crashed := self._crashed)):
            return self.back_end.handle(message)
        # The new run's first knot. If odometry went on meanwhile, its step ties the two runs.
        self._crashed, still = None, UncertainPose(Pose3(), message.motion.covariance)
        results = self.back_end.handle(replace(message, start=message.stamp, motion=still, path=message.path[:0]))
        return [*results, *(self._tie(crashed, message) if message.start == self._recorded_until else [])]

    def goes_back(self, stamp: float) -> bool:
        return stamp <= self._latest

    def begin_run(self, stamp: float) -> Sequence[Message]:
        """Start a run whose first frame has this stamp. If time went back, the earlier runs become a saved map."""
        ended, goes_back = self.back_end, self.goes_back(stamp)
        self._journal.close()
        self._journal = Journal(self._path, self._team, resume=True)
        self.back_end = self._new_back_end(None)
        self._crashed, self._recorded_until, self._latest = None, -math.inf, -math.inf
        if not goes_back:
            self.back_end.history = ended.history
            return []
        missions = ended.graph.missions
        own = {run: missions.of(run) for run in ended.graph.tracks if run.robot == self._robot}
        runs = tuple(sorted(run for run, mission in own.items() if mission == TODAY))
        # Teammates whose bags looped too have made the same count, and may have declared it already.
        last = max([self._saved_mission, *(int(mission) for mission in own.values() if mission != TODAY)])
        return self.back_end.handle(Sequel(0.0, last + 1, runs, self._team))

    def close(self) -> None:
        self._journal.close()

    def _tie(self, crashed: Run, step: Step) -> list[Message]:
        """The judge would wait for a second loop to confirm it, but a step needs none."""
        back_end = self.back_end
        results = back_end.handle(Loop(step.stamp, SOURCE, crashed, step.start, step.motion.inverse()))
        sequence = max(number for run, number in back_end.graph.measurements if run == back_end.run)
        return [*results, *back_end.handle(Verdict(step.stamp, sequence, True))]

    def _new_back_end(self, saved: SavedMap | None) -> BackEnd:
        return BackEnd(self._team, Run(self._robot, secrets.token_hex(6)), self._journal, saved)
