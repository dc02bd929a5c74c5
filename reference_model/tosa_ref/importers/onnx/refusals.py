"""The nodes that cannot be converted, gathered so that one message names them all."""

from collections import Counter

from tosa_ref.errors import UnsupportedError, listing, printable

_MOST_REASONS = 3  # for one operator


class UnknownInputError(Exception):
    """A node needs the result of one that was refused, and nothing is known of that result."""


class Refusals:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], dict[str, None]] = {}  # by operator and reason

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, op: str, reason: str, node: str) -> None:
        self._nodes.setdefault((printable(op), printable(reason)), {})[node] = None

    def error(self) -> UnsupportedError:
        """The message has every operator, and a note has each reason."""
        operators = dict.fromkeys(op for op, _ in self._nodes)
        error = UnsupportedError(f"cannot convert {', '.join(operators)} to TOSA")
        shown: Counter[str] = Counter()
        for (op, reason), nodes in self._nodes.items():
            shown[op] += 1
            if shown[op] <= _MOST_REASONS:
                error.add_note(f"  {op:.100} {reason:.300}: {listing(nodes, 3):.400}")
        return error
