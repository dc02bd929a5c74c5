"""The reference's tensors that a tensor of the changed graph may stand for, likeliest first."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tosa_ref.comparison.network import Network
from tosa_ref.comparison.weights import Region


class _Rank(NamedTuple):
    """The least is the likeliest."""

    is_passed: bool  # it lies inside a layer whose end is taken
    is_taken: bool
    turn: int
    name: str


class Candidates:
    """A region may have thousands, so they are kept in order, and not sorted for each match."""

    def __init__(self, network: Network, regions: Mapping[str, Region]) -> None:
        """`regions` has that of each candidate, in running order."""
        self._network, self.regions = network, regions
        self.taken: set[str] = set()
        self._ranks = {name: _Rank(False, False, turn, name) for turn, name in enumerate(regions)}
        self._queues: dict[tuple[Region, bool], list[_Rank]] = defaultdict(list)
        for name, rank in self._ranks.items():
            self._queue_of(name).append(rank)

    def take(self, name: str) -> None:
        """Put a tensor that has been matched, and the rest of its layer, behind the others."""
        self.taken.add(name)
        if name in self._ranks:
            self._move(self._ranks[name]._replace(is_taken=True))
            network = self._network
            for node in filter(network.finishes, network.preceding(name, network.finishes)):
                if rank := self._ranks.get(network.sources[node][0]):
                    self._move(rank._replace(is_passed=True))

    def in_region(self, region: Region, outputs_first: bool) -> Iterator[str]:
        for are_outputs in outputs_first, not outputs_first:
            yield from (rank.name for rank in self._queues[region, are_outputs])

    def outputs_in(self, region: Region) -> Iterator[str]:
        return (rank.name for rank in self._queues[region, True])

    def among(self, names: Iterable[str], region: Region, outputs_first: bool) -> list[str]:
        """Those of `names` that `in_region` gives, in its order."""
        returned = self._network.returned
        found = (name for name in names if self.regions.get(name) == region)
        return sorted(found, key=lambda n: ((n in returned) != outputs_first, self._ranks[n]))

    def _queue_of(self, name: str) -> list[_Rank]:
        return self._queues[self.regions[name], name in self._network.returned]

    def _move(self, rank: _Rank) -> None:
        queue = self._queue_of(rank.name)
        del queue[bisect_left(queue, self._ranks[rank.name])]
        insort(queue, rank)
        self._ranks[rank.name] = rank
