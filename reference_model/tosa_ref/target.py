"""What an implementation supports: a version, profiles, extensions, a level, and operators."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cache
from os import PathLike
from typing import Any, NamedTuple

from tosa_ref.dtypes import DType
from tosa_ref.errors import InputError

SPECS = ("1.0", "1.1")
PROFILES = ("PRO-INT", "PRO-FP")

# Each extension, with the profiles that it can extend.
EXTENSIONS: dict[str, tuple[str, ...]] = {
    "EXT-INT16": ("PRO-INT",),
    "EXT-INT4": ("PRO-INT",),
    "EXT-BF16": ("PRO-FP",),
    "EXT-FP8E4M3": ("PRO-FP",),
    "EXT-FP8E5M2": ("PRO-FP",),
    "EXT-FFT": ("PRO-FP",),
    "EXT-VARIABLE": PROFILES,
    "EXT-CONTROLFLOW": PROFILES,
    "EXT-DYNAMIC": PROFILES,
    "EXT-DOUBLEROUND": ("PRO-INT",),
    "EXT-INEXACTROUND": ("PRO-INT",),
    # TOSA 1.1
    "EXT-INT64": PROFILES,
    "EXT-SHAPE": PROFILES,
    "EXT-ARGMIN": PROFILES,
    "EXT-MX-COMMON": ("PRO-FP",),
    "EXT-MX-FP4E2M1": ("PRO-FP",),
    "EXT-MX-FP6E2M3": ("PRO-FP",),
    "EXT-MX-FP6E3M2": ("PRO-FP",),
    "EXT-MX-FP8E4M3": ("PRO-FP",),
    "EXT-MX-FP8E5M2": ("PRO-FP",),
    "EXT-MX-INT8": ("PRO-FP",),
    "EXT-MXFP-CONV": ("PRO-FP",),
}
_EVERY_FEATURE = {*PROFILES, *EXTENSIONS}


def is_later(spec: str, other: str) -> bool:
    return SPECS.index(spec) > SPECS.index(other)


def latest(specs: Iterable[str]) -> str:
    return max(specs, key=SPECS.index, default=SPECS[0])


class Level(NamedTuple):
    name: str
    max_rank: int
    max_kernel: int
    max_stride: int
    max_scale: int
    max_log2_size: int
    max_nesting: int
    max_tensor_list_size: int
    max_shape_len: int


LEVELS = {
    "8K": Level("8K", 6, 8192, 8192, 256, 31, 6, 64, 16),
    "none": Level("none", 32, 2**31 - 1, 2**31 - 1, 2048, 63, 256, 256, 64),
}


class Need(NamedTuple):
    """What an operator asks of a target: every feature of one of `choices`, and a version."""

    choices: tuple[frozenset[str], ...]
    since: str = SPECS[0]
    later_choices: tuple[frozenset[str], ...] = ()  # those that the version after `since` adds

    @classmethod
    @cache
    def parse(cls, text: str, since: str = SPECS[0]) -> "Need":
        """From text such as "PRO-INT or PRO-FP" or "EXT-BF16 and EXT-FP8E4M3"."""
        return cls(tuple(frozenset(choice.split(" and ")) for choice in text.split(" or ")), since)

    def choices_in(self, spec: str) -> tuple[frozenset[str], ...]:
        if is_later(self.since, spec):
            return ()
        return self.choices + (self.later_choices if is_later(spec, self.since) else ())

    def __str__(self) -> str:
        return " or ".join(" and ".join(sorted(choice, reverse=True)) for choice in self.choices)


class Support(NamedTuple):
    """How far a target supports an operator. None leaves the types to TOSA."""

    level: Level
    constant: frozenset[str] = frozenset()  # the operands that must be
    tensor_types: tuple[DType, ...] | None = None  # of all its operands and results
    types: tuple[DType, ...] | None = None  # of its data
    output_types: tuple[DType, ...] | None = None
    modes: tuple[tuple[str, tuple[Any, ...]], ...] = ()  # attributes, each with its values


class Target:
    """What a graph may use. Whatever is not narrowed allows all that TOSA defines.

    Naming profiles leaves out every extension that is not named as well, and "all" is then all
    that extend those profiles. Names may be spelt as in the specification (PRO-INT, EXT-BF16), as
    Arm's tools do (tosa-pro-int), or short (int, bf16).
    """

    def __init__(
        self,
        spec: str | None = None,
        profiles: Iterable[str] = (),
        extensions: Iterable[str] = (),
        level: str = "8K",
    ) -> None:
        profiles, extensions = _names(profiles), _names(extensions)
        if not profiles and not extensions:
            extensions = ["all"]
        self.spec = _spec(spec) if spec else SPECS[-1]
        self.profiles = _features(profiles or ["all"], "PRO-", PROFILES, PROFILES)
        if not self.profiles:
            raise InputError(f"name a profile for the target: {' or '.join(PROFILES)}")
        self.extensions = _extensions(extensions, self.profiles)
        self.features = self.profiles | self.extensions
        self.level = _level(level)  # a file may tighten it; its name stays
        # Only a file gives the rest.
        self.file = ""
        self.stated_spec: str | None = None  # of the tests to make, and the limits to judge by
        self.operators: Mapping[str, Support] | None = None
        self.named_operators = frozenset[str]()  # those that it lists, if it has a list

    @staticmethod
    def from_file(
        path: str | PathLike[str], spec: str | None = None, level: str = "8K"
    ) -> "Target":
        """What a TOML file describes. `spec` replaces its own, and it tightens `level`."""
        from tosa_ref.formats.target_file import read_target

        return read_target(path, spec, level)

    def support(self, op: str) -> Support | None:
        """None if the target lacks the operator."""
        return Support(self.level) if self.operators is None else self.operators.get(op)

    def having(self, spec: str, features: frozenset[str]) -> "Target":
        """The same, but of this version, and with only these of its profiles and extensions."""
        other = copy(self)
        other.spec, other.features = _spec(spec), self.features & features
        other.profiles, other.extensions = self.profiles & features, self.extensions & features
        return other

    def meets(self, need: Need) -> bool:
        return any(choice <= self.features for choice in need.choices_in(self.spec))

    @property
    def is_narrowed(self) -> bool:
        return bool(self.file) or self.spec != SPECS[-1] or self.features != _EVERY_FEATURE

    def lacks(self, need: Need) -> str:
        """What to add so that an unmet need is met."""
        return f"TOSA {need.since}" if is_later(need.since, self.spec) else str(need)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.spec, self.features, self.level, self.file))

    def __repr__(self) -> str:
        if self.file:
            return f"Target.from_file({self.file!r}, {self.spec!r}, {self.level.name!r})"
        features = sorted(self.profiles), sorted(self.extensions) or ["none"]
        return f"Target({self.spec!r}, {features[0]}, {features[1]}, {self.level.name!r})"


def _names(names: Iterable[str]) -> list[str]:
    return [
        name for item in ([names] if isinstance(names, str) else names) for name in item.split(",")
    ]


def _extensions(names: list[str], profiles: frozenset[str]) -> frozenset[str]:
    possible = [name for name, extended in EXTENSIONS.items() if profiles.intersection(extended)]
    chosen = _features(names, "EXT-", EXTENSIONS, possible)
    if name := min(chosen.difference(possible), default=None):
        raise InputError(f"{name} extends {' or '.join(EXTENSIONS[name])}, which is not chosen")
    return chosen


def _features(
    names: list[str], prefix: str, known: Iterable[str], meant_by_all: Iterable[str]
) -> frozenset[str]:
    chosen: set[str] = set()
    for name in names:
        short = name.strip().upper().replace("_", "-").removeprefix("TOSA-").removeprefix(prefix)
        if short == "ALL":
            chosen.update(meant_by_all)
        elif prefix + short in known:
            chosen.add(prefix + short)
        elif short != "NONE":
            raise InputError(f"{name!r} is not one of {', '.join(known)}")
    return frozenset(chosen)


def _spec(name: str) -> str:
    spec = ".".join(name.removeprefix("v").removesuffix("-draft").split(".")[:2])
    if spec not in SPECS:
        raise InputError(f"the specification {name!r} is not one of {', '.join(SPECS)}")
    return spec


def _level(name: str) -> Level:
    level = {"8k": "8K", "eightk": "8K", "none": "none"}.get(name.lower())
    if level is None:
        raise InputError(f"the level {name!r} is not one of {', '.join(LEVELS)}")
    return LEVELS[level]
