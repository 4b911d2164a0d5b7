"""The team's records, as they cross the radio."""

import secrets
import time
from collections.abc import Iterator

from markerless_slam.core.messages import Packet
from markerless_slam.core.records import Record, Run
from markerless_slam.core.team_file import Team
from markerless_slam.ros.onlooker import onlooker
from markerless_slam.ros.radio import Radio
from markerless_slam.team.journal import Journal
from markerless_slam.team.protocol import Peer


def live_records(team: Team, seconds: float) -> Iterator[Record]:
    """Yield all that the robots hold, and then each new record."""
    peer = Peer(Run("inspect", secrets.token_hex(6)), team, Journal(None, team))
    with onlooker("inspect", for_radio=True) as node:
        radio, deadline, next_tick = Radio(node), time.monotonic() + seconds, 0.0
        while (now := time.monotonic()) < deadline:
            results = [result for packet in radio.take() for result in peer.receive(packet.data)]
            if now >= next_tick:
                next_tick = now + 1.0
                results += peer.tick()
            for result in results:
                if isinstance(result, Packet):
                    radio.send(result)
                elif isinstance(result, Record):
                    yield result
            time.sleep(0.02)
