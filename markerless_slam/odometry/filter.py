"""The local reference filter: an error-state Kalman filter whose frame is moved under it from time to time.

Beside the present state of the sensor point (the IMU's position, with the body's axes), it remembers that point's
pose at the last frame and at the last knot, and the camera's in a few views. So a measurement between any of them
may come late, and still meets the right correlations. Pose and velocity errors are in the local frame, whose z is up.
"""

from collections.abc import Callable

import gtsam
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.geometry import (
    GRAVITY,
    UP,
    Array,
    UncertainPose,
    angle,
    levelled,
    normalised,
    relative_jacobian,
    skew,
)
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.belief import Belief

VIEWS = 8
NOW, FRAME, KNOT, FIRST_VIEW = 0, 1, 2, 3
TURN, POSITION, VELOCITY, GYROSCOPE_BIAS, ACCELEROMETER_BIAS, MOUNT, SLIP = (
    slice(at, at + 3) for at in range(0, 21, 3)
)
DELAY, GYROSCOPE_SKEW, PRESENT = 21, slice(22, 31), 31
BLOCKS = [slice(0, 6), *(slice(at, at + 6) for at in range(PRESENT, PRESENT + 6 * (2 + VIEWS), 6))]
SIZE = BLOCKS[-1].stop

# What a robot may do, per root second, when no IMU tells us.
FREE_TURN, FREE_ACCELERATION = 0.5, 2.0
START_TILT, START_SPEED, START_GYROSCOPE_BIAS, START_ACCELEROMETER_BIAS = 0.1, 10.0, 0.05, 0.1
# How far the camera may point from where it is said to, how that changes per root radian that the head turns, and
# how many seconds its stamps may be off the IMU's.
START_MOUNT, MOUNT_WALK, START_DELAY = 0.004, 0.0002, 0.01
START_SKEW = 0.003  # of the gyroscope's scales and axes
# Vibration above the stated noise acts as white noise of its roughness times these: on turns, and on velocity.
VIBRATION_FACTORS = np.array([1.5, 0.5])
UNSEEN_CHANGES = np.array([1.0, 5.0])  # per second, of rate and acceleration, between two readings
DOUBT_GROWTH, MOST_DOUBT, DOUBT_SECONDS = 30.0, 1e4, 20.0
# Wheels overcount distance and turn by shares, and veer by radians a metre. Other ground brings other values.
SLIP_SIGMAS, SLIP_METRES = np.array([0.1, 0.1, 0.02]), 5.0


class LocalFilter:
    def __init__(self, local_T_body: Pose3, noise: ImuNoise, imu_position: Array | None) -> None:
        self.has_imu = imu_position is not None
        self._doubt = 1.0  # a factor on the IMU's noise
        self._noise = noise
        self._sensor_T_body = Pose3() if imu_position is None else Pose3(Rot3(), -imu_position)
        self._poses = [local_T_body * self._sensor_T_body.inverse()] * len(BLOCKS)
        self._values, self._rate = np.zeros(PRESENT), np.zeros(3)  # all of the present state but the pose
        self._body_T_camera: Pose3 | None = None
        sigmas = np.zeros(SIZE)
        sigmas[VELOCITY], sigmas[SLIP] = START_SPEED, SLIP_SIGMAS
        sigmas[GYROSCOPE_BIAS], sigmas[ACCELEROMETER_BIAS] = START_GYROSCOPE_BIAS, START_ACCELEROMETER_BIAS
        sigmas[GYROSCOPE_SKEW] = START_SKEW
        if self.has_imu:
            sigmas[:2], sigmas[MOUNT], sigmas[DELAY] = START_TILT, START_MOUNT, START_DELAY
        self._belief = Belief(sigmas)
        self._preintegration = gtsam.PreintegrationParams.MakeSharedU(GRAVITY)
        self.remember(FRAME)
        self.remember(KNOT)

    @property
    def local_T_body(self) -> UncertainPose:
        return self._uncertain(self._poses[NOW], self._own_axes(NOW)).between_frames(Pose3(), self._sensor_T_body)

    @property
    def tilt_sigma(self) -> float:
        return float(np.sqrt(np.trace(self._belief.covariance[:2, :2]) / 2))

    @property
    def position_sigma(self) -> float:
        return float(np.sqrt(np.trace(self._belief.covariance[POSITION, POSITION])))

    @property
    def doubts_imu(self) -> bool:
        return self.has_imu and self._doubt > 1

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self._values[VELOCITY]))

    def body_T_stated(self, body_T_camera: Pose3) -> Pose3:
        """Return where the body would be if the camera pointed as stated."""
        return body_T_camera * Pose3(Rot3.Expmap(self._values[MOUNT]), np.zeros(3)) * body_T_camera.inverse()

    def integrate(self, durations: Array, rates: Array, accelerations: Array) -> None:
        """Advance by IMU readings in the body's axes. The Jacobians hold for about a tenth of a second."""
        turned, rates = durations @ rates, rates - rates @ self._values[GYROSCOPE_SKEW].reshape(3, 3).T
        bias = gtsam.imuBias.ConstantBias(self._values[ACCELEROMETER_BIAS], self._values[GYROSCOPE_BIAS])
        sums = gtsam.PreintegratedImuMeasurements(self._preintegration, bias)
        for duration, rate, acceleration in zip(durations, rates, accelerations, strict=True):
            sums.integrateMeasurement(acceleration, rate, duration)
        seconds, before = sums.deltaTij(), self._poses[NOW].rotation().matrix()
        state = sums.predict(gtsam.NavState(self._poses[NOW], self._values[VELOCITY]), bias)
        self._poses[NOW], self._values[VELOCITY] = state.pose(), state.velocity()
        self._rate = rates[-1] - self._values[GYROSCOPE_BIAS]

        rotation = (before + state.attitude().matrix()) / 2
        transition = np.eye(PRESENT)
        transition[TURN, GYROSCOPE_BIAS] = -seconds * rotation
        transition[TURN, GYROSCOPE_SKEW] = -np.outer(rotation, turned).reshape(3, 9)
        transition[VELOCITY, TURN] = -skew(before @ sums.deltaVij())
        transition[VELOCITY, GYROSCOPE_BIAS] = -seconds / 2 * transition[VELOCITY, TURN] @ rotation
        transition[VELOCITY, ACCELEROMETER_BIAS] = -seconds * rotation
        transition[POSITION, TURN] = -skew(before @ sums.deltaPij())
        transition[POSITION, ACCELEROMETER_BIAS] = -(seconds**2) / 2 * rotation
        # While the tilt is far off, what the Jacobians leave out would pass for news of the accelerometer's bias.
        unmodelled = 2 * GRAVITY * self.tilt_sigma**2
        stated = self._doubt * np.array([self._noise.gyroscope_noise_density, self._noise.accelerometer_noise_density])
        shaken = VIBRATION_FACTORS * [_jitter(durations, rates), _jitter(durations, accelerations)]
        sparse = UNSEEN_CHANGES * np.sqrt(np.sum(durations**4) / seconds) / 4
        self._spread(transition, seconds, *np.max([stated, shaken, sparse, (0, unmodelled)], 0))
        self._doubt = max(self._doubt * np.exp(-seconds / DOUBT_SECONDS), 1.0)

    def coast(self, seconds: float) -> None:
        """Advance at constant velocity."""
        now, self._rate = self._poses[NOW], np.zeros(3)
        self._poses[NOW] = Pose3(now.rotation(), now.translation() + seconds * self._values[VELOCITY])
        self._spread(np.eye(PRESENT), seconds, FREE_TURN, FREE_ACCELERATION)

    def loosen(self) -> None:
        """Admit that the present pose, velocity and tilt may be far off, and trust the IMU less for a while."""
        self._doubt = min(self._doubt * DOUBT_GROWTH, MOST_DOUBT)
        self._belief.map(slice(9), np.eye(9), np.diag(np.repeat([FREE_TURN, 1.0, START_SPEED], 3) ** 2))
        tilt = START_TILT * self._turned_as_one()[:, :2]  # a wrong tilt feels like a steady push
        self._belief.map(slice(SIZE), np.eye(SIZE), self.has_imu * tilt @ tilt.T)

    def motion_since(self, earlier: int) -> UncertainPose:
        """Return the body's motion since the pose remembered as FRAME or KNOT."""
        return self._uncertain(*self._motion(earlier))

    def correct(self, measured: UncertainPose, gate: float = np.inf, by_slip: Array | None = None) -> None:
        """Fuse a measurement of the motion since the last frame, unless its squared distance exceeds `gate`.

        `by_slip` (6, 3) is how wheels that slip would overcount it.
        """
        motion, jacobian = self._motion(FRAME)
        residuals = Pose3.Logmap(motion.between(measured.pose))
        if by_slip is not None:
            jacobian[:, SLIP], residuals = by_slip, residuals - by_slip @ self._values[SLIP]
        expected = jacobian @ self._belief.covariance @ jacobian.T + measured.covariance
        if residuals @ np.linalg.solve(expected, residuals) > gate:
            return
        weights = np.linalg.inv(np.linalg.cholesky(measured.covariance))
        self._shift(self._belief.fuse(weights @ jacobian, weights @ residuals))

    def roll_on(self, metres: float) -> None:
        """Let the wheels' slip change with the ground."""
        kept, jacobian = np.exp(-metres / SLIP_METRES), np.eye(PRESENT)[SLIP]
        self._values[SLIP] *= kept
        self._belief.map(SLIP, kept * jacobian, (1 - kept**2) * np.diag(SLIP_SIGMAS**2))

    def remember(self, index: int) -> None:
        self._poses[index] = self._poses[NOW] = normalised(self._poses[NOW])
        self._belief.map(BLOCKS[index], np.eye(6))

    def point_camera(self, body_T_camera: Pose3) -> None:
        if self.has_imu and self._body_T_camera is not None:
            walk = MOUNT_WALK**2 * angle(self._body_T_camera.between(body_T_camera))
            self._belief.map(MOUNT, np.eye(PRESENT)[MOUNT], walk * np.eye(3))
        self._body_T_camera = body_T_camera

    def view(self, view: int) -> Pose3:
        return self._poses[FIRST_VIEW + view]

    def camera_since(self, view: int) -> UncertainPose:
        camera, by_state = self._camera()
        motion, in_own_axes = self.view(view).between(camera), _unturned(camera) @ by_state
        jacobian = relative_jacobian(motion) @ np.vstack([self._own_axes(FIRST_VIEW + view), in_own_axes])
        return self._uncertain(motion, jacobian)

    def adjust(self, view: int, start: Pose3, measure: Callable[[list[Pose3]], tuple[Array, Array]]) -> None:
        """Remember the camera, which is near `start`, as a view. Then fit all views to what `measure` says of them.

        It returns a Jacobian by their turns and shifts, and residuals. They count until the next call, or if settled.
        """
        wanted, change = start * self._camera()[0].inverse() * self._poses[NOW], np.zeros(SIZE)
        change[TURN] = Rot3.Logmap(wanted.rotation() * self._poses[NOW].rotation().inverse())
        change[POSITION] = wanted.translation() - self._poses[NOW].translation()
        self._shift(self._belief.moved(change))
        self.remember_view(view)
        for _ in range(4):
            jacobian, residuals = measure(self._poses[FIRST_VIEW:])
            self._shift(change := self._belief.revise(_of_views(jacobian), residuals))
            if np.abs(change[TURN]).max() < 2e-3:
                break

    def remember_view(self, view: int) -> None:
        self._poses[FIRST_VIEW + view], jacobian = self._camera()
        self._belief.map(BLOCKS[FIRST_VIEW + view], jacobian)

    def settle(self, measure: Callable[[list[Pose3]], tuple[Array, Array]]) -> None:
        jacobian, residuals = measure(self._poses[FIRST_VIEW:])
        self._belief.settle(_of_views(jacobian), residuals)

    def switch_frame(self) -> Pose3:
        """Move the frame to the robot, whose position and heading thereby become certain; return old_T_new."""
        old_T_new = levelled(self._poses[NOW])
        self._poses = [old_T_new.between(pose) for pose in self._poses]
        new_R_old = old_T_new.rotation().matrix().T
        self._values[VELOCITY] = new_R_old @ self._values[VELOCITY]
        # The new frame takes on the robot's own error in these axes. Gravity keeps roll and pitch absolute.
        axes = np.outer(UP, UP) if self.has_imu else np.eye(3)
        turn, relative = np.eye(SIZE), np.eye(SIZE)
        relative[:, TURN] -= self._turned_as_one() @ axes
        for block in BLOCKS:
            turn[block, block] = np.kron(np.eye(2), new_R_old)
            relative[block, POSITION] -= np.eye(6, 3, -3)
        turn[VELOCITY, VELOCITY] = new_R_old
        self._belief.map(slice(SIZE), relative @ turn)
        return old_T_new

    def _turned_as_one(self) -> Array:
        """Return the derivative of the state's error by a turn of everything about the frame's origin."""
        jacobian = np.zeros((SIZE, 3))
        for block, pose in zip(BLOCKS, self._poses, strict=True):
            jacobian[block] = np.vstack([np.eye(3), -skew(pose.translation())])
        jacobian[VELOCITY] = -skew(self._values[VELOCITY])
        return jacobian

    def _spread(self, transition: Array, seconds: float, turn_density: float, acceleration_density: float) -> None:
        transition[POSITION, VELOCITY] = seconds * np.eye(3)
        noise, rate = np.zeros((PRESENT, PRESENT)), seconds * np.eye(3)
        noise[TURN, TURN] = turn_density**2 * rate
        noise[VELOCITY, VELOCITY] = acceleration_density**2 * rate
        noise[POSITION, VELOCITY] = noise[VELOCITY, POSITION] = acceleration_density**2 * seconds / 2 * rate
        noise[POSITION, POSITION] = acceleration_density**2 * seconds**2 / 3 * rate
        noise[GYROSCOPE_BIAS, GYROSCOPE_BIAS] = self._noise.gyroscope_random_walk**2 * rate
        noise[ACCELEROMETER_BIAS, ACCELEROMETER_BIAS] = self._noise.accelerometer_random_walk**2 * rate
        self._belief.map(slice(PRESENT), transition, noise)

    def _camera(self) -> tuple[Pose3, Array]:
        """Return the camera's pose when it took the frame, and the derivative of its error by the state's."""
        assert self._body_T_camera is not None
        now, delay = self._poses[NOW], self._values[DELAY]
        late = Pose3(
            now.rotation() * Rot3.Expmap(delay * self._rate), now.translation() + delay * self._values[VELOCITY]
        )
        camera = late * self._sensor_T_body * self._body_T_camera * Pose3(Rot3.Expmap(self._values[MOUNT]), np.zeros(3))
        jacobian = np.eye(6, SIZE)
        jacobian[POSITION, TURN] = -skew(camera.translation() - late.translation())
        jacobian[POSITION, VELOCITY] = delay * np.eye(3)
        jacobian[TURN, MOUNT] = camera.rotation().matrix()
        jacobian[:, DELAY] = jacobian[:, :6] @ np.concatenate(
            [now.rotation().rotate(self._rate), self._values[VELOCITY]]
        )
        return camera, jacobian

    def _uncertain(self, pose: Pose3, jacobian: Array) -> UncertainPose:
        return UncertainPose(pose, jacobian @ self._belief.covariance @ jacobian.T)

    def _own_axes(self, index: int) -> Array:
        """Return the derivative of a pose's error, in GTSAM's convention, by the state's."""
        jacobian = np.zeros((6, SIZE))
        jacobian[:, BLOCKS[index]] = _unturned(self._poses[index])
        return jacobian

    def _motion(self, earlier: int) -> tuple[Pose3, Array]:
        of_sensor = self._poses[earlier].between(self._poses[NOW])
        jacobian = relative_jacobian(of_sensor) @ np.vstack([self._own_axes(earlier), self._own_axes(NOW)])
        body_T_sensor = self._sensor_T_body.inverse()
        return body_T_sensor * of_sensor * self._sensor_T_body, body_T_sensor.AdjointMap() @ jacobian

    def _shift(self, error: Array) -> None:
        for index, (block, pose) in enumerate(zip(BLOCKS, self._poses, strict=True)):
            turn, move = error[block].reshape(2, 3)
            self._poses[index] = Pose3(Rot3.Expmap(turn) * pose.rotation(), pose.translation() + move)
        self._values[6:] += error[6:PRESENT]


def _jitter(durations: Array, readings: Array) -> float:
    """Return the density of white noise that would make readings as rough as these."""
    bends = np.diff(readings, 2, axis=0)
    return float(np.sqrt(np.square(bends).mean() / 6 * durations.mean())) if len(bends) else 0.0


def _unturned(pose: Pose3) -> Array:
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose.rotation().transpose()
    return matrix


def _of_views(jacobian: Array) -> Array:
    return np.hstack([np.zeros((len(jacobian), BLOCKS[FIRST_VIEW].start)), jacobian])
