"""Tests of chains, constants and sizes. Each has a few parts, which are drawn independently.

The parts of a test need the same extensions, so one that a backend lacks hides no other test.
"""

import itertools
from collections.abc import Collection, Iterator

from tosa_ref.conformance.generate.composed.alone import rows, single_tests
from tosa_ref.conformance.generate.composed.groups import (
    fusion_tests,
    idiom_tests,
    nested_tests,
    stripe_tests,
    triple_tests,
    web_tests,
)
from tosa_ref.conformance.generate.composed.pairs import pair_tests
from tosa_ref.conformance.generate.composed.record import EVERYTHING, ComposedTest
from tosa_ref.conformance.operands import parts
from tosa_ref.target import SPECS

__all__ = ["ComposedTest", "composed_tests"]

_SMOKE_PAIRS = ("CONV2D", "RESCALE"), ("PAD", "AVG_POOL2D"), ("CLAMP", "CLAMP")
_SMOKE = {
    *("conv2d_int32_then_rescale", "pad_int8_then_avg_pool2d", "clamp_fp32_then_clamp"),
    *("layer_conv2d_clamp_int8", "reshaped_transpose_fp32", "softmax_fp32"),
    *("mul_int8_int32_splats", "mul_fp32_constant_input2"),
    *("matmul_int8_int32_long_b_axis_-1", "reduce_max_fp32_long_input_axis_-2"),
}


def composed_tests(ops: Collection[str], size: str) -> Iterator[ComposedTest]:
    """Those that have one of `ops`, or all. They are the same whatever the target."""
    every = parts.offered(SPECS[0], EVERYTHING)
    wanted = set(ops or every)
    labels = ((name, label) for name in every if name in wanted for label in rows(name))
    alone = itertools.chain.from_iterable(itertools.starmap(single_tests, labels))
    pairs = (
        test
        for pair in itertools.product(every, repeat=2)
        if wanted.intersection(pair) and (size != "smoke" or pair in _SMOKE_PAIRS)
        for test in pair_tests(pair[0], pair[1], size == "full")
    )
    named = _SMOKE if size == "smoke" else ()
    longer = [idiom_tests(wanted, size, named)]
    kinds = web_tests, fusion_tests, stripe_tests, triple_tests, nested_tests
    longer += (tests(wanted) for tests in kinds)
    for test in itertools.chain(alone, pairs, *longer):
        if size != "smoke" or test.name in _SMOKE:
            yield test
