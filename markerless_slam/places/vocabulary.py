"""A vocabulary of 128-bit words that grows with the keyframes, and needs no training.

Signatures hold the words themselves, not their numbers, so any robot can look them up in its own vocabulary. Words are
found by locality-sensitive hashing. A bucket has a fixed size and the keys lengthen as words come, so a query does
nearly the same work in any size of map. A word that finds its buckets full is too common to tell places apart.
"""

import numpy as np
from numba import njit

from markerless_slam.core.geometry import Array
from markerless_slam.places.bits import as_integers, ones, prefetch

CODE_BYTES = 16
TABLES, SLOTS, MOST_WORDS_PER_BUCKET = 4, 6, 2.0
FIRST_KEY_BITS, LAST_KEY_BITS = 13, 28
MOST_CHECKS = 200  # the words that one word of a query is compared with
RIVAL_BITS = 1  # a word's vote is shared only with keyframes that match it about as well, or better
_FREE = -1


class Vocabulary:
    """Words match if at most `match_bits` differ. Keys are drawn from their first `steady_bits`."""

    def __init__(self, match_bits: int, steady_bits: int = 8 * CODE_BYTES) -> None:
        self._match_bits, self._count, self._keyframes = match_bits, 0, 0
        order = np.random.default_rng(0).permutation(steady_bits)
        self._key_bits = order[
            (np.arange(TABLES)[:, None] * steady_bits // TABLES + np.arange(LAST_KEY_BITS)) % steady_bits
        ]
        self._words, self._owners = np.zeros((0, 2), np.uint64), np.zeros(0, np.int32)
        self._grow(FIRST_KEY_BITS)

    @property
    def nbytes(self) -> int:
        return self._words.nbytes + self._owners.nbytes + self._buckets.nbytes

    def add(self, codes: Array) -> None:
        """Learn the next keyframe; keyframes are numbered from 0."""
        first, end = self._count, self._count + len(codes)
        while end > len(self._words):
            self._grow(self._bits + 1)
        self._words[first:end], self._owners[first:end] = as_integers(codes), self._keyframes
        _insert(self._buckets, self._key_bits[:, : self._bits].copy(), self._words, first, end)
        self._count, self._keyframes = end, self._keyframes + 1

    def votes(self, codes: Array) -> tuple[Array, Array]:
        """Return a keyframe and a weight for each word that it shares. Close words weigh more, and common ones less."""
        key_bits = self._key_bits[:, : self._bits].copy()
        return _vote(self._buckets, key_bits, self._words, self._owners, as_integers(codes), self._match_bits)

    def _grow(self, bits: int) -> None:
        self._bits, more = bits, int(MOST_WORDS_PER_BUCKET * 2**bits) - len(self._words)
        self._words, self._owners = np.pad(self._words, ((0, more), (0, 0))), np.pad(self._owners, (0, more))
        self._buckets = np.full((TABLES, 2**bits, SLOTS), _FREE, np.int32)
        _insert(self._buckets, self._key_bits[:, :bits].copy(), self._words, 0, self._count)


@njit(inline="always")
def _key(word: Array, bits: Array) -> int:
    key = 0
    for bit in bits:
        key = 2 * key + (np.int64(word[bit >> 6]) >> (63 - (bit & 63)) & 1)
    return key


@njit(cache=True)
def _insert(buckets: Array, key_bits: Array, words: Array, first: int, end: int) -> None:
    for index in range(first, end):
        for table in range(len(buckets)):
            bucket = buckets[table, _key(words[index], key_bits[table])]
            for slot in range(len(bucket)):
                if bucket[slot] == _FREE:
                    bucket[slot] = index
                    break


@njit(cache=True)
def _vote(
    buckets: Array, key_bits: Array, words: Array, owners: Array, queries: Array, match_bits: int
) -> tuple[Array, Array]:
    tables, bits = key_bits.shape
    keys, found = np.empty(tables, np.int64), np.empty(MOST_CHECKS + tables * buckets.shape[2], np.int32)
    distances, nearest = np.empty(len(found), np.int64), np.empty(len(found), np.int64)
    voted, weights, end = np.empty(len(queries) * len(found), np.int32), np.empty(len(queries) * len(found)), 0
    for index, query in enumerate(queries):
        # Short loops without branches let the processor wait for many cache misses at once.
        for table in range(tables):
            keys[table] = _key(query, key_bits[table])
            # A large map is not in the cache, so its memory is asked for before it is needed.
            ahead = _key(queries[(index + 1) % len(queries)], key_bits[table])
            for flip in range(bits + 1):
                prefetch(buckets, ((table << bits) + (ahead ^ (1 << flip >> 1))) * buckets.shape[2])
        count = 0
        for flip in range(bits + 1):  # the keys themselves, then each that is one bit away
            if count >= MOST_CHECKS:
                break
            for table in range(tables):
                key = keys[table] ^ (1 << flip >> 1)
                for slot in range(buckets.shape[2]):
                    found[count] = buckets[table, key, slot]
                    prefetch(words, 2 * np.int64(found[count]))
                    count += buckets[table, key, slot] != _FREE
        for at in range(count):
            distances[at] = ones(words[found[at], 0] ^ query[0]) + ones(words[found[at], 1] ^ query[1])
        keyframes = 0
        for at in range(count):
            if distances[at] <= match_bits:
                vote = 0
                while vote < keyframes and voted[end + vote] != owners[found[at]]:
                    vote += 1
                if vote == keyframes:
                    voted[end + vote], nearest[vote], keyframes = owners[found[at]], match_bits, keyframes + 1
                nearest[vote] = min(nearest[vote], distances[at])
        for vote in range(keyframes):
            rivals = 0
            for other in range(keyframes):
                rivals += nearest[other] <= nearest[vote] + RIVAL_BITS
            weights[end + vote] = (1.5 - nearest[vote] / match_bits) / np.sqrt(rivals)
        end += keyframes
    return voted[:end], weights[:end]
