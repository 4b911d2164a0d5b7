"""Sets of sequence numbers, which are mostly long unbroken stretches."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise


class Spans:
    """`edges` rise strictly: the first number of a span, the first one after it, and so on."""

    def __init__(self, edges: Iterable[int] = ()) -> None:
        self.edges = list(edges)

    @staticmethod
    def check(edges: list[int]) -> None:
        if len(edges) % 2 or any(first >= second for first, second in pairwise(edges)):
            raise ValueError("spans are out of order")

    def __contains__(self, number: int) -> bool:
        return bisect_right(self.edges, number) % 2 == 1

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.edges[::2], self.edges[1::2], strict=True)

    def __sub__(self, other: "Spans") -> "Spans":
        rest = Spans(self.edges)
        for first, end in other:
            rest._set(first, end, inside=False)
        return rest

    @property
    def end(self) -> int:
        return self.edges[-1] if self.edges else 0

    @property
    def size(self) -> int:
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    def add(self, first: int, end: int) -> None:
        self._set(first, end, inside=True)

    def highest(self, count: int) -> "Spans":
        edges: list[int] = []
        for first, end in reversed(list(self)):
            if count <= 0:
                break
            edges[:0] = max(first, end - count), end
            count -= end - first
        return Spans(edges)

    def descending(self) -> Iterator[int]:
        for first, end in reversed(list(self)):
            yield from range(end - 1, first - 1, -1)

    def _set(self, first: int, end: int, inside: bool) -> None:
        low, high = bisect_left(self.edges, first), bisect_right(self.edges, end)
        self.edges[low:high] = [first] * (low % 2 != inside) + [end] * (high % 2 != inside)
