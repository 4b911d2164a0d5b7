"""The blobs that a robot is waiting for, and whom it asks."""

from itertools import islice

from markerless_slam.core.records import Place, Record, Submap
from markerless_slam.team.wire import BlobsWanted

BLOBS_PER_REQUEST, MOST_WANTED = 8, 1024
TRIES_OF_OWNER = 3


class WantedBlobs:
    """A blob's owner is asked first, since all who hold a copy would answer at once."""

    def __init__(self) -> None:
        self._tries: dict[bytes, int] = {}
        self._owners: dict[bytes, str] = {}

    def note(self, record: Record) -> None:
        if isinstance(fact := record.fact, Place | Submap):
            self._owners[fact.features if isinstance(fact, Place) else fact.cloud] = record.run.robot

    def want(self, digest: bytes) -> BlobsWanted:
        """When the queue is full, its head gives way."""
        tries = self._tries.setdefault(digest, 0)
        if len(self._tries) > MOST_WANTED:
            del self._tries[next(iter(self._tries))]
        return BlobsWanted([self._addressed(digest, tries)])

    def again(self) -> BlobsWanted | None:
        """Those asked for go to the back of the queue, so that an absent robot's blobs do not starve the others."""
        digests = list(islice(self._tries, BLOBS_PER_REQUEST))
        self._tries.update({digest: self._tries.pop(digest) + 1 for digest in digests})
        return BlobsWanted([self._addressed(digest, self._tries[digest]) for digest in digests]) if digests else None

    def arrived(self, digest: bytes) -> bool:
        """Tell whether the blob was wanted."""
        return self._tries.pop(digest, None) is not None

    def _addressed(self, digest: bytes, tries: int) -> tuple[bytes, str | None]:
        return digest, self._owners.get(digest) if tries < TRIES_OF_OWNER else None
