"""The figures of place recognition and submap matching, each stage on its own."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
from common import DATA, present
from gtsam import Pose3

from markerless_slam.core import codec
from markerless_slam.core.camera import Camera
from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import Array, UncertainPose, angle, from_xyz_rpy, isotropic, length
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.messages import Blob, BlobWanted, LocalPose, Overlap
from markerless_slam.core.records import Loop, Place, Run, Submap
from markerless_slam.core.stereo import flatten_light
from markerless_slam.places.features import Features, upright_features
from markerless_slam.places.overhead import marks_in
from markerless_slam.places.places import CANDIDATES_PER_RUN, RECENT_KEYFRAMES, Places
from markerless_slam.places.signature import INDEXED_WORDS, Index, excerpt_in, words_of
from markerless_slam.places.verification import verify
from markerless_slam.recordings.images import list_images
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.sim import driving, texture
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.sim.imaging import Imager, metered_gain
from markerless_slam.sim.renderer import Body, Light, Material, Scene, Shadow, sun_direction
from markerless_slam.sim.scenario import RoverPlan, Scenario, Waypoint
from markerless_slam.sim.terrain import Terrain, lit_ground
from markerless_slam.sim.world import DUSTY, FOCAL_ERROR, HEAD_ERROR
from markerless_slam.submaps.depth import stereo_points
from markerless_slam.submaps.matching import match
from markerless_slam.submaps.submaps import Submaps

UNTUNED_SEEDS = range(100, 105)
CAMERA, BASELINE, FRAME_SAMPLES = Camera.centred(640, 480, 500.0), 0.2, driving.RATE // 5
ROUTE, SECONDS = [(-18.0, -8.0), (-5.0, -2.0), (6.0, -6.0), (18.0, 2.0)], 80
FALSE_METRES, FALSE_RADIANS = 0.3, 0.1
SOURCES_OF_PLACES = ("in a saved map", True), ("in a teammate's places", False)


class Sand(Terrain):
    """No rocks, and the given share of the ground's swell."""

    def __init__(self, rng: np.random.Generator, swell: float) -> None:
        super().__init__(rng)
        self._amplitudes *= swell

    def _rocks(self, keep_clear: Array) -> list[Mesh]:
        return []


class Site:
    """A piece of the simulator's ground, with three drives: along the route, along it again, and back beside it."""

    def __init__(self, out: Path, seed: int, swell: float | None = None) -> None:
        self.folder, self.seed = out / "loops" / f"{seed}-{swell}", seed
        self.folder.mkdir(parents=True, exist_ok=True)
        rng, self.cad = self.rng("drives"), Cad(BUILT_IN / "rover.urdf")
        self.terrain = Terrain(self.rng("terrain")) if swell is None else Sand(self.rng("terrain"), swell)
        sun, other_sun = rng.uniform(0, math.tau), rng.choice([-1, 1]) * rng.uniform(math.pi / 2, math.pi)
        self.first = Trip(self, "first", ROUTE, (sun, 20))
        self.again = Trip(self, "again", ROUTE, (sun + other_sun, rng.uniform(35, 60)))
        self.back = Trip(self, "back", [(x, y + rng.uniform(-1.5, 1.5)) for x, y in ROUTE[::-1]], (sun, 20))

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])

    @cached_property
    def surface(self) -> tuple[Mesh, Array]:
        routes = np.vstack([trip.drive.positions[::20, :2] for trip in (self.first, self.again, self.back)])
        return self.terrain.mesh(routes), texture.gravel(self.rng("gravel"))


class Trip:
    """A rover with a scanning head, its own shadow and its errors of calibration. Frames render when first used."""

    def __init__(self, site: Site, name: str, route: list[tuple[float, float]], sun: tuple[float, float]) -> None:
        self.site, self.name, rng = site, name, site.rng(name)
        plan = RoverPlan([Waypoint(*point) for point in route])
        self.drive = driving.drive(plan, Scenario(SECONDS, {name: plan}), site.terrain, rng)
        self._pan, self._head_error = driving.pan_angles(self.drive, {}, 0.5, rng), rng.normal(0, HEAD_ERROR, 2)
        self._camera = Camera.centred(CAMERA.width, CAMERA.height, CAMERA.fx * rng.normal(1, FOCAL_ERROR))
        self._light = Light(sun_direction(sun[0], math.radians(sun[1])))

    def truth(self, stamp: float) -> Pose3:
        return self.drive.world_T_body(round(stamp * driving.RATE))

    def frames(self, start: float = 0.0, seconds: float = SECONDS) -> Iterator[StereoFrame]:
        for index in range(round(start * driving.RATE), round((start + seconds) * driving.RATE), FRAME_SAMPLES):
            body_T_camera = self.site.cad.body_T_link("left_optical", self._joints(index, true=False))
            left, right = (lambda index=index, side=side: self._image(index, side) for side in ("left", "right"))
            yield StereoFrame(index / driving.RATE, CAMERA, BASELINE, body_T_camera, left, right)

    def _joints(self, index: int, true: bool) -> dict[str, float]:
        return dict(zip(("pan", "tilt"), (self._pan[index], driving.HEAD_TILT) + true * self._head_error, strict=True))

    @cached_property
    def _ground(self) -> tuple[Body, Shadow, Imager]:
        return *lit_ground(self.site.surface[0], self._light), Imager(self.site.rng("noise"))

    def _image(self, index: int, side: str) -> Array:
        if not (path := self.site.folder / f"{self.name}-{index}-{side}.pgm").exists():
            cad, joints, world_T_body = self.site.cad, self._joints(index, true=True), self.drive.world_T_body(index)
            rover = Body(Mesh.join([cad.rigid, *cad.attachments(joints)]), world_T_body, DUSTY)
            scene = Scene(self._light, self.site.surface[1], [rover], self._ground[:2])
            radiance = scene.render(self._camera, world_T_body * cad.body_T_link(f"{side}_optical", joints))[0]
            image = self._ground[2].develop(radiance, metered_gain(radiance))
            cv2.imwrite(str(path), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
        return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)


class Host:
    """Keeps the journal and the log for a place stage, as the graph unit would."""

    def __init__(self, run: Run, journal: dict[bytes, Blob]) -> None:
        self.run, self.stage, self.journal = run, Places(run.robot), journal
        self.places: list[Place] = []
        self.loops: list[Loop] = []
        self.fetched: set[bytes] = set()

    def see(self, frame: StereoFrame, odom_T_body: Pose3) -> None:
        self._serve(self.stage.observe(frame, _local(frame.stamp, odom_T_body, 0.0, Pose3())))

    def hear(self, run: Run, places: Iterable[Place], saved: bool = False) -> None:
        """A saved map's places come with their whole features; a teammate's do not."""
        for place in places:
            if saved:
                self._serve(self.stage.close_loop(self.journal[place.features]))
            self._serve(self.stage.recognise(run, place))

    def _serve(self, messages: Sequence[Blob | Place | Loop | BlobWanted]) -> None:
        for message in messages:
            if isinstance(message, Blob):
                self.journal[message.digest] = message
            elif isinstance(message, Place):
                self.places.append(message)
                self.hear(self.run, [message])
            elif isinstance(message, Loop):
                self.loops.append(message)
            else:
                self.fetched.add(message.digest)
                self._serve(self.stage.close_loop(self.journal[message.digest]))


def _local(stamp: float, odom_T_body: Pose3, submap: float, submap_T_body: Pose3) -> LocalPose:
    pose = UncertainPose(odom_T_body, np.eye(6))
    return LocalPose(stamp, pose, np.zeros(6), submap, pose, submap, submap_T_body, ("vision",))


def _scored(loops: Iterable[Loop], own: Callable[[float], Pose3], other: Callable[[float], Pose3]) -> Array:
    """Return a row for each loop: its errors in metres and radians, and its NEES per degree of freedom."""
    rows = []
    for loop in loops:
        truth = own(loop.stamp).between(other(loop.other_stamp))
        error = truth * loop.body_T_other.pose.inverse()
        rows.append((length(error), angle(error), loop.body_T_other.mahalanobis_squared(truth) / 6))
    return np.array(rows).reshape(-1, 3)


def _summary(scores: Array) -> str:
    if len(scores) == 0:
        return "no loops"
    false = int(((scores[:, 0] > FALSE_METRES) | (scores[:, 1] > FALSE_RADIANS)).sum())
    errors = f"error median {np.median(scores[:, 0]):.3f} m, worst {scores[:, 0].max():.3f} m"
    return f"{len(scores)} loops, {false} false; {errors}; NEES {scores[:, 2].mean():.2f} of ideal"


def _room_frames() -> tuple[list[StereoFrame], Callable[[float], Pose3]]:
    recording = open_recording([DATA / "euroc_v101_sparse"], None)
    frames = [each for each in recording.streams["robot"]() if isinstance(each, StereoFrame)]
    return frames, recording.truth.tracks["robot"].at


def _is_revisit(frame: StereoFrame, earlier: list[StereoFrame], truth: Callable[[float], Pose3]) -> bool:
    motions = (truth(each.stamp).between(truth(frame.stamp)) for each in earlier)
    return any(length(motion) < 1 and angle(motion) < math.radians(30) for motion in motions)


def revisits(_: Path) -> None:
    """A revisit is a frame with an earlier one within 1 m and 30 degrees, but for the robot's own last ten."""
    if not present("euroc_v101_sparse"):
        return
    frames, truth = _room_frames()
    for label, split in ("one robot", len(frames)), ("two robots", len(frames) // 2):
        journal: dict[bytes, Blob] = {}
        first, second, wanted = Host(Run("a", "room"), journal), Host(Run("b", "room"), journal), set()
        for index, frame in enumerate(frames):
            host, mate = (first, second) if index < split else (second, first)
            known = len(host.places)
            host.see(frame, from_xyz_rpy((10 * index, 0, 0)))  # far apart, so each is a keyframe
            mate.hear(host.run, host.places[known:])
            if _is_revisit(frame, frames[: max(index - RECENT_KEYFRAMES, split * (index >= split))], truth):
                wanted.add(frame.stamp)
        loops = first.loops + second.loops
        closed = wanted & {loop.stamp for loop in loops}
        print(f"euroc_v101_sparse, {label}: {len(closed)} of {len(wanted)} revisits closed;", end=" ")
        excerpts = {excerpt_in(place.signature) for place in first.places + second.places}
        sizes = [len(journal[digest].data) for digest in (first.fetched | second.fetched) & excerpts]
        print(f"{_summary(_scored(loops, truth, truth))}; {len(sizes)} excerpts sent, {sum(sizes)} bytes", flush=True)


def _mapped(trip: Trip, seconds: float) -> Host:
    mapper = Host(Run("scout", "yesterday"), {})
    for frame in trip.frames(0, seconds):
        mapper.see(frame, trip.truth(frame.stamp))
    return mapper


def relocalisation(out: Path, seeds: Sequence[int] = UNTUNED_SEEDS) -> None:
    """A start succeeds if its first loop comes within 3 s and is right to 0.1 m."""
    mappers = [(site, _mapped(site.first, SECONDS)) for site in (Site(out, seed) for seed in seeds)]
    for label, saved in SOURCES_OF_PLACES:
        firsts, scores = [], []
        for (site, mapper), start in product(mappers, range(1, SECONDS - 4, 4)):
            host = Host(Run("scout", "today"), dict(mapper.journal))
            host.hear(mapper.run, mapper.places, saved)
            for frame in site.again.frames(start, 3.0):
                host.see(frame, site.again.truth(frame.stamp))
                if host.loops:
                    break
            scores.append(_scored(host.loops, site.again.truth, site.first.truth))
            firsts.append(host.loops[0].stamp - start if host.loops and scores[-1][0, 0] < 0.1 else math.inf)
        found = [seconds for seconds in firsts if seconds < math.inf]
        print(f"simulated, {label} under another sun: {len(found)} of {len(firsts)} starts relocalised,", end=" ")
        print(f"{found.count(0)} from their first frame; {_summary(np.vstack(scores))}", flush=True)


def look_alikes(out: Path, seeds: Sequence[int] = UNTUNED_SEEDS[:2]) -> None:
    """The simulator's fine gravel repeats, like a carpet's pattern. Drive over the copy of a mapped stretch."""
    for label, saved in SOURCES_OF_PLACES:
        loops = keyframes = 0
        for seed in seeds:
            site, period = Site(out, seed), texture.SIZE * Material().texel
            copy = Trip(site, "copy", [(x + period, y) for x, y in ROUTE[:2]], (0.0, 20))
            mapper = _mapped(site.first, 28)
            host = Host(Run("scout", "today"), mapper.journal)
            host.hear(mapper.run, mapper.places, saved)
            for frame in copy.frames(0, 28):
                host.see(frame, copy.truth(frame.stamp))
            loops += sum(loop.other == mapper.run for loop in host.loops)
            keyframes += len(host.places)
        print(f"simulated, on a copy of the gravel {label}: {loops} false loops in {keyframes} keyframes", flush=True)


def _strangers(out: Path, count: int) -> Array:
    """Return signatures of other places: upright words from warped photos, and marks from warped simulated gravel."""
    if not (path := out / "loops" / f"strangers-{count}.npy").exists():
        rng, signatures = np.random.default_rng(0), list[Array]()
        photos = [
            each for name in ("backgrounds", "lmo/test", "kitti_raw") for each in list_images(DATA / name, "**/*")
        ]
        gravel = texture.gravel(rng)[: texture.SIZE**2].reshape(texture.SIZE, -1)
        while len(signatures) < count:
            photo = cv2.imread(str(photos[rng.integers(len(photos))]), cv2.IMREAD_GRAYSCALE)
            upright = upright_features(flatten_light(_warped(photo, rng, 0.9)))[1]
            ground = marks_in(_warped(gravel, rng, 1.5), np.eye(3))[1]
            words = words_of(upright, ground[: len(upright) * 2 // 3])
            signatures += list(words[: len(words) // INDEXED_WORDS * INDEXED_WORDS].reshape(-1, INDEXED_WORDS, 17))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, signatures[:count])
    return np.load(path)


def _warped(image: Array, rng: np.random.Generator, scale: float) -> Array:
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), scale)[:, :2] * rng.uniform(0.75, 1.3, 2)
    warp = np.column_stack([turn * (rng.choice([-1, 1]), 1), rng.uniform(0, image.shape[::-1])])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, warp, (512, 400), flags=flags, borderMode=cv2.BORDER_REFLECT)


def query_time(out: Path) -> None:
    """Hide a real room's and a simulated route's keyframes among strangers, and last, when buckets are fullest."""
    if not all(map(present, ("euroc_v101_sparse", "backgrounds", "lmo", "kitti_raw"))):
        return
    (room, truth), site = _room_frames(), Site(out, UNTUNED_SEEDS[0])
    route, starts = list(site.first.frames())[::10], list(site.again.frames())[5::10]
    known, asked = [Features.of(frame) for frame in room + route], [Features.of(frame) for frame in starts]
    revisiting = [
        index for index in range(len(room)) if _is_revisit(room[index], room[: max(index - RECENT_KEYFRAMES, 0)], truth)
    ]
    queries = [(known[index], index - RECENT_KEYFRAMES) for index in revisiting] + [
        (each, len(known)) for each in asked
    ]
    strangers, words = _strangers(out, 10_000), [features.words for features, _ in queries]
    indexes = {size: Index() for size in (len(known), 1000, 10_000)}
    for size, index in indexes.items():
        for signature in [*strangers[: size - len(known)], *(each.words[:INDEXED_WORDS] for each in known)]:
            index.add(signature)
    seconds = dict.fromkeys(indexes, math.inf)
    for size in [*indexes] * 12:  # in turns, as the machine's load varies
        began = time.process_time()
        for each in words:
            indexes[size].promising(each)
        seconds[size] = min(seconds[size], (time.process_time() - began) / len(words))
    for size, index in indexes.items():
        found, first = [], size - len(known)
        for each, (features, end) in zip(words, queries, strict=True):
            best = [key - first for key in index.promising(each) if key - first < end][:CANDIDATES_PER_RUN]
            found.append(any(key >= 0 and verify(features, known[key]) for key in best))
        print(f"{size} keyframes: {1e3 * seconds[size]:.1f} ms of CPU a query, {index.nbytes / 1e6:.0f} MB;", end=" ")
        print(f"found {sum(found[: len(revisiting)])} of {len(revisiting)} real revisits,", end=" ")
        print(f"and {sum(found[len(revisiting) :])} of {len(asked)} simulated views under another sun", flush=True)


def _submaps_of(trip: Trip, journal: dict[bytes, Blob]) -> list[Submap]:
    """Run the stage on poses that drift by 0.3% in scale, and 3 mm and 1 mrad per root metre. Submaps are 7 m long."""
    stage, rng, results = Submaps(), trip.site.rng("drift " + trip.name), []
    began, submap_T_body, previous, scale = 0.0, Pose3(), trip.truth(0.0), rng.normal(1, 0.003)
    for frame in trip.frames():
        step = Pose3.Logmap(previous.between(previous := trip.truth(frame.stamp))) * np.repeat([1, scale], 3)
        noise = rng.normal(size=6) * np.repeat([0.001, 0.003], 3) * np.linalg.norm(step[3:]) ** 0.5
        submap_T_body = submap_T_body * Pose3.Expmap(step + noise)
        if length(submap_T_body) > 35 * BASELINE:
            began, submap_T_body = frame.stamp, Pose3()
        odom_T_body = trip.truth(began) * submap_T_body
        results += stage.observe(frame, _local(frame.stamp, odom_T_body, began, submap_T_body))
    results += stage.finish()
    journal.update({each.digest: each for each in results if isinstance(each, Blob)})
    return [each for each in results if isinstance(each, Submap)]


def _opposite_loops(site: Site, shift: float = 0.0) -> Iterator[list[Loop]]:
    """Yield the loops of each submap on the way back, given predictions that are off by 0.4 m and 2 degrees (sigma).

    With a `shift`, the prediction is that many metres further off than it admits, so that no loop can be right.
    """
    journal: dict[bytes, Blob] = {}
    stage, rng, sigmas = Submaps(), site.rng("prediction"), np.array([0.005, 0.005, 0.035, 0.4, 0.4, 0.1])
    earlier = _submaps_of(site.first, journal)
    for own in _submaps_of(site.back, journal):
        world_T_own, loops = site.back.truth(own.stamp), []
        gaps = [
            np.linalg.norm(
                site.first.truth(each.stamp).transformFrom(each.centre) - world_T_own.transformFrom(own.centre)
            )
            for each in earlier
        ]
        for other in (earlier[index] for index in np.argsort(gaps)[:2]):
            error = Pose3.Expmap(rng.normal(size=6) * sigmas + (0, 0, 0, shift, 0, 0))
            predicted = UncertainPose(world_T_own.between(site.first.truth(other.stamp)) * error, np.diag(sigmas**2))
            for wanted in stage.consider(Overlap(own, Run("scout", "first"), other, predicted)):
                loops += stage.close_loops(journal[wanted.digest])
        yield loops


def opposite_revisits(out: Path, seeds: Sequence[int] = UNTUNED_SEEDS) -> None:
    for label, swell, shift, count in (
        ("among rocks", None, 0.0, len(seeds)),
        ("among rocks, with a prediction 5 m off", None, 5.0, len(seeds)),
        ("on flat sand", 0.0, 0.0, 2),
        ("on rolling sand", 1.0, 0.0, 2),
    ):
        scores = [
            _scored(loops, site.back.truth, site.first.truth)
            for site in (Site(out, seed, swell) for seed in seeds[:count])
            for loops in _opposite_loops(site, shift)
        ]
        closed = sum(len(each) > 0 for each in scores)
        print(
            f"simulated, {label}: {closed} of {len(scores)} submaps closed; {_summary(np.vstack(scores))}", flush=True
        )


def stage_times(out: Path) -> None:
    """Time the two stages' steps on one simulated site, whose frames are rendered beforehand."""
    site, journal = Site(out, UNTUNED_SEEDS[0]), dict[bytes, Blob]()
    frames = [frame for frame in list(site.first.frames())[::10] if frame.right_grey.size and frame.left_grey.size]
    features = [Features.of(frame) for frame in frames]
    own, other = (_submaps_of(trip, journal) for trip in (site.back, site.first))
    overlaps = [
        (*(codec.decode(journal[each.cloud].data, Cloud) for each in pair), UncertainPose(pose, isotropic(0.035, 0.4)))
        for pair in zip(own, other[::-1], strict=False)
        for pose in [site.back.truth(pair[0].stamp).between(site.first.truth(pair[1].stamp))]
    ]
    steps: dict[str, tuple[Callable, list[tuple]]] = {
        "a keyframe's features": (Features.of, [(frame,) for frame in frames]),
        "verifying two keyframes": (verify, list(pairwise(features))),
        "a view's depth": (stereo_points, [(frame,) for frame in frames]),
        "matching two submaps": (match, overlaps),
    }
    for label, (step, inputs) in steps.items():
        step(*inputs[0])  # compiles
        began = time.process_time()
        for arguments in inputs:
            step(*arguments)
        print(f"simulated 640x480, {label}: {1e3 * (time.process_time() - began) / len(inputs):.0f} ms of CPU")
    print(f"a keyframe's features take {np.mean([len(codec.encode(each)) for each in features]) / 1e3:.0f} kB")
