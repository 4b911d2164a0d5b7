"""A broadcast medium that loses, repeats, delays and reorders the packets of a team's peers."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from random import Random

from markerless_slam.core.messages import Blob, Packet
from markerless_slam.core.records import AnyFact, Record
from markerless_slam.team.protocol import Peer

Results = Sequence[Record | Blob | Packet]


class Radio:
    """Each hearer loses packets on its own. Each robot's second begins at an instant of its own.

    Assign `hears(sender, hearer)` to cut links, and `listener(robot, results)` to see what robots come to hold.
    """

    def __init__(
        self, peers: Iterable[Peer], seed: int = 0, loss: float = 0.0, repeats: float = 0.0, delay: float = 0.1
    ) -> None:
        self.now, self.loss, self._repeats, self._delay, self._rng = 0.0, loss, repeats, delay, Random(seed)
        self.peers: dict[str, Peer] = {}
        self.hears: Callable[[str, str], bool] = lambda *_: True
        self.listener: Callable[[str, Results], object] = lambda *_: None
        self.bytes_sent: Counter[str] = Counter()
        self._events: list[tuple[float, int, str, bytes | None]] = []
        self._order = itertools.count()
        for peer in peers:
            self.switch_on(peer)

    def switch_on(self, peer: Peer) -> None:
        """A peer takes the place of any with its robot's name."""
        if peer.run.robot not in self.peers:
            self._schedule(self._rng.random(), peer.run.robot, None)
        self.peers[peer.run.robot] = peer

    def publish(self, robot: str, fact: AnyFact) -> None:
        self.send(robot, self.peers[robot].publish(fact))

    def send(self, robot: str, results: Results) -> None:
        self.peers[robot].journal.commit()
        self.listener(robot, results)
        for packet in (each for each in results if isinstance(each, Packet)):
            self.bytes_sent[robot] += len(packet.data)
            for hearer in self.peers:
                if hearer != robot and self.hears(robot, hearer) and self._rng.random() >= self.loss:
                    for _ in range(1 + (self._rng.random() < self._repeats)):
                        self._schedule(self._delay * self._rng.uniform(0.5, 1.5), hearer, packet.data)

    def wait(self, seconds: float) -> None:
        end = self.now + seconds
        while self._events[0][0] <= end:
            self.now, _, robot, data = heapq.heappop(self._events)
            if data is None:
                self._schedule(1.0, robot, None)
            self.send(robot, self.peers[robot].tick() if data is None else self.peers[robot].receive(data))
        self.now = end

    @property
    def agrees(self) -> bool:
        """Tell whether all hold the same records."""
        first, *others = ({run: each.edges for run, each in peer.log.held.items()} for peer in self.peers.values())
        return all(first == other for other in others)

    def _schedule(self, delay: float, robot: str, data: bytes | None) -> None:
        heapq.heappush(self._events, (self.now + delay, next(self._order), robot, data))
