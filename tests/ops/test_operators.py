"""Sweeps of the records in records/: every operator, every type row, every check."""

import ast
import re
import traceback
from pathlib import Path

import pytest

import tosa_ref
from tests.ops.cases import FEEDS, Case, graph_of
from tests.ops.oracle import ROWS
from tests.ops.records import RECORDS
from tests.ops.scalars import Data, Unpredictable
from tosa_ref import IllegalGraphError, SubgraphTraverser, TosaError, UnpredictableError
from tosa_ref.ops import OPERATORS

FAILURES = [
    pytest.param(record, kind, rule, case, id=f"{record.op}-{rule}")
    for record in RECORDS.values()
    for kind, cases in (
        (IllegalGraphError, record.illegal),
        (UnpredictableError, record.unpredictable),
    )
    for rule, case in cases
]


def failure(record, case, feed="usual"):
    """The error from a case, or from a list of them in one graph."""
    graph, arrays = graph_of(*(case if isinstance(case, list) else [case]), feed=feed)
    with pytest.raises(TosaError) as raised:
        SubgraphTraverser(graph, **record.options).run(arrays)
    return raised.value


def test_every_operator_has_a_record_with_failing_cases():
    assert RECORDS.keys() == OPERATORS.keys()
    assert [op for op, record in RECORDS.items() if not record.illegal] == []
    # Only a shape of 2^28 values could fail the level.
    assert [op for op, record in RECORDS.items() if not record.unpredictable] == ["CONST_SHAPE"]


@pytest.mark.parametrize(("op", "row"), ROWS)
def test_type_row_agrees_with_the_oracle(op, row):
    record = RECORDS[op]
    samples = record.samples_of(row)
    for index, case in enumerate(samples):
        for feed in FEEDS:
            record.check(case, feed)
        if case.attributes.get("rounding_mode") != "INEXACT_ROUND":  # that gives a range
            record.check(case, FEEDS[index % len(FEEDS)], precise=True)
    case = next(filter(record.predictable, samples))
    graph, arrays = graph_of(record.declared(case))
    traverser = SubgraphTraverser(tosa_ref.load(tosa_ref.to_bytes(graph)), **record.options)
    # Variable operators are saved as IDENTITY.
    own = SubgraphTraverser(graph, **record.options) if op.startswith("VARIABLE") else traverser
    assert [node.row for node in own.program.nodes.values() if node.op == op] == [row]
    for result, wanted in zip(traverser.run(arrays).values(), record.expected(case), strict=True):
        record.compare(result, wanted, case)


@pytest.mark.parametrize(("record", "kind", "rule", "case"), FAILURES)
def test_failing_case_names_its_rule(record, kind, rule, case):
    feeds = ["usual"]
    if isinstance(case, Case):
        # A shape that arrives as an input leaves nothing to infer an undeclared output from.
        inferred = any(output.shape is None for output in case.outputs)
        if not (
            inferred and (case.op.startswith("ROW_") or "shape" in [x.dtype for x in case.inputs])
        ):
            feeds.append("dynamic")
        if kind is UnpredictableError and not rule.startswith("max-"):
            with pytest.raises(Unpredictable, match=f"^{rule}$"):
                record.expected(case)
    for feed in feeds:
        error = failure(record, case, feed)
        assert (type(error), error.rule) == (kind, rule), error
        assert error.operator or rule.startswith("max-")


@pytest.mark.parametrize("op", [op for op in OPERATORS if OPERATORS[op].signature.columns])
def test_a_type_outside_the_table_is_illegal(op):
    record = RECORDS[op]
    case = next(filter(record.predictable, record.samples_of(OPERATORS[op].signature.types[0])))
    inputs, outputs = (
        [Data("shape", operand.shape) for operand in operands]
        for operands in (case.inputs, record.declared(case).outputs)
    )
    error = failure(record, Case(op, inputs, outputs, **case.attributes))
    assert error.rule in ("unsupported-types", "operand-type")


def _checks(path):
    """The lines of each call that can fail a rule, directly or through a helper."""
    name = re.compile(r"error_if|level_check|_?(require|check)(_\w+)?|IllegalGraphError")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if name.fullmatch(called.split(".")[-1]) and not called.startswith("super()"):
            yield range(node.lineno, node.end_lineno + 1)


def test_every_check_is_failed_by_some_case():
    failed = set()
    for record, _, _, case in (param.values for param in FAILURES):
        for feed in "usual", "dynamic":
            frames = traceback.walk_tb(failure(record, case, feed).__traceback__)
            failed |= {(Path(frame.f_code.co_filename), line) for frame, line in frames}
    paths = Path(tosa_ref.ops.__file__).parent.glob("*.py")
    checks = [(path, lines) for path in paths for lines in _checks(path)]
    missed = [
        f"{p.name}:{lines[0]}" for p, lines in checks if failed.isdisjoint((p, n) for n in lines)
    ]
    assert len(checks) > 100
    assert missed == []
