<?xml version="1.0"?>
<package format="3">
  <name>markerless_slam</name>
  <version>0.1.0</version>
  <description>Multi-robot stereo-inertial SLAM in which robots find each other by their shape</description>
  <maintainer email="maintainers@markerless-slam.invalid">The markerless_slam project</maintainer>
  <license>Apache-2.0</license>
  <license>AGPL-3.0-only</license><!-- the detector weights in models/: see the README -->

  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
