"""The one topic on which records cross between robots."""

from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import UInt8MultiArray

from markerless_slam.core.messages import Packet
from markerless_slam.ros import conversion
from markerless_slam.ros.polling import Polled

TOPIC = "/markerless_slam/records"
# DDS mends a lost fragment of a cloud, which the protocol cannot. But it must not spend a link that has just returned
# on stale packets, since catch-up sends what is lacking sooner.
SENT_DEPTH, HEARD_DEPTH = 40, 1000


class Radio:
    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(UInt8MultiArray, TOPIC, SENT_DEPTH)
        self._heard = Polled(node, UInt8MultiArray, TOPIC, QoSProfile(depth=HEARD_DEPTH))
        self.bytes_sent = self.bytes_received = 0

    def send(self, packet: Packet) -> None:
        self.bytes_sent += len(packet.data)
        self.bytes_received -= len(packet.data)  # it comes back to us too
        self._publisher.publish(conversion.byte_array(packet.data))

    def take(self) -> list[Packet]:
        packets = [Packet(message.data.tobytes()) for message in self._heard.take()]
        self.bytes_received += sum(len(packet.data) for packet in packets)
        return packets
