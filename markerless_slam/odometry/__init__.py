"""Stereo visual odometry, fused with IMU and wheels in a local reference filter."""
