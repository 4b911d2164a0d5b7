"""A vocabulary of binary words that grows with a robot's own keyframes, and needs no training.

Signatures hold shortened descriptors, not word numbers, so any robot can look them up in its own vocabulary.
"""

import math
from collections import Counter, defaultdict, deque

import numpy as np

from markerless_slam.core.geometry import Array

CODE_BITS = 128
SIGNATURE_CODES = 150
SAME_WORD_BITS, MATCH_BITS = 6, 18
TABLES, KEY_BITS, BUCKET = 12, 16, 24

_CHOSEN_BITS = np.linspace(0, 485, CODE_BITS).round().astype(int)
_MASKS = [
    sum(1 << int(bit) for bit in bits)
    for bits in np.random.default_rng(0).permuted(np.tile(np.arange(CODE_BITS), (TABLES, 1)), axis=1)[:, :KEY_BITS]
]


def shorten(descriptors: Array) -> Array:
    return np.packbits(np.unpackbits(descriptors, axis=1, bitorder="little")[:, _CHOSEN_BITS], axis=1)


class Vocabulary:
    def __init__(self) -> None:
        self._keyframes_of: dict[int, set[int]] = {}
        # Locality-sensitive hashing. Bounded buckets bound the time of a query.
        self._tables: list[dict[int, deque[int]]] = [defaultdict(lambda: deque(maxlen=BUCKET)) for _ in _MASKS]
        self._keyframes = 0

    def __len__(self) -> int:
        return len(self._keyframes_of)

    def add(self, codes: Array) -> None:
        """Learn the next keyframe; keyframes are numbered from 0."""
        for code in _integers(codes):
            word = min(self._words_near(code, SAME_WORD_BITS), default=code)
            if word not in self._keyframes_of:
                self._keyframes_of[word] = set()
                for mask, table in zip(_MASKS, self._tables, strict=True):
                    table[word & mask].append(word)
            self._keyframes_of[word].add(self._keyframes)
        self._keyframes += 1

    def votes(self, signature: Array) -> Counter[int]:
        """Score keyframes by the codes that they share with the signature; one found in many keyframes counts less."""
        votes: Counter[int] = Counter()
        for code in _integers(signature):
            keyframes = set().union(*(self._keyframes_of[word] for word in self._words_near(code, MATCH_BITS)))
            for keyframe in sorted(keyframes):
                votes[keyframe] += 1 / math.sqrt(len(keyframes))  # type: ignore[assignment]
        return votes

    def _words_near(self, code: int, bits: int) -> set[int]:
        buckets = (table.get(code & mask, ()) for mask, table in zip(_MASKS, self._tables, strict=True))
        return {word for bucket in buckets for word in bucket if (word ^ code).bit_count() <= bits}


def _integers(codes: Array) -> list[int]:
    return [int.from_bytes(code.tobytes(), "big") for code in codes]
