"""Whether the tags in view have the sizes, places and bodies that the team file gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, angle, length
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import TagMount, Team
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import stereo_eyes
from markerless_slam.markerless.model import Model
from markerless_slam.preparation.problem import Problem
from markerless_slam.tags.detector import TagDetector
from markerless_slam.tags.stereo import measure_tags
from markerless_slam.tags.tags import fit_array

WORST_SIZE_SHARE = 0.06
MODEL_LOOKS = 5
WORST_METRES, WORST_RANGE_SHARE, WORST_RADIANS = 0.08, 0.03, 0.25


class TagCheck:
    """`sizes` are those that stereo gives, by id; `observers` are the robots that saw each id."""

    def __init__(self, team: Team) -> None:
        self._team, self._detector = team, TagDetector(team.tag_family)
        self.sizes: dict[int, list[float]] = defaultdict(list)
        self.observers: dict[int, Counter[str]] = defaultdict(Counter)
        self._estimators: dict[str, Estimator] = {}
        self._fits: dict[str, list[bool]] = defaultdict(list)
        self._looks: Counter[str] = Counter()
        self._offsets: dict[str, list[tuple[float, Pose3, bool]]] = defaultdict(list)

    def look(self, robot: str, frame: StereoFrame) -> None:
        seen = measure_tags(self._detector, frame)
        for tag_id, tag in seen.items():
            self.observers[tag_id][robot] += 1
            self.sizes[tag_id] += [tag.size] if tag.size else []
        for name in self._team.members.keys() - {robot}:
            tags = [(mount, seen[tag_id].left) for tag_id, mount in self._mounts(name) if tag_id in seen]
            if tags:
                self._look_at(name, frame, tags)

    def problems(self) -> Iterator[Problem]:
        for tags in self._team.loose_tags:
            yield from self._of_sizes("loose_tags", [(tag_id, tags.size) for tag_id in tags.ids])
        for name in self._team.members:
            if wrong := self._of_sizes(name, [(tag_id, mount.size) for tag_id, mount in self._mounts(name)]):
                yield from wrong
            elif len(fits := self._fits[name]) > 1 and np.mean(fits) < 0.5:
                yield Problem(name, "tags seen together fit no one pose; their xyz, rpy or order of ids is wrong")
            else:
                yield from self._of_model(name)

    def _mounts(self, name: str) -> list[tuple[int, TagMount]]:
        return list(zip(self._team.members[name].tag_ids, self._team.type_of(name).tags, strict=False))

    def _look_at(self, name: str, frame: StereoFrame, tags: list[tuple[TagMount, Array]]) -> None:
        fit, model = fit_array(frame.camera, tags), self._team.type_of(name).model
        self._fits[name] += [fit is not None] * (len(tags) > 1)
        if not (fit and fit[1] and model) or len(self._offsets[name]) >= MODEL_LOOKS:
            return
        if self._looks[name] >= 3 * MODEL_LOOKS:
            return
        self._looks[name] += 1
        if model not in self._estimators:
            self._estimators[model] = Estimator(Model.load(model))
        estimator, by_tags = self._estimators[model], fit[0].pose
        tag = by_tags.transformFrom(np.array(tags[0][0].xyz))
        for shape in estimator.find(stereo_eyes(frame)):
            by_shape = shape.camera_T_target.pose
            if np.linalg.norm(by_shape.transformFrom(estimator.shape.centre) - tag) < 1.5 * estimator.shape.radius:
                self._offsets[name].append((length(by_tags), by_tags.between(by_shape), not shape.rivals))
                return

    def _of_sizes(self, owner: str, stated: list[tuple[int, float]]) -> list[Problem]:
        wrong = defaultdict(list)
        for tag_id, size in stated:
            if len(sizes := self.sizes[tag_id]) > 1 and abs(np.median(sizes) / size - 1) > WORST_SIZE_SHARE:
                wrong[size].append(tag_id)
        return [
            Problem(
                owner,
                f"the size of tag {', '.join(map(str, ids))} is given as {size:g} m, and stereo measures "
                f"{np.median([each for tag_id in ids for each in self.sizes[tag_id]]):.3f} m; it spans the black "
                "square alone. If it is right, the baseline is wrong",
            )
            for size, ids in wrong.items()
        ]

    def _of_model(self, name: str) -> Iterator[Problem]:
        if len(offsets := self._offsets[name]) < 2:
            return
        shift = np.median([pose.translation() for _, pose, _ in offsets], 0)
        turn = np.median([angle(pose) for _, pose, is_oriented in offsets if is_oriented] or 0)
        allowed = max(WORST_METRES, WORST_RANGE_SHARE * np.median([metres for metres, *_ in offsets]))
        if np.linalg.norm(shift) > allowed or turn > WORST_RADIANS:
            yield Problem(
                name,
                f"its model's origin lies at {np.round(shift, 2).tolist()} m in the frame that its tags give, "
                f"turned by {np.degrees(turn):.0f} degrees; move the mesh with `train --body`, or correct the tags",
            )
