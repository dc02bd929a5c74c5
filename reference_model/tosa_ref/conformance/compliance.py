"""Accuracy rules to and from Arm's `meta.compliance`."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from tosa_ref.conformance.judgement import Expectation
from tosa_ref.dtypes import DTYPES
from tosa_ref.errors import FileError, listing
from tosa_ref.graph import Tensor
from tosa_ref.ops.accuracy import MaxRelative, Rule

VERSION = "1.2"

_RULES: dict[str, Any] = {rule._field_defaults["mode"]: rule for rule in get_args(Rule)}


def compliance_entries(descriptor_fields: Mapping[str, Any]) -> dict[str, Any]:
    """The entry of each output in a desc.json. There are none if it has no `meta.compliance`."""
    entries: Any = descriptor_fields
    for key in "meta", "compliance", "tensors":
        entries = entries.get(key, {})
        if not isinstance(entries, dict):
            raise FileError(f"{key} in meta.compliance.tensors should be a JSON object")
    return dict(entries)


def rule_from_entry(name: str, entry: Any) -> Rule:
    mode = entry.get("mode") if isinstance(entry, dict) else None
    if not isinstance(mode, str) or mode not in _RULES:
        raise FileError(
            f"the compliance mode of {name!r} is {mode!r}, not one of {listing(_RULES, 12)}"
        )
    key, rule = f"{mode.lower()}_info", _RULES[mode]
    try:
        given = {k: v for k, v in entry.get(key, {}).items() if k in rule._fields and k != "mode"}
        # JSON has no infinity, so a limit may be a string.
        numbers = {k: v if isinstance(v, int) else float(v) for k, v in given.items()}
        if any(number < 0 for number in numbers.values()) or numbers.get("normal_divisor") == 0:
            raise ValueError
        parsed: Rule = rule(**numbers)
    except (AttributeError, TypeError, ValueError):
        fields = ", ".join(field for field in rule._fields if field != "mode")
        raise FileError(f"the {key} of {name!r} should give these numbers: {fields}") from None
    return parsed


def tensor_from_entry(name: str, entry: Mapping[str, Any]) -> Tensor:
    dtype, shape = DTYPES.get(str(entry.get("data_type")).lower()), entry.get("shape")
    if dtype is None or not isinstance(shape, list) or not all(type(n) is int for n in shape):
        raise FileError(f"the compliance entry of {name!r} needs a data_type and a shape")
    return Tensor(name, tuple(shape), dtype)


def compliance_metadata(expectations: Mapping[str, Expectation]) -> dict[str, Any]:
    """The `meta.compliance` with which Arm's verifier applies the same rules."""
    return {"version": VERSION, "tensors": {n: _entry(e) for n, e in expectations.items()}}


def _entry(expected: Expectation) -> dict[str, Any]:
    tensor, rule, _, bounds = expected
    if isinstance(rule, MaxRelative) and rule.max is None and bounds is not None:
        rule = rule._replace(max=float(np.max(bounds)))
    info = {key: value for key, value in rule._asdict().items() if value is not None}
    entry = {
        "mode": info.pop("mode"),
        "data_type": tensor.dtype.name.upper(),
        "shape": list(tensor.shape),
    }
    return entry | ({f"{rule.mode.lower()}_info": info} if info else {})
