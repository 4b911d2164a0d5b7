"""What all robots learn of a keyframe, and the index that finds keyframes by it.

A signature has a row for each word: its 16 bytes, then its kind. Rows without a kind, in older journals, are upright.
One row is no word, but the digest of the keyframe's excerpt.
"""

import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.places.vocabulary import CODE_BYTES, Vocabulary

UPRIGHT, GROUND, EXCERPT = 0, 1, 2
SIGNATURE_WORDS, GROUND_THINNING = 56, 1.5
INDEXED_WORDS = 256  # of a keyframe whose whole features are at hand
UPRIGHT_MATCH_BITS, GROUND_MATCH_BITS, GROUND_STEADY_BITS = 20, 30, 56
LEAST_VOTES = 2.0
GROUND_WEIGHT = 3.0  # marks hardly ever match by chance


def chosen_bits(upright: Array, size: int) -> Array:
    """Return `size` bytes of each descriptor, drawn evenly from its 486 bits."""
    chosen = np.linspace(0, 485, 8 * size).round().astype(int)
    return np.packbits(np.unpackbits(upright, axis=1, bitorder="little")[:, chosen], axis=1)


def words_of(upright: Array, ground: Array) -> Array:
    """Turn descriptors, the best of each kind first, into words with the best of both kinds first."""
    upright = chosen_bits(upright, CODE_BYTES)
    kinds = np.repeat(np.array([UPRIGHT, GROUND], np.uint8), [len(upright), len(ground)])
    ranks = np.concatenate([np.arange(len(upright)), GROUND_THINNING * np.arange(len(ground))])
    return np.column_stack([np.vstack([upright, ground]), kinds])[np.argsort(ranks, kind="stable")]


def signature_of(words: Array, excerpt: bytes) -> Array:
    return np.vstack([words[:SIGNATURE_WORDS], np.array([*excerpt, EXCERPT], np.uint8)])


def excerpt_in(signature: Array) -> bytes | None:
    """Older journals' signatures name no excerpt."""
    return next((row.tobytes() for row in _of_kind(signature, EXCERPT)), None)


class Index:
    def __init__(self) -> None:
        self._upright, self._ground = Vocabulary(UPRIGHT_MATCH_BITS), Vocabulary(GROUND_MATCH_BITS, GROUND_STEADY_BITS)

    @property
    def nbytes(self) -> int:
        return self._upright.nbytes + self._ground.nbytes

    def add(self, signature: Array) -> None:
        """Learn the next keyframe; keyframes are numbered from 0."""
        self._upright.add(_of_kind(signature, UPRIGHT))
        self._ground.add(_of_kind(signature, GROUND))

    def promising(self, words: Array) -> list[int]:
        """Return the keyframes that share enough words, the best first."""
        return [keyframe for keyframe, votes in self.ranked(words) if votes >= LEAST_VOTES]

    def ranked(self, words: Array) -> list[tuple[int, float]]:
        """Return the keyframes that share any words, and their votes, the best first."""
        upright, ground = self._upright.votes(_of_kind(words, UPRIGHT)), self._ground.votes(_of_kind(words, GROUND))
        keyframes, which = np.unique(np.concatenate([upright[0], ground[0]]), return_inverse=True)
        scores = np.bincount(which, np.concatenate([upright[1], GROUND_WEIGHT * ground[1]]))
        order = np.argsort(-scores, kind="stable")
        return list(zip(keyframes[order].tolist(), scores[order].tolist(), strict=True))


def _of_kind(words: Array, kind: int) -> Array:
    """Pass over what a later version may have written."""
    if words.dtype == np.uint8 and words.shape[1:] == (CODE_BYTES + 1,):
        return words[words[:, -1] == kind, :-1]
    if words.dtype == np.uint8 and words.shape[1:] == (CODE_BYTES,) and kind == UPRIGHT:
        return words
    return np.zeros((0, CODE_BYTES), np.uint8)
