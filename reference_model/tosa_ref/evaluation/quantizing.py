"""From real numbers to the integers that a quantised graph takes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tosa_ref.dtypes import Array
from tosa_ref.errors import InputError, listing
from tosa_ref.evaluation.inputs import describe_inputs
from tosa_ref.evaluation.program import Program
from tosa_ref.formats.npy import are_plain_floats
from tosa_ref.graph import Tensor

EVERY_INPUT = ""


class Quantization(NamedTuple):
    """The integer q stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int

    def steps(self, real: Array) -> Array:
        """As ONNX's QuantizeLinear does before it saturates: halves go to the even number."""
        with np.errstate(all="ignore"):
            quotients = real.astype(np.promote_types(real.dtype, np.float32)) / self.scale
        return np.asarray(np.rint(quotients).astype(np.float64) + self.zero_point)


Rules = Mapping[str, Quantization]  # by the name of an input, or for EVERY_INPUT
RulesLike = tuple[float, int] | Mapping[str, tuple[float, int]] | None


def as_rules(given: RulesLike) -> Rules:
    named = given if isinstance(given, Mapping) else {EVERY_INPUT: given} if given else {}
    rules = {name: Quantization(float(scale), zero) for name, (scale, zero) in named.items()}
    for rule in rules.values():
        if not 0 < rule.scale < math.inf:
            raise InputError(f"a scale must be a finite number above 0, not {rule.scale}")
    return rules


def integer_range(tensor: Tensor, program: Program) -> tuple[int, int]:
    if tensor.name in program.unsigned:
        return 0, 2 * tensor.dtype.max + 1
    return tensor.dtype.min, tensor.dtype.max


def rules_by_input(rules: Rules, program: Program) -> dict[str, Quantization]:
    """A rule that names no input is for those of up to 16 bits: wider ones are mostly indices."""
    integers = {t.name: t for t in program.inputs if t.dtype.is_integer}
    chosen = {name: rule for name, rule in rules.items() if name != EVERY_INPUT}
    if EVERY_INPUT in rules:
        narrow = [name for name, tensor in integers.items() if tensor.dtype.bits <= 16]
        chosen = dict.fromkeys(narrow or integers, rules[EVERY_INPUT]) | chosen
    if (wrong := chosen.keys() - integers.keys()) or (rules and not chosen):
        names = f" {listing(sorted(wrong))}" if wrong else ""
        message = f"there is no integer input{names} to quantise for"
        raise InputError(f"{message}. {describe_inputs(program.inputs)}")
    for name, rule in chosen.items():
        low, high = integer_range(integers[name], program)
        if not low <= rule.zero_point <= high:
            raise InputError(f"the zero point of {name!r} must be in {low}..{high}, not {rule[1]}")
    return chosen


def quantized_inputs(arrays: dict[str, Array], program: Program, rules: Rules) -> dict[str, Array]:
    """`arrays`, with integers in place of the floats that have a rule."""
    if not rules:
        return arrays
    chosen = rules_by_input(rules, program)
    floats = [name for name in chosen if name in arrays and are_plain_floats(arrays[name])]
    if unused := [name for name in chosen if name not in floats and (name in rules or not floats)]:
        raise InputError(f"--quantize is for floats, and {listing(unused)} was not given any")
    results = dict(arrays)
    for name in floats:
        steps = chosen[name].steps(arrays[name])
        if np.isnan(steps).any():
            raise InputError(f"input {name!r} holds a NaN, which has no integer", tensor=name)
        results[name] = steps.clip(*integer_range(program.tensors[name], program)).astype(np.int64)
    return results
