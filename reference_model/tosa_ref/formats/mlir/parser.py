"""The syntax of MLIR's operations, in each of the ways that TOSA's have been printed."""

import re
from collections.abc import Callable

from tosa_ref.formats.mlir.attributes import AttributeParser
from tosa_ref.formats.mlir.syntax import (
    Attributes,
    File,
    FunctionType,
    Operation,
    Region,
    Type,
    Value,
)

_ID = r"(?:\d++|[A-Za-z$._-][\w$.-]*+)"
_DEFINITION = re.compile(rf"(%{_ID})(?:\s*:\s*(\d{{1,9}})\b)?", re.ASCII)
_USE = re.compile(rf"(%{_ID})(?:#(\d{{1,9}}))?", re.ASCII)
_LABEL = re.compile(rf"\^({_ID})", re.ASCII)
_ALIAS = re.compile(r"([#!][\w$.-]+)\s*=", re.ASCII)
_LOCATION = re.compile(r"loc\s*(?=\()")
_KEYWORD_ATTRIBUTE = re.compile(r"([a-z_]\w*)\s*([(<])", re.ASCII)
_VISIBILITY = re.compile(r"(public|private|nested)\b")
# How a line begins if it holds a new operation, and does not continue the last.
_RESULTS = r"%[\w$.:%, -]{1,400}+=\s*+"
_STATEMENT = re.compile(rf'{_RESULTS}|"?\w++\.\w|(return|call|module)\b|[}}^#!]|\{{-#|\Z')
_OPERATION_NAME = re.compile(rf'^[ \t]*+(?:{_RESULTS})?"?(\w++\.[\w.]++)', re.MULTILINE)
_SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}

Use = tuple[str, int]  # a value's name, and where it stands


class Parser(AttributeParser):
    """Each method for a form fills in an operation, and returns the types of its results.

    It returns None if the form is unknown, and so was only skipped.
    """

    def file(self) -> File:
        file = File([], {}, {})
        while not self.at_end():
            if self.accept("{-#"):
                self._metadata(file)
            elif alias := self.match(_ALIAS):
                self._define(alias[1], file)
            else:
                file.operations.append(self._operation())
        return file

    def _define(self, alias: str, file: File) -> None:
        if location := self._location():
            file.locations[alias] = self.aliases[alias] = location
        else:
            self.aliases[alias] = self.type() if alias.startswith("!") else self.attribute()

    def _metadata(self, file: File) -> None:
        if not self.sees("#-}"):
            self.separated(lambda: self._metadata_entry(file))
        self.expect("#-}")

    def _metadata_entry(self, file: File, *path: str) -> None:
        """Sections hold groups, which hold keys. One group has the data of `dense_resource`."""
        at, key = self.at, self.name("a key")
        self.expect(":")
        if len(path) < 2:
            self.enclosed("{", lambda: self._metadata_entry(file, *path, key))
        elif path == ("dialect_resources", "builtin"):
            if key in file.resources:  # as in two files that were joined
                raise self.error(f"there is a resource {key!r} already", at)
            file.resources[key] = self.string_span()
        else:
            self.attribute()

    def _operation(self) -> Operation:
        names = self._result_names()
        at, is_generic = self.at, self.sees('"')
        name = self.name("an operation")
        operation = Operation(_SHORT_NAMES.get(name, name), at)
        with self.nested(at):
            types = (Parser._generic if is_generic else self._form(operation))(self, operation)
        if types is not None:
            operation.results = self._results(names, types, at)
        operation.location = self._location()
        return operation

    def _form(self, operation: Operation) -> Callable[["Parser", Operation], list[Type] | None]:
        if operation.name in _FORMS:
            return _FORMS[operation.name]
        if "." not in operation.name and operation.name != "func":
            self.move_to(operation.at)
            raise self.expected("an operation")
        is_current = operation.name.startswith("tosa.") and operation.name.count(".") == 1
        return Parser._operator if is_current else Parser._foreign

    def _result_names(self) -> list[tuple[Use, int]]:
        """Each name, with how many results share it: `%a, %b:2 =`."""
        if not self.sees("%"):
            return []
        groups = self.separated(lambda: self.take(_DEFINITION, "a result's name"))
        self.expect("=")
        return [((group[1], group.start()), int(group[2] or 1)) for group in groups]

    def _results(self, names: list[tuple[Use, int]], types: list[Type], at: int) -> list[Value]:
        if not names:  # results that nothing uses need none
            return [Value("", result, at) for result in types]
        if (named := sum(count for _, count in names)) != len(types):
            raise self.error(f"this has {named} results, but types for {len(types)}", at)
        uses = [(_numbered(name, i), start) for (name, start), count in names for i in range(count)]
        return self._typed(uses, types, "results", at)

    def _use(self) -> Use:
        use = self.take(_USE, "a value such as %0")
        return _numbered(use[1], int(use[2] or 0)), use.start()

    def _uses(self) -> list[Use]:
        return self.separated(self._use) if self.sees("%") else []

    def _typed(self, uses: list[Use], types: list[Type], what: str, at: int) -> list[Value]:
        if len(uses) != len(types):
            raise self.error(f"this has {len(uses)} {what}, but types for {len(types)}", at)
        return [Value(name, kind, at) for (name, at), kind in zip(uses, types, strict=True)]

    def _signature(self, operation: Operation, uses: list[Use]) -> list[Type]:
        """How most operations end: `{attributes} : (operand types) -> result types`."""
        self.add(operation.attributes, self.dictionary(), operation.at)
        self.expect(":")
        inputs, results = self.function_type()
        operation.operands = self._typed(uses, inputs, "operands", operation.at)
        return results

    def _location(self) -> str:
        return self.skip_brackets() if self.match(_LOCATION) else ""

    def _region(self, arguments: list[Value] | None = None) -> Region:
        """`arguments` are those that the operation has named, if the block does not."""
        region = Region(arguments=arguments or [])
        self.expect("{")
        if label := self.match(_LABEL):
            region.label = label[1]
            if self.sees("("):
                region.arguments = [value for value, _ in self.enclosed("(", self._argument)]
            self.expect(":")
        while not self.accept("}"):
            if self.match(_LABEL):  # a further block: only another dialect's branch can reach it
                self.skip_line()
            else:
                region.operations.append(self._operation())
        return region

    def _argument(self) -> tuple[Value, Attributes]:
        """Of a block or a function, or a function's result, which has no name."""
        name, at = "", self.at
        if self.sees("%"):
            name, at = self._use()
            self.expect(":")
        value, attributes = Value(name, self.type(), at), self.dictionary()
        self._location()
        return value, attributes

    def _trailing_attributes(self, operation: Operation) -> None:
        if self.keyword("attributes"):
            self.add(operation.attributes, self.dictionary(), operation.at)

    def _generic(self, operation: Operation) -> list[Type]:
        uses = self.enclosed("(", self._use)
        if self.sees("["):
            self.skip_brackets()  # the blocks to which it branches
        if self.accept("<"):
            operation.attributes = self.dictionary()
            operation.inherent = tuple(operation.attributes)
            self.expect(">")
        if self.sees("("):
            operation.regions = self.enclosed("(", self._region)
        return self._signature(operation, uses)

    def _operator(self, operation: Operation) -> list[Type]:
        """Any ordinary operator. Attributes are in a dictionary, or as axis(0) and mode<NAME>."""
        uses = self._uses()
        while keyword := self.match(_KEYWORD_ATTRIBUTE):
            self.add(operation.attributes, {keyword[1]: self.attribute()}, keyword.start())
            self.expect(")" if keyword[2] == "(" else ">")
        operation.inherent = tuple(operation.attributes)
        return self._signature(operation, uses)

    def _foreign(self, operation: Operation) -> None:
        """Its syntax is its dialect's own. Keep only the names, so that all can be reported."""
        self.move_to(operation.at)
        text = self.skip_line()
        while not _STATEMENT.match(self.text, self.at):
            text += "\n" + self.skip_line()
        inside = _OPERATION_NAME.findall(text.partition("\n")[2])
        operation.regions = [Region(operations=[Operation(name, operation.at) for name in inside])]

    def _module(self, operation: Operation) -> list[Type]:
        if self.sees("@"):
            self.symbol()
        self._trailing_attributes(operation)
        operation.regions = [self._region()]
        return []

    def _function(self, operation: Operation) -> list[Type]:
        visibility = self.match(_VISIBILITY)
        name, arguments = self.symbol(), self.enclosed("(", self._argument)
        results: list[tuple[Value, Attributes]] = []
        if self.accept("->"):
            bare = not self.sees("(")
            results = (
                [(Value("", self.type(), 0), {})] if bare else self.enclosed("(", self._argument)
            )
        operation.attributes = {
            "sym_name": name,
            "sym_visibility": visibility[0] if visibility else "public",
            "function_type": FunctionType(*([v.type for v, _ in s] for s in (arguments, results))),
            "arg_attrs": [attributes for _, attributes in arguments],
            "res_attrs": [attributes for _, attributes in results],
        }
        self._trailing_attributes(operation)
        if self.sees("{") and not self.sees("{-#"):
            operation.regions = [self._region([value for value, _ in arguments])]
        return []

    def _terminator(self, operation: Operation) -> list[Type]:
        self.dictionary()
        uses = self._uses()
        self.dictionary()
        if uses:
            self.expect(":")
            operation.operands = self._typed(
                uses, self.separated(self.type), "operands", uses[0][1]
            )
        else:
            self.accept(":")  # which MLIR prints after a tosa.yield even so
        return []

    def _call(self, operation: Operation) -> list[Type]:
        operation.attributes["callee"] = self.symbol()
        return self._signature(operation, self.enclosed("(", self._use))

    def _assignments(self) -> tuple[list[Use], list[Use]]:
        """`(%inner = %outer, ...)`, as the names of arguments and the values that they take."""

        def assignment() -> tuple[Use, Use]:
            inner = self._use()
            self.expect("=")
            return inner, self._use()

        pairs = self.enclosed("(", assignment) if self.sees("(") else []
        return [inner for inner, _ in pairs], [outer for _, outer in pairs]

    def _cond_if(self, operation: Operation) -> list[Type]:
        """`%c -> (T)`, `%c : C -> T` or `%c (%a = %x) : C (X) -> T`, and then the regions."""
        (name, at), (inner, outer) = self._use(), self._assignments()
        condition = self.type() if self.accept(":") else UNSTATED
        inputs = self.types() if self.sees("(") else []
        results = self.types() if self.accept("->") else []
        operation.operands = [Value(name, condition, at), *self._typed(outer, inputs, "inputs", at)]
        arguments = self._typed(inner, inputs, "inputs", at)
        operation.regions = [self._region(arguments)]
        operation.regions.append(self._region(arguments) if self.keyword("else") else Region())
        operation.attributes = self.dictionary()
        return results

    def _while_loop(self, operation: Operation) -> list[Type]:
        inner, outer = self._assignments()
        results = self._signature(operation, outer)
        types = [operand.type for operand in operation.operands]
        operation.regions = [self._region(self._typed(inner, types, "inputs", operation.at))]
        self.expect("do")
        operation.regions.append(self._region())
        self._trailing_attributes(operation)
        return results

    def _variable(self, operation: Operation) -> list[Type]:
        attributes = {"sym_name": self.symbol()} | self.dictionary()
        if self.accept("="):
            operation.attributes = attributes | {"initial_value": self.attribute()}
        else:
            self.expect(":")
            operation.attributes = attributes | {"type": self.type()}
        return []

    def _variable_read(self, operation: Operation) -> list[Type]:
        operation.attributes = {"name": self.symbol()} | self.dictionary()
        self.expect(":")
        return [self.type()]

    def _variable_write(self, operation: Operation) -> list[Type]:
        operation.attributes = {"name": self.symbol()} | self.dictionary()
        self.expect(",")
        return self._terminator(operation)


def _numbered(name: str, index: int) -> str:
    """%name and %name#0 are one value."""
    return f"{name}#{index}" if index else name


UNSTATED = Type("")  # of a condition, in MLIR 21's form of cond_if

_FORMS: dict[str, Callable[[Parser, Operation], list[Type]]] = {
    "builtin.module": Parser._module,
    "func.func": Parser._function,
    "func.return": Parser._terminator,
    "func.call": Parser._call,
    "tosa.yield": Parser._terminator,
    "tosa.cond_if": Parser._cond_if,
    "tosa.while_loop": Parser._while_loop,
    "tosa.variable": Parser._variable,
    "tosa.variable_read": Parser._variable_read,
    "tosa.variable_write": Parser._variable_write,
}
