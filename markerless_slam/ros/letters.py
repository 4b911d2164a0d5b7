"""The private traffic between one robot's nodes."""

from collections.abc import Iterable

from msgspec import Struct
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import UInt8MultiArray

from markerless_slam.core import codec
from markerless_slam.core.messages import Message
from markerless_slam.ros import conversion
from markerless_slam.ros.frames import Frames
from markerless_slam.ros.polling import Polled

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LEAD_TOPIC = "odometry/lead"
INBOX_DEPTH = 5000


class Letter(Struct, frozen=True, array_like=True):
    """A message and its epoch. A pose also brings its image's stamp, in `nanoseconds`."""

    epoch: int
    message: Message
    nanoseconds: int = 0


class Lead(Struct, frozen=True, array_like=True):
    """What odometry decides for all. Its `epoch` grows whenever it starts a new track, and is 0 until it is ready."""

    epoch: int
    frames: Frames


class Post:
    def __init__(self, node: Node, neighbours: Iterable[str]) -> None:
        name = node.get_name()
        self.lead: Lead | None = None
        self._inbox = Polled(node, UInt8MultiArray, "~/inbox", _qos(name, INBOX_DEPTH))
        self._leads = Polled(node, UInt8MultiArray, LEAD_TOPIC, LATCHED)
        # Odometry's letters are many and small; the others' hold clouds and features.
        depth = 1000 if name in ("odometry", "graph") else 50
        self._outboxes = {
            other: node.create_publisher(UInt8MultiArray, f"{other}/inbox", _qos(other, depth)) for other in neighbours
        }

    def collect(self) -> list[Letter]:
        for message in self._leads.take():
            self.lead = codec.decode(message.data, Lead)
        return [codec.decode(message.data, Letter) for message in self._inbox.take()]

    def send(self, epoch: int, message: Message, receivers: Iterable[str], nanoseconds: int = 0) -> None:
        listening = [name for name in receivers if name == "graph" or self._outboxes[name].get_subscription_count()]
        if listening:
            data = conversion.byte_array(codec.encode(Letter(epoch, message, nanoseconds)))
            for name in listening:
                self._outboxes[name].publish(data)


def _qos(receiver: str, depth: int) -> QoSProfile:
    """Letters wait for a graph node that starts late or again. To any other, old ones would be repeats."""
    durability = DurabilityPolicy.TRANSIENT_LOCAL if receiver == "graph" else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=depth, durability=durability)
