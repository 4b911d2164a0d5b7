"""The local reference filter: an error-state Kalman filter whose frame is moved under it from time to time.

It holds three poses of the sensor point (the IMU's position, with the body's axes): now, at the last frame and at
the last knot. Pose and velocity errors are in the local frame, whose z is up.
"""

import gtsam
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.geometry import (
    GRAVITY,
    UP,
    Array,
    UncertainPose,
    levelled,
    normalised,
    relative_jacobian,
    skew,
)
from markerless_slam.core.team_file import ImuNoise

NOW, FRAME, KNOT = 0, 1, 2
TURN, POSITION = slice(0, 3), slice(3, 6)
VELOCITY, GYROSCOPE_BIAS, ACCELEROMETER_BIAS = slice(18, 21), slice(21, 24), slice(24, 27)
SIZE = 27

# What a robot may do, per root second, when no IMU tells us.
FREE_TURN, FREE_ACCELERATION = 0.5, 2.0
START_SIGMAS = {"tilt": 0.1, "velocity": 10.0, "gyroscope bias": 0.05, "accelerometer bias": 0.1}


def _pose_block(index: int) -> slice:
    return slice(6 * index, 6 * index + 6)


class LocalFilter:
    def __init__(self, local_T_body: Pose3, noise: ImuNoise, imu_position: Array | None) -> None:
        self.has_imu = imu_position is not None
        self._noise = noise
        self._sensor_T_body = Pose3() if imu_position is None else Pose3(Rot3(), -imu_position)
        self._poses = [local_T_body * self._sensor_T_body.inverse()] * 3
        self._velocity, self._gyroscope_bias, self._accelerometer_bias = np.zeros((3, 3))
        tilt, *others = START_SIGMAS.values()
        sigmas = [tilt * self.has_imu] * 2 + [0.0] * 16 + [sigma for sigma in others for _ in range(3)]
        self._covariance = np.diag(np.square(sigmas))
        self._preintegration = gtsam.PreintegrationParams.MakeSharedU(GRAVITY)
        self.remember(FRAME)
        self.remember(KNOT)

    @property
    def local_T_body(self) -> UncertainPose:
        to_body = self._to_body(NOW)
        in_sensor = UncertainPose(self._poses[NOW], to_body @ self._covariance @ to_body.T)
        return in_sensor.between_frames(Pose3(), self._sensor_T_body)

    @property
    def tilt_sigma(self) -> float:
        return float(np.sqrt(np.trace(self._covariance[:2, :2]) / 2))

    @property
    def position_sigma(self) -> float:
        return float(np.sqrt(np.trace(self._covariance[POSITION, POSITION])))

    def integrate(self, durations: Array, rates: Array, accelerations: Array) -> None:
        """Advance by IMU readings in the body's axes. The Jacobians hold for about a tenth of a second."""
        bias = gtsam.imuBias.ConstantBias(self._accelerometer_bias, self._gyroscope_bias)
        sums = gtsam.PreintegratedImuMeasurements(self._preintegration, bias)
        for duration, rate, acceleration in zip(durations, rates, accelerations, strict=True):
            sums.integrateMeasurement(acceleration, rate, duration)
        seconds, before = sums.deltaTij(), self._poses[NOW].rotation().matrix()
        state = sums.predict(gtsam.NavState(self._poses[NOW], self._velocity), bias)
        self._poses[NOW], self._velocity = state.pose(), state.velocity()

        rotation = (before + state.attitude().matrix()) / 2
        transition = np.eye(SIZE)
        transition[TURN, GYROSCOPE_BIAS] = -seconds * rotation
        transition[VELOCITY, TURN] = -skew(before @ sums.deltaVij())
        transition[VELOCITY, GYROSCOPE_BIAS] = -seconds / 2 * transition[VELOCITY, TURN] @ rotation
        transition[VELOCITY, ACCELEROMETER_BIAS] = -seconds * rotation
        transition[POSITION, TURN] = -skew(before @ sums.deltaPij())
        transition[POSITION, ACCELEROMETER_BIAS] = -(seconds**2) / 2 * rotation
        self._spread(transition, seconds, self._noise.gyroscope_noise_density, self._noise.accelerometer_noise_density)

    def coast(self, seconds: float) -> None:
        """Advance at constant velocity."""
        now = self._poses[NOW]
        self._poses[NOW] = Pose3(now.rotation(), now.translation() + seconds * self._velocity)
        self._spread(np.eye(SIZE), seconds, FREE_TURN, FREE_ACCELERATION)

    def motion_since(self, earlier: int) -> UncertainPose:
        """Return the body's motion since the pose remembered as FRAME or KNOT."""
        motion, jacobian = self._motion(earlier)
        return UncertainPose(motion, jacobian @ self._covariance @ jacobian.T)

    def correct(self, measured: UncertainPose, gate: float = np.inf) -> None:
        """Fuse a measurement of the motion since the last frame, unless its squared distance exceeds `gate`."""
        total = np.zeros(SIZE)
        for iteration in range(3):  # without an IMU the prediction is far off, so linearise again
            motion, jacobian = self._motion(FRAME)
            innovation = Pose3.Logmap(motion.between(measured.pose)) + jacobian @ total
            inverse = np.linalg.inv(jacobian @ self._covariance @ jacobian.T + measured.covariance)
            if iteration == 0 and innovation @ inverse @ innovation > gate:
                return
            gain = self._covariance @ jacobian.T @ inverse
            change = gain @ innovation - total
            self._shift(change)
            total += change
            if np.abs(change[TURN]).max() < 1e-3:
                break
        kept = np.eye(SIZE) - gain @ jacobian
        self._covariance = kept @ self._covariance @ kept.T + gain @ measured.covariance @ gain.T

    def remember(self, index: int) -> None:
        self._poses[index] = self._poses[NOW] = normalised(self._poses[NOW])
        self._covariance[_pose_block(index)] = self._covariance[_pose_block(NOW)]
        self._covariance[:, _pose_block(index)] = self._covariance[:, _pose_block(NOW)]

    def switch_frame(self) -> Pose3:
        """Move the frame to the robot, whose position and heading thereby become certain; return old_T_new."""
        old_T_new = levelled(self._poses[NOW])
        self._poses = [old_T_new.between(pose) for pose in self._poses]
        new_R_old = old_T_new.rotation().matrix().T
        self._velocity = new_R_old @ self._velocity
        turn = np.eye(SIZE)
        turn[:21, :21] = np.kron(np.eye(7), new_R_old)
        # The new frame takes on the robot's own error in these axes. Gravity keeps roll and pitch absolute.
        axes = np.outer(UP, UP) if self.has_imu else np.eye(3)
        relative = np.eye(SIZE)
        for index, pose in enumerate(self._poses):
            relative[6 * index : 6 * index + 3, TURN] -= axes
            relative[6 * index + 3 : 6 * index + 6, TURN] += skew(pose.translation()) @ axes
            relative[6 * index + 3 : 6 * index + 6, POSITION] -= np.eye(3)
        relative[VELOCITY, TURN] += skew(self._velocity) @ axes
        self._covariance = relative @ turn @ self._covariance @ turn.T @ relative.T
        return old_T_new

    def _spread(self, transition: Array, seconds: float, turn_density: float, acceleration_density: float) -> None:
        transition[POSITION, VELOCITY] = seconds * np.eye(3)
        noise, rate = np.zeros((SIZE, SIZE)), seconds * np.eye(3)
        noise[TURN, TURN] = turn_density**2 * rate
        noise[VELOCITY, VELOCITY] = acceleration_density**2 * rate
        noise[POSITION, VELOCITY] = noise[VELOCITY, POSITION] = acceleration_density**2 * seconds / 2 * rate
        noise[POSITION, POSITION] = acceleration_density**2 * seconds**2 / 3 * rate
        noise[GYROSCOPE_BIAS, GYROSCOPE_BIAS] = self._noise.gyroscope_random_walk**2 * rate
        noise[ACCELEROMETER_BIAS, ACCELEROMETER_BIAS] = self._noise.accelerometer_random_walk**2 * rate
        self._covariance = transition @ self._covariance @ transition.T + noise

    def _to_body(self, index: int) -> Array:
        """Return the derivative of a pose's error, in GTSAM's convention, by the state's."""
        jacobian = np.zeros((6, SIZE))
        first = 6 * index
        jacobian[:3, first : first + 3] = jacobian[3:, first + 3 : first + 6] = (
            self._poses[index].rotation().transpose()
        )
        return jacobian

    def _motion(self, earlier: int) -> tuple[Pose3, Array]:
        of_sensor = self._poses[earlier].between(self._poses[NOW])
        jacobian = relative_jacobian(of_sensor) @ np.vstack([self._to_body(earlier), self._to_body(NOW)])
        body_T_sensor = self._sensor_T_body.inverse()
        return body_T_sensor * of_sensor * self._sensor_T_body, body_T_sensor.AdjointMap() @ jacobian

    def _shift(self, error: Array) -> None:
        for index, pose in enumerate(self._poses):
            turn, move = error[_pose_block(index)].reshape(2, 3)
            self._poses[index] = Pose3(Rot3.Expmap(turn) * pose.rotation(), pose.translation() + move)
        self._velocity = self._velocity + error[VELOCITY]
        self._gyroscope_bias = self._gyroscope_bias + error[GYROSCOPE_BIAS]
        self._accelerometer_bias = self._accelerometer_bias + error[ACCELEROMETER_BIAS]
