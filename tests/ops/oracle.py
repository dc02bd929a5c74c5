"""Each operator's test record, and the comparison of a run with the record's oracle."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from tests.ops.cases import Draw, parts, run, to_values
from tests.ops.scalars import BLOCKS, FLOATS, SATURATING, Data, Unpredictable, rounded
from tosa_ref import UnpredictableError
from tosa_ref.dtypes import DTYPES
from tosa_ref.ops import OPERATORS

ROWS = [
    pytest.param(op, row, id="-".join([op, *map(str, row.types)]))
    for op, node in OPERATORS.items()
    for signature in (node.signature, *node.other_signatures)
    for row in signature.types
]


class Record(NamedTuple):
    op: str
    # (case, *inputs) -> Data or a list of them, in fp64 and not yet rounded. Follows the
    # pseudocode, and raises Unpredictable as its REQUIREs do.
    oracle: Callable
    # (op, draw, types) -> the cases for one type row, whose columns are attributes of `types`.
    samples: Callable
    illegal: list  # pairs of a rule and a case
    unpredictable: list
    any_zero: bool = False  # the specification allows a zero of either sign
    slack: float = 0  # how far another order of fp64 arithmetic can move a result
    options: dict = {}  # noqa: RUF012 (for the traverser)

    def samples_of(self, row):
        names = [dtype.name for dtype in row.types]
        node = OPERATORS[self.op]
        signature = next(
            s for s in (node.signature, *node.other_signatures) if len(s.columns) == len(names)
        )
        columns = dict(zip(signature.columns, names, strict=True))
        types = SimpleNamespace(**columns, first=names[0] if names else None, since=row.need.since)
        return list(self.samples(self.op, Draw(f"{self.op} {names}"), types))

    def expected(self, case):
        results = self.oracle(case, *case.inputs)
        return results if isinstance(results, list) else [results]

    def predictable(self, case):
        try:
            self.expected(case)
        except Unpredictable:
            return False
        return True

    def declared(self, case):
        """The case with the oracle's shapes declared for its outputs."""
        pairs = zip(case.outputs, self.expected(case), strict=True)
        return case.but([Data(own.dtype, x.shape, own.values, own.variable) for own, x in pairs])

    def check(self, case, feed="usual", precise=False, **options):
        """Assert the oracle's results, or its failure. Returns whether there were results."""
        options |= self.options
        try:
            expected = self.expected(case)
        except Unpredictable as failure:
            with pytest.raises(UnpredictableError) as raised:
                run(case, feed, precise=precise, **options)
            assert raised.value.rule == failure.args[0], case
            return False
        results = run(self.declared(case), feed, precise=precise, **options)
        for result, wanted in zip(results, expected, strict=True):
            self.compare(result, wanted, case, precise)
        return True

    def compare(self, result, wanted, case, precise=False):
        if wanted.dtype in BLOCKS:
            for name, part in parts(wanted).items():
                self.compare(result[name], part, case, precise)
            return
        wide = precise and wanted.dtype in FLOATS
        assert result.dtype == (np.float64 if wide else DTYPES[wanted.dtype].numpy), case
        assert result.shape == wanted.shape, case
        for index, (got, exact) in enumerate(zip(to_values(result), wanted.values, strict=True)):
            same = near(got, exact, 1e-12) if wide else self._rounds_to(got, exact, wanted.dtype)
            assert same, f"element {index} is {got}, not {exact}, in {case}"

    def _rounds_to(self, got, exact, dtype):
        wanted = rounded(exact, dtype)
        if dtype in SATURATING and math.isnan(exact):
            return True  # the type has no NaN, and the specification allows anything
        if dtype not in FLOATS or math.isnan(wanted):
            return got == wanted or (got != got and wanted != wanted)
        if self.slack:
            return rounded(exact - self.slack, dtype) <= got <= rounded(exact + self.slack, dtype)
        return got == wanted and (
            self.any_zero or dtype == "mxint8" or math.copysign(1, got) == math.copysign(1, exact)
        )


def near(a, b, tolerance):
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance) or (a != a and b != b)
