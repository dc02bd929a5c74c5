"""A cursor in MLIR's text. It always rests on a token, past spaces and comments."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tosa_ref.errors import FileError, LimitError, TosaError
from tosa_ref.formats.mlir.source import Source

T = TypeVar("T")

MAX_NESTING = 100  # of regions, calls, attributes and types. Python's stack has room for this

WORD = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
_SPACE = re.compile(r"\s*(?://.*\s*)*")
_ESCAPE = re.compile(rb'\\(?:([0-9A-Fa-f]{2})|([nt"\\]))?')
_ESCAPED_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*"')
_STRUCTURE = re.compile(r'->|[<>]=|//|["\n(\[{<>}\])]')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Scanner:
    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.at = 0
        self._depth = 0
        self.move_to(0)

    def move_to(self, offset: int) -> None:
        space = _SPACE.match(self.text, offset)
        assert space
        self.at = space.end()

    def at_end(self) -> bool:
        return self.at == len(self.text)

    def sees(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.at)

    def accept(self, token: str) -> bool:
        if found := self.text.startswith(token, self.at):
            self.move_to(self.at + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.expected(repr(token))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.move_to(found.end())
        return found

    def take(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise self.expected(what)

    def keyword(self, word: str) -> bool:
        found = WORD.match(self.text, self.at)
        return bool(found and found[0] == word and self.accept(word))

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One item or more, with commas between."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opener: str, item: Callable[[], T]) -> list[T]:
        """Any number of items, in brackets."""
        self.expect(opener)
        items = [] if self.sees(_CLOSERS[opener]) else self.separated(item)
        self.expect(_CLOSERS[opener])
        return items

    def string(self) -> str:
        """A quoted string. Bytes that are not UTF-8 come as surrogate escapes."""
        start, span = self.at, self.string_span()
        content = self.source.between(span.start, span.stop)
        if "\\" not in content:
            return content

        def unescaped(escape: re.Match[bytes]) -> bytes:
            if not escape.lastindex:
                raise self.error("this string has an unknown escape", start)
            if escape[1]:
                return bytes([int(escape[1], 16)])
            return {b"n": b"\n", b"t": b"\t"}.get(escape[2], escape[2])

        data = content.encode(errors="surrogatepass")
        return _ESCAPE.sub(unescaped, data).decode(errors="surrogateescape")

    def string_span(self) -> slice:
        """Pass a string, and say where its content lies. That spares a copy of a large one."""
        start, end = self.at, self._string_end(self.at)
        self.move_to(end)
        return slice(start + 1, end - 1)

    def _string_end(self, start: int) -> int:
        if not self.text.startswith('"', start):
            raise self.expected("a string")
        # Most of a large file is in strings, which `find` crosses far faster than a pattern does.
        end = self.text.find('"', start + 1) + 1
        if end and self.text[end - 2] == "\\":
            found = _ESCAPED_STRING.match(self.text, start)
            end = found.end() if found else 0
        if not end or self.text.find("\n", start, end) >= 0:
            raise self.error("this string has no end. Is the file cut short?", start)
        return end

    def skip_brackets(self) -> str:
        """Pass the bracket that opens here and all that it holds, and return that text."""
        return self._skip(to_end_of_line=False)

    def skip_line(self) -> str:
        """Pass the rest of the line, with any brackets that open in it, and return that text."""
        return self._skip(to_end_of_line=True)

    def _skip(self, to_end_of_line: bool) -> str:
        start = at = self.at
        awaited: list[str] = []
        while found := _STRUCTURE.search(self.text, at):
            mark, at = found[0], found.end()
            if mark == '"':
                at = self._string_end(found.start())
            elif mark == "//":
                at = self.text.find("\n", at) % (len(self.text) + 1)  # or else the text's end
            elif mark in _CLOSERS:
                awaited.append(_CLOSERS[mark])
            elif awaited and mark == awaited[-1]:
                awaited.pop()
                if not awaited and not to_end_of_line:
                    break
            elif not awaited and mark in "\n}":
                at = found.start()
                break
        if awaited:
            raise self.error(f"no {awaited[0]!r} closes this. Is the file cut short?", start)
        at = at if found else len(self.text)
        self.move_to(at)
        return self.source.between(start, at)

    @contextmanager
    def nested(self, at: int | None = None) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"this is nested over {MAX_NESTING} deep", at, LimitError)
        yield
        self._depth -= 1

    def expected(self, what: str) -> TosaError:
        ahead = self.text[self.at : self.at + 24].splitlines()
        return self.error(f"expected {what}, but found {repr(ahead[0]) if ahead else 'the end'}")

    def error(
        self, message: str, at: int | None = None, kind: type[TosaError] = FileError
    ) -> TosaError:
        return kind(f"{self.source.position(self.at if at is None else at)}: {message}")
