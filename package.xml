<?xml version="1.0"?>
<package format="3">
  <name>markerless_slam</name>
  <version>0.1.0</version>
  <description>Multi-robot stereo-inertial SLAM in which robots find each other by their shape</description>
  <maintainer email="maintainers@markerless-slam.invalid">The markerless_slam project</maintainer>
  <license>Apache-2.0</license>
  <license>AGPL-3.0-only</license><!-- the detector weights in models/: see the README -->

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- For scripts/install.sh, which takes the other libraries from PyPI and may have to compile pupil-apriltags. -->
  <exec_depend>build-essential</exec_depend>
  <exec_depend>cmake</exec_depend>
  <exec_depend>python3-dev</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-venv</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
