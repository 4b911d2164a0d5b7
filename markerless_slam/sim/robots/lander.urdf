<?xml version="1.0"?>
<!-- A lander 3 m across. base_link is on the ground, midway between the pads; x points down the ramp. -->
<robot name="lander">
  <material name="white"><color rgba="0.88 0.88 0.86 1"/></material>
  <material name="black"><color rgba="0.16 0.16 0.17 1"/></material>
  <material name="aluminium"><color rgba="0.66 0.67 0.69 1"/></material>
  <material name="gold"><color rgba="0.82 0.62 0.22 1"/></material>
  <material name="solar"><color rgba="0.12 0.17 0.38 1"/></material>
  <material name="orange"><color rgba="0.9 0.4 0.1 1"/></material>
  <link name="base_link">
    <!-- hull and decks -->
    <visual><origin xyz="0 0 1.275"/><geometry><box size="1.7 1.4 0.95"/></geometry><material name="gold"/></visual>
    <visual><origin xyz="0 0 1.79"/><geometry><box size="1.9 1.6 0.08"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0 0 0.78"/><geometry><box size="1.8 1.5 0.08"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="0 0 0.58"/><geometry><cylinder radius="0.28" length="0.35"/></geometry><material name="black"/></visual>
    <!-- legs, braces and pads -->
    <visual><origin xyz="1.085 0.965 0.755" rpy="0 2.6311 0.8217"/><geometry><cylinder radius="0.05" length="1.593"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0.925 0.82 0.54" rpy="0 2.0202 0.7776"/><geometry><cylinder radius="0.03" length="1.013"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="1.35 1.25 0.03"/><geometry><cylinder radius="0.2" length="0.06"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="1.085 -0.965 0.755" rpy="0 2.6311 -0.8217"/><geometry><cylinder radius="0.05" length="1.593"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0.925 -0.82 0.54" rpy="0 2.0202 -0.7776"/><geometry><cylinder radius="0.03" length="1.013"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="1.35 -1.25 0.03"/><geometry><cylinder radius="0.2" length="0.06"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="-1.085 0.965 0.755" rpy="0 2.6311 2.3198"/><geometry><cylinder radius="0.05" length="1.593"/></geometry><material name="white"/></visual>
    <visual><origin xyz="-0.925 0.82 0.54" rpy="0 2.0202 2.3639"/><geometry><cylinder radius="0.03" length="1.013"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="-1.35 1.25 0.03"/><geometry><cylinder radius="0.2" length="0.06"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="-1.085 -0.965 0.755" rpy="0 2.6311 -2.3198"/><geometry><cylinder radius="0.05" length="1.593"/></geometry><material name="white"/></visual>
    <visual><origin xyz="-0.925 -0.82 0.54" rpy="0 2.0202 -2.3639"/><geometry><cylinder radius="0.03" length="1.013"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="-1.35 -1.25 0.03"/><geometry><cylinder radius="0.2" length="0.06"/></geometry><material name="aluminium"/></visual>
    <!-- front: hatch and ramp -->
    <visual><origin xyz="0.86 0 1.22"/><geometry><box size="0.04 0.5 0.7"/></geometry><material name="black"/></visual>
    <visual><origin xyz="1.28 0 0.42" rpy="0 0.72 0"/><geometry><box size="1.05 0.5 0.04"/></geometry><material name="aluminium"/></visual>
    <!-- rear: radiator; right: tank; left: payload box -->
    <visual><origin xyz="-0.87 0 1.28"/><geometry><box size="0.05 0.44 0.8"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0 -0.8 1.2"/><geometry><sphere radius="0.28"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0 0.84 1.1"/><geometry><box size="0.5 0.3 0.45"/></geometry><material name="orange"/></visual>
    <!-- top: solar panel, instrument box and dish -->
    <visual><origin xyz="-0.55 0 2.15" rpy="0 -0.55 0"/><geometry><box size="0.85 1.9 0.04"/></geometry><material name="solar"/></visual>
    <visual><origin xyz="-0.4 0 2.01"/><geometry><cylinder radius="0.04" length="0.42"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="0.5 0.4 1.99"/><geometry><box size="0.5 0.5 0.32"/></geometry><material name="white"/></visual>
    <visual><origin xyz="0.55 -0.5 2.175"/><geometry><cylinder radius="0.035" length="0.75"/></geometry><material name="aluminium"/></visual>
    <visual><origin xyz="0.57 -0.52 2.6" rpy="0 0.8 -0.7"/><geometry><cylinder radius="0.3" length="0.05"/></geometry><material name="white"/></visual>
  </link>
</robot>
