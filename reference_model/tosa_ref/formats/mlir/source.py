"""MLIR's text, without a second copy of the hex strings that are most of a large file."""

import binascii
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tosa_ref.formats.files import as_utf8, bom_length

_OPENING = b'"0x'
# Digits that stay in the text. No number has so many and no message shows so many, so the cut
# changes nothing even where the quote does not open a string.
_KEPT = 64


class Cut(NamedTuple):
    """The digits that were taken from the end of a hex string."""

    at: int  # the offset of its closing quote in the text
    digits: memoryview  # where the file has them
    value: bytes  # of the whole string


class Source:
    """Offsets are into `text`. What is given for them is as if nothing had been cut from it."""

    def __init__(self, text: str, cuts: Sequence[Cut] = ()) -> None:
        self.text = text
        self._cuts, self._places = cuts, [cut.at for cut in cuts]
        self._cut_before = [0, *accumulate(len(cut.digits) for cut in cuts)]

    @classmethod
    def of_file(cls, data: bytes) -> "Source":
        data = as_utf8(data)
        view, parts, cuts = memoryview(data), list[str](), list[Cut]()
        done, length = bom_length(data), 0  # in the file's bytes, and in the text's characters
        for start, end, value in _long_hex_strings(data):
            parts.append(str(view[done : start + _KEPT], "utf-8"))
            done, length = end, length + len(parts[-1])
            cuts.append(Cut(length, view[start + _KEPT : end], value))
        return cls("".join([*parts, str(view[done:], "utf-8")]), cuts)

    @property
    def whole_length(self) -> int:
        return self._whole_offset(len(self.text))

    def between(self, start: int, stop: int) -> str:
        parts: list[str] = []
        for cut in self._cuts_between(start, stop):
            parts += self.text[start : cut.at], str(cut.digits, "ascii")
            start = cut.at
        return "".join([*parts, self.text[start:stop]])

    def hex_value(self, string: slice) -> bytes | None:
        """The bytes that the content of a string spells, if it is 0x and pairs of hex digits."""
        if not self.text.startswith("0x", string.start, string.stop):
            return None
        value = _unhexlified(self.text[string.start + 2 : string.stop])
        cuts = self._cuts_between(string.start, string.stop)
        return cuts[0].value if value and cuts else value

    def position(self, at: int) -> str:
        line = bisect_right(self._line_starts, at)
        column = self._whole_offset(at) - self._whole_offset(self._line_starts[line - 1]) + 1
        return f"line {line}, column {column}"

    def _cuts_between(self, start: int, stop: int) -> Sequence[Cut]:
        return self._cuts[bisect_right(self._places, start) : bisect_right(self._places, stop)]

    def _whole_offset(self, at: int) -> int:
        return at + self._cut_before[bisect_right(self._places, at)]

    @cached_property
    def _line_starts(self) -> list[int]:
        starts = [0]
        while start := self.text.find("\n", starts[-1]) + 1:
            starts.append(start)
        return starts


def _long_hex_strings(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Where the digits of each start and end, and their value."""
    end = 0
    while (opening := data.find(_OPENING, end)) >= 0:
        start = opening + len(_OPENING)
        if (end := data.find(b'"', start)) < 0:
            return
        if end - start > _KEPT and (value := _unhexlified(memoryview(data)[start:end])):
            yield start, end, value


def _unhexlified(digits: str | memoryview) -> bytes | None:
    try:
        return binascii.unhexlify(digits)
    except ValueError:
        return None
