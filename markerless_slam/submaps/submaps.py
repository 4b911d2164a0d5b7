"""Gathers a cloud between frame switches, and matches finished ones into loops."""

from collections import deque

import numpy as np
from gtsam import Pose3

from markerless_slam.core import codec
from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import UP, Array, angle, length, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import Blob, BlobWanted, LocalPose, Overlap
from markerless_slam.core.records import Loop, Submap
from markerless_slam.submaps.depth import LEAST_DISPARITY, stereo_points, voxel_means
from markerless_slam.submaps.matching import match

SOURCE = "submap"
SPACING_BASELINES = 0.25
VIEW_BASELINES, VIEW_RADIANS = 4.0, 0.4
LEAST_WEIGHT = 2.5 * LEAST_DISPARITY**2  # three of the farthest points, or one near one
LEAST_POINTS = 200
MOST_VIEWS = 16  # a parked robot that scans with its head never ends its submap
MOST_AWAITED = 16  # the clouds of a robot out of reach may never come


class Submaps:
    def __init__(self) -> None:
        self._views: list[Array] = []
        self._last: LocalPose | None = None
        self._submap_T_view = Pose3()
        self._spacing = 0.0
        self._awaited: deque[tuple[Overlap, dict[bytes, Blob]]] = deque(maxlen=MOST_AWAITED)

    def observe(self, frame: StereoFrame, pose: LocalPose) -> list[Blob | Submap]:
        finished = self.finish() if self._last and self._last.submap != pose.submap else []
        self._last, self._spacing = pose, SPACING_BASELINES * frame.baseline
        submap_T_camera = pose.submap_T_body * frame.body_T_camera
        motion = self._submap_T_view.between(submap_T_camera)
        if not self._views or length(motion) > VIEW_BASELINES * frame.baseline or angle(motion) > VIEW_RADIANS:
            points, colours, weights = stereo_points(frame)
            rows = np.column_stack([transform(submap_T_camera, points), colours, weights])
            self._views.append(voxel_means(rows, self._spacing))
            self._submap_T_view = submap_T_camera
            if len(self._views) > MOST_VIEWS:
                self._views = [voxel_means(np.vstack(self._views), self._spacing)]
        return finished

    def finish(self) -> list[Blob | Submap]:
        views, self._views = self._views, []
        if not views or self._last is None:
            return []
        voxels = voxel_means(np.vstack(views), self._spacing)
        voxels = voxels[voxels[:, -1] >= LEAST_WEIGHT]
        if len(voxels) < LEAST_POINTS:
            return []
        points, centre = voxels[:, :3], voxels[:, :3].mean(0)
        up = (self._last.submap_T_body * self._last.odom_T_body.pose.inverse()).rotation().rotate(UP)
        blob = Blob(codec.encode(Cloud(points.astype(np.float32), voxels[:, 3:6].astype(np.uint8), self._spacing, up)))
        radius = float(np.percentile(np.linalg.norm(points - centre, axis=1), 90))
        return [blob, Submap(self._last.submap, blob.digest, centre, radius)]

    def consider(self, overlap: Overlap) -> list[BlobWanted]:
        self._awaited.append((overlap, {}))
        return [BlobWanted(overlap.own.cloud), BlobWanted(overlap.other.cloud)]

    def close_loops(self, blob: Blob) -> list[Loop]:
        digest, loops, awaited = blob.digest, [], list(self._awaited)
        self._awaited.clear()
        for overlap, blobs in awaited:
            needed = overlap.own.cloud, overlap.other.cloud
            if digest in needed:
                blobs[digest] = blob
            if not all(each in blobs for each in needed):
                self._awaited.append((overlap, blobs))
                continue
            own, other = (Cloud.read(blobs[each].data) for each in needed)
            if own and other and (own_T_other := match(own, other, overlap.own_T_other)):
                loops.append(Loop(overlap.own.stamp, SOURCE, overlap.other_run, overlap.other.stamp, own_T_other))
        return loops
