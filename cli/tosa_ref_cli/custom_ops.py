"""--custom-ops: the user's own operators, from Python modules or files."""

import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from tosa_ref.errors import InputError
from tosa_ref.ops import OperatorTable, operator_table
from tosa_ref.ops.node import GraphNode

custom_ops_option = click.option(
    "--custom-ops",
    multiple=True,
    metavar="MODULE...",
    help="Python modules or files that define CustomOperator classes.",
)


class CustomOperators(Mapping[str | tuple[str, str], type[GraphNode]]):
    """A table of operators that can be pickled: each process imports the user's modules itself."""

    def __init__(self, modules: tuple[str, ...]) -> None:
        self._modules = modules
        _operators.cache_clear()  # an earlier command in this process may have had other files
        _operators(modules)  # a fault in them is the user's, not each test's

    def __getitem__(self, key: str | tuple[str, str]) -> type[GraphNode]:
        return _operators(self._modules)[key]

    def __iter__(self) -> Iterator[str | tuple[str, str]]:
        return iter(_operators(self._modules))

    def __len__(self) -> int:
        return len(_operators(self._modules))


@cache
def _operators(modules: tuple[str, ...]) -> OperatorTable:
    classes = []
    for name in modules:
        found = [item for item in vars(_user_module(name)).values() if _is_users_operator(item)]
        if not found:
            raise InputError(f"{name} has no subclass of tosa_ref.CustomOperator with a `name`")
        classes += found
    return operator_table(*classes)


def _is_users_operator(item: Any) -> bool:
    is_node = isinstance(item, type) and issubclass(item, GraphNode)
    named = is_node and (hasattr(item, "name") or getattr(item, "op", "CUSTOM") != "CUSTOM")
    return named and not item.__module__.startswith("tosa_ref.")


def _user_module(name: str) -> Any:
    """A module of the user's, by its file or by its name. The current folder is searched too."""
    file = Path(name) if name.endswith(".py") else None
    sys.path.insert(0, str((file.parent if file else Path()).resolve()))
    try:
        if file is None:
            return import_module(name)
        from importlib.util import module_from_spec, spec_from_file_location

        spec = spec_from_file_location(f"_user_{file.stem}", file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {name}: {error!r}") from error
