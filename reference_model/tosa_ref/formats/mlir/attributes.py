"""The syntax of MLIR's types and attributes."""

import re
from typing import Any

from tosa_ref.formats.decode import MAX_STORED_RANK
from tosa_ref.formats.mlir.scanner import WORD, Scanner
from tosa_ref.formats.mlir.source import Source
from tosa_ref.formats.mlir.syntax import (
    Attributes,
    Dense,
    FunctionType,
    Literals,
    Number,
    Opaque,
    Resource,
    Type,
)
from tosa_ref.graph import UNKNOWN_SIZE

_DIGITS = r"-?(?:0x[0-9A-Fa-f]{1,32}|\d{1,400}(?:\.\d*+(?:[eE][-+]?\d++)?)?)(?![\w.])"
_NUMBER = re.compile(_DIGITS, re.ASCII)
# In a constant. Elements of some types name the type each time, and those of mxint8 are strings.
_ELEMENT = rf'({_DIGITS}|true\b|false\b|"0x[0-9A-Fa-f]{{1,2}}")(?:\s*:\s*\w+)?'
_ONE_ELEMENT = re.compile(_ELEMENT, re.ASCII)
_ELEMENTS = re.compile(rf"{_ELEMENT}(?:\s*,\s*{_ELEMENT}){{0,1000}}", re.ASCII)
_SIZE = re.compile(r"(\d{1,18}|[?*])\s*x", re.ASCII)
_LENGTH = re.compile(r"\d{1,9}\b", re.ASCII)
_TYPE_NAME = re.compile(r"![\w$.-]+|[A-Za-z]\w*", re.ASCII)
_BUILTIN_TYPE = re.compile(r"([su]?i\d|[bt]?f\d|mxi\d|(index|tensor|memref|vector|complex)\b)")
_HASH_NAME = re.compile(r"#[\w$.-]+", re.ASCII)
_ENUMERATOR = re.compile(r"<\s*(?:\w+\s+)?(\w+)\s*>", re.ASCII)
_STORAGE = re.compile(r"<\s*(u?)i?(\d+)", re.ASCII)


class AttributeParser(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.aliases: dict[str, Any] = {}

    def type(self) -> Type:
        at, name = self.at, self.take(_TYPE_NAME, "a type")[0]
        if name == "tensor":
            return self._tensor_type()
        if name == "!tosa.shape":
            self.expect("<")
            length = int(self.take(_LENGTH, "a length")[0])
            self.expect(">")
            return Type(name, (length,))
        if name == "!tosa.block_scaled":
            return self._block_scaled_type()
        if name.startswith("!") and "." not in name:
            aliased: Type = self._alias(name, at)
            return aliased
        parameters = self.skip_brackets() if self.sees("<") else ""
        if name.startswith("!quant.") and (storage := _STORAGE.match(parameters)):
            return Type(f"{storage[1]}i{storage[2]}")  # TOSA computes on the stored integers
        return Type(name + parameters)

    def _tensor_type(self) -> Type:
        self.expect("<")
        sizes = []
        while size := self.match(_SIZE):
            sizes.append(size[1])
        if len(sizes) > MAX_STORED_RANK:
            raise self.error(
                f"a tensor has {len(sizes)} dimensions; the limit is {MAX_STORED_RANK}"
            )
        if "*" in sizes and len(sizes) > 1:
            raise self.error("a tensor of unknown rank cannot have sizes")
        element = self._element_type("tensor")
        if self.accept(","):
            self.attribute()  # an encoding, which does not change the values
        self.expect(">")
        if sizes == ["*"]:
            return Type("tensor", None, element)
        return Type("tensor", tuple(UNKNOWN_SIZE if s == "?" else int(s) for s in sizes), element)

    def _block_scaled_type(self) -> Type:
        self.expect("<")
        block = self.take(WORD, "the shape of a block")[0]
        self.expect(":")
        scale = self.take(WORD, "the type of the scales")[0]
        self.expect(":")
        element = self._element_type("tensor", "!tosa.block_scaled")
        scales = None
        if self.accept(","):
            self.expect("{")
            scales = Literals(tuple(self._elements()), None)
            self.expect("}")
        self.expect(">")
        return Type(f"!tosa.block_scaled<{block}:{scale}>", None, element, scales)

    def _element_type(self, *forbidden: str) -> Type:
        at = self.at
        with self.nested():
            element = self.type()
        if element.name.startswith(forbidden):  # aliases could otherwise nest types without limit
            raise self.error("this cannot be the type of an element", at)
        return element

    def types(self) -> list[Type]:
        """One type, or any number in parentheses."""
        return self.enclosed("(", self.type) if self.sees("(") else [self.type()]

    def function_type(self) -> FunctionType:
        inputs = self.enclosed("(", self.type)
        self.expect("->")
        return FunctionType(inputs, self.types())

    def dictionary(self) -> Attributes:
        """The dictionary that is here, if there is one."""
        entries: Attributes = {}

        def entry() -> None:
            at, name = self.at, self.name("an attribute's name")
            self.add(entries, {name: self.attribute() if self.accept("=") else True}, at)

        if self.sees("{"):
            self.enclosed("{", entry)
        return entries

    def add(self, attributes: Attributes, more: Attributes, at: int) -> None:
        for name, value in more.items():
            if name in attributes:
                raise self.error(f"the attribute {name!r} is given twice", at)
            attributes[name] = value

    def name(self, what: str) -> str:
        return self.string() if self.sees('"') else self.take(WORD, what)[0]

    def symbol(self) -> str:
        self.expect("@")
        name = self.name("a name")
        while self.accept("::@"):
            name += "::" + self.name("a name")
        return name

    def attribute(self) -> Any:
        with self.nested():
            if self.sees('"'):
                return self.string()
            if self.sees("@"):
                return self.symbol()
            if self.sees("["):
                return self.enclosed("[", self.attribute)
            if self.sees("{"):
                return self.dictionary()
            if self.sees("("):
                return self.function_type()
            if self.sees("#"):
                return self._dialect_attribute()
            if self.sees("!") or _BUILTIN_TYPE.match(self.text, self.at):
                return self.type()
            if number := self.match(_NUMBER):
                return Number(number[0], self.type() if self.accept(":") else None)
            return self._keyword_attribute()

    def _dialect_attribute(self) -> Any:
        at, name = self.at, self.take(_HASH_NAME, "a name")[0]
        if name.startswith("#tosa") and (enumerator := self.match(_ENUMERATOR)):
            if self.accept(":"):
                self.type()
            return enumerator[1]
        return self._opaque(at) if self.sees("<") or "." in name else self._alias(name, at)

    def _keyword_attribute(self) -> Any:
        at, word = self.at, self.take(WORD, "an attribute")[0]
        if word in ("true", "false"):
            return word == "true"
        if word == "array":
            return self._array()
        if word in ("dense", "dense_resource"):
            return self._dense(at, is_resource=word != "dense")
        return self._opaque(at) if self.sees(("<", "(", "[")) else word

    def _opaque(self, start: int) -> Opaque:
        while self.sees(("<", "(", "[")):
            self.skip_brackets()
        if self.accept(":"):
            self.type()
        return Opaque(self.source.between(start, self.at))

    def _alias(self, name: str, at: int) -> Any:
        if name not in self.aliases:
            raise self.error(f"{name} is not defined", at)
        return self.aliases[name]

    def _array(self) -> list[Number]:
        self.expect("<")
        element = self.type()
        words = self._elements() if self.accept(":") else []
        self.expect(">")
        return [Number(word, element) for word in words]

    def _dense(self, at: int, is_resource: bool) -> Dense:
        """`dense<DATA> : TYPE`, or for some types of 1.1 `dense<TYPE : DATA>`."""
        self.expect("<")
        if not is_resource and self.sees(("tensor", "!")):
            tensor = self.type()
            self.expect(":")
            dense = Dense(self._data(), tensor, at)
            self.expect(">")
            return dense
        data = Resource(self.name("a resource's name")) if is_resource else self._data()
        self.expect(">")
        self.expect(":")
        return Dense(data, self.type(), at)

    def _data(self) -> Literals | slice:
        if self.sees('"'):
            return self.string_span()
        if self.sees(">"):
            return Literals((), None)
        if not self.sees("["):
            return Literals((self.take(_ONE_ELEMENT, "a number")[1],), None)
        words: list[str] = []
        shape = self._rows(words)
        return Literals(tuple(words), shape)

    def _rows(self, words: list[str]) -> tuple[int, ...]:
        """Add the elements of a list to `words`, and return its shape."""
        at = self.at
        self.expect("[")
        if self.sees("["):
            with self.nested():
                rows = self.separated(lambda: self._rows(words))
            if len(set(rows)) > 1:
                raise self.error("the rows of this list differ in shape", at)
            shape = (len(rows), *rows[0])
        else:
            row = [] if self.sees("]") else self._elements()
            words += row
            shape = (len(row),)
        self.expect("]")
        return shape

    def _elements(self) -> list[str]:
        """A run of elements is matched as one, since a constant may have millions."""
        runs = self.separated(lambda: self.take(_ELEMENTS, "a number")[0])
        return [word for run in runs for word in _ONE_ELEMENT.findall(run)]
