"""Place recognition. A robot compares each new keyframe, its own or a teammate's, with its own earlier ones."""

from gtsam import Pose3

from markerless_slam.core import codec
from markerless_slam.core.geometry import angle, length
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import Blob, BlobWanted, LocalPose
from markerless_slam.core.records import Loop, Place, Run
from markerless_slam.places.features import LEAST_INLIERS, Features, verify
from markerless_slam.places.vocabulary import SIGNATURE_CODES, Vocabulary, shorten

SOURCE = "place"
KEYFRAME_BASELINES, KEYFRAME_RADIANS = 5.0, 0.5
RECENT_KEYFRAMES = 10  # odometry ties these to a new one better than recognition could
LEAST_VOTES = 6.0
CANDIDATES = 2


class Places:
    def __init__(self, robot: str) -> None:
        self._robot, self._vocabulary = robot, Vocabulary()
        self._keyframes: list[tuple[float, Features]] = []
        self._odom_T_keyframe: Pose3 | None = None
        self._awaited: dict[bytes, tuple[Run, float, list[int]]] = {}

    def observe(self, frame: StereoFrame, pose: LocalPose) -> list[Blob | Place]:
        odom_T_camera = pose.odom_T_body.pose * frame.body_T_camera
        if self._odom_T_keyframe is not None:
            motion = self._odom_T_keyframe.between(odom_T_camera)
            if length(motion) < KEYFRAME_BASELINES * frame.baseline and angle(motion) < KEYFRAME_RADIANS:
                return []
        self._odom_T_keyframe = odom_T_camera
        features = Features.of(frame)
        if len(features.descriptors) < LEAST_INLIERS:
            return []
        codes, blob = shorten(features.descriptors), Blob(codec.encode(features))
        self._vocabulary.add(codes)
        self._keyframes.append((frame.stamp, features))
        return [blob, Place(frame.stamp, codes[:SIGNATURE_CODES], blob.digest)]

    def recognise(self, run: Run, place: Place) -> list[BlobWanted]:
        """Ask for the features of a place that looks familiar."""
        votes = self._vocabulary.votes(place.signature)
        if run.robot == self._robot:
            older = sum(stamp < place.stamp for stamp, _ in self._keyframes) - RECENT_KEYFRAMES
            for recent in range(max(older, 0), len(self._keyframes)):
                del votes[recent]
        candidates = [keyframe for keyframe, score in votes.most_common(CANDIDATES) if score >= LEAST_VOTES]
        if not candidates:
            return []
        self._awaited[place.features] = run, place.stamp, candidates
        return [BlobWanted(place.features)]

    def close_loop(self, blob: Blob) -> list[Loop]:
        if (awaited := self._awaited.pop(blob.digest, None)) is None:
            return []
        (run, other_stamp, candidates), other = awaited, codec.decode(blob.data, Features)
        for stamp, own in (self._keyframes[index] for index in candidates):
            if body_T_other := verify(own, other):
                return [Loop(stamp, SOURCE, run, other_stamp, body_T_other)]
        return []
