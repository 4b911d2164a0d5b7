"""What goes over the radio: a byte for the version, four for the team's name, then one message in MessagePack."""

import zlib
from typing import Annotated

from msgspec import Meta, Raw, Struct

from markerless_slam.core import codec
from markerless_slam.core.messages import Packet
from markerless_slam.core.records import Run
from markerless_slam.team.spans import Spans

VERSION = 2
PACKET_BYTES = 1 << 26
Count = Annotated[int, Meta(ge=0, lt=1 << 48)]
RunSpans = list[tuple[Run, list[Count]]]  # the edges of each run's `Spans`


class Records(Struct, frozen=True, array_like=True, tag=0):
    """Sequence numbers and facts. Each fact is decoded alone, so that a bad one spoils no others.

    An answer has its request's `ticket`. Without one, the records are new and come from their owner.
    """

    runs: list[tuple[Run, list[tuple[Count, Raw]]]]
    ticket: int | None = None


class _AboutSpans(Struct, frozen=True, array_like=True):
    holder: Run
    spans: RunSpans

    def __post_init__(self) -> None:
        for _, edges in self.spans:
            Spans.check(edges)


class Holdings(_AboutSpans, frozen=True, tag=1):
    """What the sender holds of some runs."""


class RecordsWanted(_AboutSpans, frozen=True, tag=2):
    """A record that has been sent `copies` times this second is not sent again."""

    ticket: int
    copies: Count


class BlobsWanted(Struct, frozen=True, array_like=True, tag=3):
    """Each digest says whether a robot that holds only a copy is to answer too."""

    digests: list[tuple[bytes, bool]]


class BlobData(Struct, frozen=True, array_like=True, tag=4):
    data: bytes


class Strangers(Struct, frozen=True, array_like=True, tag=5):
    """Asks `holder` who these robots are, whose records it holds."""

    holder: Run
    robots: list[str]


Wire = Records | Holdings | RecordsWanted | BlobsWanted | BlobData | Strangers


class Channel:
    """Packs and unpacks one team's messages."""

    def __init__(self, team_name: str) -> None:
        self._header = bytes([VERSION]) + zlib.crc32(team_name.encode()).to_bytes(4, "big")

    def pack(self, message: Wire) -> Packet:
        return Packet(self._header + codec.encode(message))

    def unpack(self, data: bytes) -> Wire:
        """Raise ValueError, whose text names the kind of packet, for one that cannot be used."""
        if data[:1] != self._header[:1] or len(data) > PACKET_BYTES:
            raise ValueError("packets that are too large, or from another version of markerless-slam")
        if not data.startswith(self._header):
            raise ValueError("packets of a team with another name")
        try:
            return codec.decode(data[len(self._header) :], Wire)  # type: ignore[no-any-return]
        except ValueError:
            raise ValueError("packets that cannot be read") from None
