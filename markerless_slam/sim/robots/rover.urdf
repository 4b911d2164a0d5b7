<?xml version="1.0"?>
<!-- A four-wheeled rover, 1.1 m long, with a pan-tilt stereo head. base_link is on the ground, midway between the wheels. -->
<robot name="rover">
  <material name="white"><color rgba="0.88 0.88 0.86 1"/></material>
  <material name="black"><color rgba="0.16 0.16 0.17 1"/></material>
  <material name="aluminium"><color rgba="0.66 0.67 0.69 1"/></material>
  <material name="gold"><color rgba="0.82 0.62 0.22 1"/></material>
  <material name="solar"><color rgba="0.12 0.17 0.38 1"/></material>
  <material name="orange"><color rgba="0.9 0.4 0.1 1"/></material>
  <link name="base_link">
    <!-- chassis, front bumper and side stripes -->
    <visual><origin xyz="0 0 0.4"/><geometry><box size="0.78 0.4 0.2"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0.42 0 0.38"/><geometry><box size="0.06 0.34 0.1"/></geometry><material name="orange"/></visual>
    <visual><origin xyz="0.08 0 0.43"/><geometry><box size="0.5 0.41 0.04"/></geometry><material name="black"/></visual>
    <!-- rear payload with its solar panel, and the antenna -->
    <visual><origin xyz="-0.23 0 0.58"/><geometry><box size="0.28 0.32 0.16"/></geometry><material name="gold"/></visual>
    <visual><origin xyz="-0.24 0 0.68" rpy="0 -0.1 0"/><geometry><box size="0.4 0.46 0.02"/></geometry><material name="solar"/></visual>
    <visual><origin xyz="-0.36 0.17 0.71"/><geometry><cylinder radius="0.012" length="0.42"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="-0.36 0.17 0.93"/><geometry><cylinder radius="0.05" length="0.04"/></geometry><material name="white"/></visual>
    <!-- mast, and the neck that carries the tags -->
    <visual><origin xyz="0.26 0 0.63"/><geometry><cylinder radius="0.035" length="0.26"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="0.26 0 0.82"/><geometry><box size="0.13 0.13 0.14"/></geometry><material name="white"/></visual>
    <!-- bogies and steering posts -->
    <visual><origin xyz="0.41 0 0.31"/><geometry><box size="0.07 0.56 0.05"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="0.41 0.25 0.24"/><geometry><cylinder radius="0.025" length="0.24"/></geometry><material name="black"/></visual>
    <visual><origin xyz="0.41 -0.25 0.24"/><geometry><cylinder radius="0.025" length="0.24"/></geometry><material name="black"/></visual>
    <visual><origin xyz="-0.41 0 0.31"/><geometry><box size="0.07 0.56 0.05"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="-0.41 0.25 0.24"/><geometry><cylinder radius="0.025" length="0.24"/></geometry><material name="black"/></visual>
    <visual><origin xyz="-0.41 -0.25 0.24"/><geometry><cylinder radius="0.025" length="0.24"/></geometry><material name="black"/></visual>
  </link>
  <link name="front_left_wheel">
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.135" length="0.11"/></geometry><material name="black"/></visual>
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.08" length="0.12"/></geometry><material name="aluminium"/></visual>
  </link>
  <joint name="front_left_axle" type="continuous">
    <parent link="base_link"/><child link="front_left_wheel"/><origin xyz="0.41 0.33 0.135" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="front_right_wheel">
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.135" length="0.11"/></geometry><material name="black"/></visual>
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.08" length="0.12"/></geometry><material name="aluminium"/></visual>
  </link>
  <joint name="front_right_axle" type="continuous">
    <parent link="base_link"/><child link="front_right_wheel"/><origin xyz="0.41 -0.33 0.135" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="rear_left_wheel">
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.135" length="0.11"/></geometry><material name="black"/></visual>
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.08" length="0.12"/></geometry><material name="aluminium"/></visual>
  </link>
  <joint name="rear_left_axle" type="continuous">
    <parent link="base_link"/><child link="rear_left_wheel"/><origin xyz="-0.41 0.33 0.135" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="rear_right_wheel">
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.135" length="0.11"/></geometry><material name="black"/></visual>
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.08" length="0.12"/></geometry><material name="aluminium"/></visual>
  </link>
  <joint name="rear_right_axle" type="continuous">
    <parent link="base_link"/><child link="rear_right_wheel"/><origin xyz="-0.41 -0.33 0.135" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="pan_link">
    <visual><origin xyz="0 0 0.03"/><geometry><cylinder radius="0.03" length="0.06"/></geometry><material name="black"/></visual>
  </link>
  <joint name="pan" type="revolute">
    <parent link="base_link"/><child link="pan_link"/><origin xyz="0.26 0 0.89" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.1" upper="3.1" effort="10" velocity="1"/>
  </joint>
  <link name="head">
    <visual><origin xyz="0 0 0.03"/><geometry><box size="0.1 0.3 0.08"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0.055 0.1 0.03" rpy="0 1.5708 0"/><geometry><cylinder radius="0.025" length="0.02"/></geometry><material name="black"/></visual>
    <visual><origin xyz="0.055 -0.1 0.03" rpy="0 1.5708 0"/><geometry><cylinder radius="0.025" length="0.02"/></geometry><material name="black"/></visual>
  </link>
  <joint name="tilt" type="revolute">
    <parent link="pan_link"/><child link="head"/><origin xyz="0 0 0.07" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-0.4" upper="0.7" effort="10" velocity="1"/>
  </joint>
  <link name="left_optical"/>
  <joint name="left_mount" type="fixed">
    <parent link="head"/><child link="left_optical"/><origin xyz="0.07 0.1 0.03" rpy="-1.57079633 0 -1.57079633"/>
  </joint>
  <link name="right_optical"/>
  <joint name="right_mount" type="fixed">
    <parent link="head"/><child link="right_optical"/><origin xyz="0.07 -0.1 0.03" rpy="-1.57079633 0 -1.57079633"/>
  </joint>
  <link name="imu_link"/>
  <joint name="imu_mount" type="fixed">
    <parent link="base_link"/><child link="imu_link"/><origin xyz="0.1 0 0.4" rpy="0 0 0"/>
  </joint>
</robot>
