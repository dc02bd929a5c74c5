"""Choosing a layout for each flexible operator, by local search.

A move gives one layout to a group of connected operators, or to one of them. It is kept only if it
adds neither transposes nor bytes transposed. Sweeps and candidates are few, so the time is linear.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from tosa_ref.passes.layout.model import (
    Cost,
    Data,
    Flexible,
    Model,
    Perms,
    View,
    identity,
    perms_towards,
)

_CANDIDATES = 4

Group = list[Flexible]


def choose_layouts(model: Model) -> None:
    for region in _connected(list(model.flexible.values()), by_view=False):
        if any(before := _cost(region)):
            _search(region)
            if _cost(region) == before:
                for member in region:
                    member.move(identity(member.perms))


def _search(region: Group) -> None:
    groups = _connected(region, by_view=True)
    singles = [[member] for member in region]
    # Ties are taken, so that a transpose can travel until it meets one that cancels it.
    for units in groups, singles:
        for unit in units:
            _try(unit, _candidates(unit, upstream=True))
        for unit in reversed(units):
            _try(unit, _candidates(unit, upstream=False))
    for unit in (*groups, *singles):  # undo what travelled for nothing
        _try(unit, [identity(unit[0].perms)])


def _try(group: Group, candidates: Iterable[Perms]) -> None:
    for perms in candidates:
        present = [member.perms for member in group]
        if present.count(perms) == len(group):
            continue
        before = _cost(group)
        for member in group:
            member.move(perms)
        if not _is_no_worse(_cost(group), before):
            for member, old in zip(group, present, strict=True):
                member.move(old)


def _is_no_worse(after: Cost, before: Cost) -> bool:
    if after.impossible != before.impossible:  # which only a boundary that was asked for can cause
        return after.impossible < before.impossible
    return after <= before and after.transposes <= before.transposes


def _candidates(group: Group, upstream: bool) -> list[Perms]:
    """The perms that would most often match what lies on one side of the group."""
    votes: Counter[Perms] = Counter()
    for member in group:
        for data, layout in member.operands if upstream else _views(member):
            if not data.has_one_layout and data.constant is None:
                others = data.layouts if len(data.layouts) > 1 else data.orders
                known = upstream and data.produced is not None
                goals = [data.produced or ()] if known else islice(others, _CANDIDATES)
                votes.update({perms_towards(layout, goal) for goal in goals} - {member.perms})
    return [perms for perms, _ in votes.most_common(_CANDIDATES)]


def _cost(group: Group) -> Cost:
    touched = {view.data for member in group for view in (*member.operands, member.result)}
    return Cost(*map(sum, zip(*map(Data.cost, touched), strict=True)))


def _views(member: Flexible) -> list[View]:
    """The tensors whose axes are those that the operator's perms count."""
    return member.operands if member.drops_axis else [*member.operands, member.result]


def _connected(members: Group, by_view: bool) -> list[Group]:
    """Sets of operators that share data or, `by_view`, that also see it alike. All in order."""

    def links(member: Flexible) -> Iterator[View | Data]:
        if by_view:
            return (view for view in _views(member) if view.data.constant is None)
        views = *member.operands, member.result
        return (view.data for view in views if not view.data.is_small_constant)

    users: dict[View | Data, Group] = defaultdict(list)
    for member in members:
        for link in links(member):
            users[link].append(member)
    group_of: dict[Flexible, Group] = {}
    groups: list[Group] = []
    for first in members:
        if first not in group_of:
            groups.append([])
            waiting = [first]
            while waiting:
                if (member := waiting.pop()) not in group_of:
                    group_of[member] = groups[-1]
                    waiting += [other for link in links(member) for other in users.pop(link, ())]
        group_of[first].append(first)
    return groups
