"""A verdict in words and as JSON."""

import pytest

from tests.conformance.judge.probes import INF, NAN
from tosa_ref.conformance.judge.verdict import (
    Element,
    Judgement,
    Ruling,
    Verdict,
    json_value,
    worst_of,
)

EVIDENCE = "\n  This is evidence and not proof, as it is long."
MEASURED = {"unbounded": "it is long", "error": 0.0012345, "size": 12.345}
SIZES = "(at most 0.00123, on values up to 12.3)" + EVIDENCE
TIMES = f"times that of ordinary rounding {SIZES}"


def judged(name="y", **fields):
    return Judgement(name, "near", 3, **fields)


def test_the_order_of_the_rulings_and_their_exit_codes():
    codes = {"conforms": 0, "cleared": 0, "consistent": 0, "not judged": 3, "doubtful": 3}
    codes |= {"not run": 3, "violates": 2}
    rulings = list(map(Ruling, codes))
    assert {ruling: ruling.exit_code for ruling in rulings} == codes
    assert [worst_of(rulings[:count]) for count in range(8)] == ["conforms", *codes]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({}, "conforms: near"),
        ({"share": 0.256}, "conforms: near; the largest error is 26% of that"),
        ({"share": 0.256, "must_round": True}, "conforms: near"),
        ({"is_wide": True}, "conforms: near. That bound is too wide to mean much here"),
        ({"cause": "type", "problem": "it is int8"}, "does not conform: it is int8"),
        ({"unbounded": "it is long"}, "is consistent: near" + EVIDENCE),
        (MEASURED | {"multiple": 2.44}, f"is consistent: its error is 2.4 {TIMES}"),
        (
            MEASURED | {"multiple": 100, "cause": "doubtful"},
            f"is doubtful: its error is 100 {TIMES}",
        ),
        (
            MEASURED | {"multiple": INF, "cause": "doubtful"},
            f"is doubtful: it has errors where ordinary rounding gives none {SIZES}",
        ),
        (
            MEASURED | {"multiple": INF, "error": INF, "cause": "doubtful"},
            "is doubtful: it differs from the reference in a NaN or an infinity" + EVIDENCE,
        ),
    ],
)
def test_each_finding_in_words(fields, text):
    assert str(Verdict([judged(**fields)])) == f"'y' {text}"


def test_the_worst_elements_and_the_flushed_types_in_words():
    worst = [Element((0, 2), 2.75, 2.718281828459, 1.6234e-6), Element((1, 0), 2**40 + 1, 1, 0)]
    verdict = Verdict([judged(cause="values", failures=2, worst=worst)], ("bf16", "fp32"))
    assert str(verdict).splitlines() == [
        "'y' does not conform: 2 of 3 elements break the rule: near",
        "  at [0,2]: result 2.75, reference 2.71828183, error 0.0317, allowed 1.62e-06",
        "  at [1,0]: result 1099511627777, reference 1, error 1099511627776, allowed 0",
        "with subnormal bf16 and fp32 inputs flushed to zero",
    ]


def test_a_verdict_is_that_of_its_worst_output():
    right, doubt = judged("a", share=0.5), judged("b", cause="doubtful", share=2)
    wrong = judged("c", cause="type", problem="it is int8")
    verdict = Verdict([right, doubt, wrong])
    assert (verdict.ruling, verdict.faults, verdict.share) == ("violates", [wrong, doubt], 2)
    assert verdict.summary == "'c' does not conform: it is int8"
    assert [bool(Verdict([right, other])) for other in (right, doubt, wrong)] == [
        True,
        False,
        False,
    ]
    assert (Verdict([]).share, Verdict([]).summary) == (0, "")


def test_a_verdict_as_json():
    worst = [Element((2,), NAN, 1.5, 0)]
    judgement = judged(cause="values", failures=1, worst=worst, share=INF, failed=[0, 0, 1])
    ruled = {"verdict": "violates", "conforms": False}
    output = {"name": "y", "rule": "near", "elements": 3, "failures": 1, "problem": ""}
    output |= {"cause": "values", "share": "inf", "unbounded": "", "is_wide": False}
    output["worst"] = [{"index": [2], "result": "nan", "reference": 1.5, "allowed_error": 0}]
    expected = ruled | {"flushed": ["fp16"], "outputs": [output | ruled]}
    assert Verdict([judgement], ("fp16",)).to_json() == expected
    assert [json_value(value) for value in ((1, 2), b"\x01\xff")] == [[1, 2], "01ff"]


def test_an_error_just_beyond_its_limit_is_printed_with_the_digits_that_show_it():
    assert Element((0,), -22020096.0, -22085633.0, 65536.0).texts()[2:] == ("65537", "65536")
    assert Element((0,), -22020096.0, -22185633.0, 65536.0).texts()[2:] == ("1.66e+05", "6.55e+04")
