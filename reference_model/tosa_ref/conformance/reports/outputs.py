"""Judged outputs as outputs.js draws them."""

from typing import Any

from tosa_ref.conformance.judge.verdict import Element
from tosa_ref.errors import brackets


def drawable(record: dict[str, Any]) -> dict[str, Any]:
    """A test or finding of a JSON report, with the worst elements of its outputs as rows of text.

    JavaScript would round an integer past 2^53, and print -0 as 0.
    """
    if "outputs" not in record:
        return record
    outputs = [each | {"worst": list(map(_row, each["worst"]))} for each in record["outputs"]]
    return record | {"outputs": outputs}


def _row(worst: dict[str, Any]) -> list[str]:
    stored = worst["result"], worst["reference"], worst["allowed_error"]
    numbers = (float(value) if isinstance(value, str) else value for value in stored)  # "nan"
    element = Element(tuple(worst["index"]), *numbers)
    return [brackets(element.position), *(text.lower() for text in element.texts())]
