"""Reduction operators, ARGMAX and ARGMIN."""

import math
from functools import reduce

from tests.ops.cases import Case, data, full
from tests.ops.oracle import Record
from tests.ops.records.elementwise import NAN_MODES
from tests.ops.scalars import (
    FLOATS,
    INF,
    NAN,
    Data,
    accumulate,
    apply_max,
    apply_min,
    limits,
    tabulate,
)


def reduction(op, function, dtype, nan_modes=False, unpredictable=(), **options):
    """`function(case, values)` reduces the values along the axis."""

    def oracle(case, input):
        axis, shape = case.axis, input.shape

        def element(*index):
            line = [input[*index[:axis], i, *index[axis + 1 :]] for i in range(shape[axis])]
            return function(case, line)

        result = tabulate(case.out_t, (*shape[:axis], 1, *shape[axis + 1 :]), element)
        if op.startswith("ARG"):
            result.shape = shape[:axis] + shape[axis + 1 :]
        return result

    def samples(op, draw, types):
        t = types.first
        within = [n // 16 for n in limits(t)] if op == "REDUCE_SUM" and t not in FLOATS else None
        inputs = [draw.data(t, shape, within) for shape in ((7,), (3, 4, 2), (2, 1, 2, 1, 1, 3))]
        inputs.append(draw.edges(t, (20, 2)) if nan_modes else draw.edges(t, (20, 1)))
        if t in FLOATS:
            inputs.append(data(t, [[NAN, NAN], [NAN, -INF], [-0.0, -0.0], [INF, 0.0]]))
        for input in inputs:
            for mode in [{"nan_mode": mode} for mode in NAN_MODES] if nan_modes else [{}]:
                axis = 1 if len(input.shape) == 2 else draw.randrange(len(input.shape))
                yield Case(op, [input], getattr(types, "out_t", t), axis=axis, **mode)

    example = Case(op, [full(dtype, (2, 3))], "int32" if op.startswith("ARG") else dtype, axis=0)
    illegal = [
        ("axis-range", example.but(axis=-1)),
        ("axis-range", example.but(axis=2)),
        ("rank", example.but(input=full(dtype, ()))),
        ("rank", example.but(input=full(dtype, (1,) * 7))),
        ("output-shape", example.but([Data(example.out_t, (2, 3))])),
    ]
    too_large = "max-log2-size", example.but(input=Data(dtype, (1 << 31,)))
    return Record(op, oracle, samples, illegal, [*unpredictable, too_large], **options)


def extremum(function):
    return lambda case, line: reduce(lambda a, b: function(a, b, case.nan_mode), line)


def search(case, line):
    better = apply_max if case.op == "ARGMAX" else apply_min
    best, best_index = line[0], 0
    for i, value in enumerate(line):
        result = better(value, best, case.nan_mode)
        if result != best and not (math.isnan(result) and math.isnan(best)):
            best, best_index = result, i
    return best_index


RECORDS = [
    reduction("ARGMAX", search, "int8", nan_modes=True),
    reduction("ARGMIN", search, "int8", nan_modes=True),
    reduction("REDUCE_ALL", lambda _, line: all(line), "bool"),
    reduction("REDUCE_ANY", lambda _, line: any(line), "bool"),
    reduction("REDUCE_MAX", extremum(apply_max), "int8", nan_modes=True, any_zero=True),
    reduction("REDUCE_MIN", extremum(apply_min), "int8", nan_modes=True, any_zero=True),
    reduction("REDUCE_PRODUCT", lambda _, line: math.prod(line), "fp32"),
    reduction(
        "REDUCE_SUM",
        lambda case, line: accumulate(line, case.in_t),
        "int32",
        unpredictable=[
            ("overflow", Case("REDUCE_SUM", [data(t, [limit, step, -5 * step])], axis=0))
            for t in ("int32", "int64")
            for limit, step in zip(limits(t), (-1, 1), strict=True)
        ],
    ),
]
