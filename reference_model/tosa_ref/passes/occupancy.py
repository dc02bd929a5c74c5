"""Which addresses are taken at which steps, without comparing every pair of buffers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

# Sorted bounds of address ranges that neither overlap nor touch: start, end, start, end...
Ranges = list[int]

# After passing over this many gaps, a buffer goes on top. That keeps the time from being quadratic.
_MAX_ROUNDS = 64


class Occupancy:
    """A segment tree over the steps: node 1 spans all, and node n has the halves 2n and 2n + 1.

    A lifetime is a few whole nodes. Each has the addresses taken throughout its span, and those
    taken at some time in it. Ranges merge, so a thousand buffers side by side are one range.
    """

    def __init__(self, lifetimes: Sequence[tuple[int, int]]) -> None:
        leaves = 1 << max((last for _, last in lifetimes), default=0).bit_length()
        self._ends = [(leaves + first, leaves + last) for first, last in lifetimes]
        self._nodes = [list(_whole_nodes(*ends)) for ends in self._ends]
        self._throughout: dict[int, Ranges] = {n: [] for nodes in self._nodes for n in nodes}
        self._sometime: dict[int, Ranges] = {node: [] for node in self._throughout}
        self._levels = {leaves.bit_length() - node.bit_length() for node in self._throughout}

    def place(self, index: int, size: int, ceiling: int = 0) -> int:
        """Take `size` bytes that are free throughout a lifetime, and return their offset.

        They are the lowest, unless those lie mid-way and there is room right under `ceiling`.
        """
        nodes = self._nodes[index]
        above = {end >> level for end in self._ends[index] for level in self._levels}
        above = {node for node in above if node in self._throughout}.difference(nodes)
        taken = [self._sometime[node] for node in nodes] + [self._throughout[n] for n in above]
        taken = [ranges for ranges in taken if ranges]
        offset, top = _lowest_gap(taken, size, 0), ceiling - size
        if 0 < offset < top and _lowest_gap(taken, size, top) == top:
            offset = top
        for node in nodes:
            _take(self._throughout[node], offset, offset + size)
        for node in (*nodes, *above):
            _take(self._sometime[node], offset, offset + size)
        return offset


def _whole_nodes(low: int, high: int) -> Iterator[int]:
    while low <= high:
        if low % 2:
            yield low
        if not high % 2:
            yield high
        low, high = (low + 1) // 2, (high - 1) // 2


def _lowest_gap(taken: list[Ranges], size: int, offset: int) -> int:
    for _ in range(_MAX_ROUNDS):
        start = offset
        for ranges in taken:
            at = bisect_right(ranges, offset)
            if at % 2 or (at < len(ranges) and ranges[at] < offset + size):
                offset = ranges[at | 1]
        if offset == start:
            return offset
    return max(ranges[-1] for ranges in taken)


def _take(ranges: Ranges, start: int, end: int) -> None:
    low, high = bisect_left(ranges, start), bisect_right(ranges, end)
    ranges[low:high] = [start] * (1 - low % 2) + [end] * (1 - high % 2)
