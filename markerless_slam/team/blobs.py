"""The blobs that a robot is waiting for, and whom it asks."""

from itertools import islice

from markerless_slam.team.wire import BlobsWanted

BLOBS_PER_REQUEST, MOST_WANTED = 8, 1024
TRIES_OF_MAKER = 3


class WantedBlobs:
    """A blob's maker is asked first, since all who hold a copy would answer at once."""

    def __init__(self) -> None:
        self._tries: dict[bytes, int] = {}
        self.copies: set[bytes] = set()  # those that came from teammates

    def want(self, digest: bytes) -> BlobsWanted:
        """When the queue is full, its head gives way."""
        self._tries.setdefault(digest, 0)
        if len(self._tries) > MOST_WANTED:
            del self._tries[next(iter(self._tries))]
        return BlobsWanted([(digest, False)])

    def again(self) -> BlobsWanted | None:
        """Those asked for go to the back of the queue, so that an absent robot's blobs do not starve the others."""
        digests = list(islice(self._tries, BLOBS_PER_REQUEST))
        self._tries.update({digest: self._tries.pop(digest) + 1 for digest in digests})
        # At the first tick, the answer may still be on its way.
        due = [(digest, self._tries[digest] > TRIES_OF_MAKER) for digest in digests if self._tries[digest] > 1]
        return BlobsWanted(due) if due else None

    def arrived(self, digest: bytes) -> bool:
        """Tell whether the blob was wanted."""
        if is_wanted := self._tries.pop(digest, None) is not None:
            self.copies.add(digest)
        return is_wanted
