<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for a radio that drops packets. The graph node and the base station use this.
     Fast DDS 3 spells the heartbeat's element differently, so fastdds_radio.xml has a twin in fastdds3_radio.xml. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <!-- ROS_STATIC_PEERS would reach only the first 4 processes of each computer. -->
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <!-- One frame on the air. A larger datagram is lost whole with any of its IP fragments. -->
      <maxMessageSize>1400</maxMessageSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="radio" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <discovery_config>
          <!-- Teammates stay matched through a gap this long, and need not be discovered again after it. -->
          <leaseDuration><sec>300</sec></leaseDuration>
          <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <data_writer profile_name="/markerless_slam/records">
    <!-- A lost packet holds up all after it until the next heartbeat, which by default comes every 3 s. -->
    <times><heartbeat_period><sec>0</sec><nanosec>100000000</nanosec></heartbeat_period></times>
    <historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>
  </data_writer>
</profiles>
