"""The JSON report: writing it, and reading it back."""

import json
from dataclasses import fields
from typing import Any

from tosa_ref.conformance.check.results import CheckResult, CheckRun, State
from tosa_ref.conformance.reports.outputs import drawable
from tosa_ref.errors import FileError
from tosa_ref.formats.files import PathLike, decode_text, parse_json, reading

_RESULT_FIELDS = {field.name for field in fields(CheckResult)}
_FIRST_FIELDS = "suite", "backend", "stopped", "not_run"
# With what stands for each in a report of 0.1.0, which lacks them.
_LATER_FIELDS: dict[str, Any] = {
    "started": "",
    "seed": None,
    "selection": "",
    "shards": [],
    "shard_count": 1,
    "fingerprint": "",
}


def report_data(run: CheckRun) -> dict[str, Any]:
    return {
        "tosa_ref": run.version,
        **{name: getattr(run, name) for name in (*_FIRST_FIELDS, *_LATER_FIELDS)},
        "exit_code": run.exit_code,
        "seconds": round(run.seconds, 3),
        "counts": _counts(run),
        "tests": [_test(run, result) for result in run.results],
    }


def _counts(run: CheckRun) -> dict[str, int]:
    counts = run.counts
    return {state.value: counts[state] for state in State}


def _test(run: CheckRun, result: CheckResult) -> dict[str, Any]:
    values = vars(result) | {"seconds": round(result.seconds, 4), "share": round(result.share, 4)}
    if result.went_wrong:
        values["repeat"] = run.command_to_repeat(result)
    return {key: value for key, value in values.items() if value not in ("", [])}


def json_report(run: CheckRun) -> bytes:
    return json.dumps(report_data(run), indent=1, allow_nan=False).encode() + b"\n"


def read_report(path: PathLike) -> CheckRun:
    with reading(path) as text:
        data = parse_json(decode_text(text))
        if not isinstance(data, dict) or not {"tosa_ref", "counts", "tests"} <= data.keys():
            raise FileError("it is not a report that `tosa-ref check --json` wrote")
        try:
            return _run(data)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FileError(f"the report is damaged: {why}") from None


def _run(data: dict[str, Any]) -> CheckRun:
    json.dumps(data, allow_nan=False)  # Python reads a bare NaN, which we never write
    values = {name: data[name] for name in (*_FIRST_FIELDS, "seconds")}
    values |= {name: data.get(name, absent) for name, absent in _LATER_FIELDS.items()}
    run = CheckRun(**values, version=data["tosa_ref"], results=list(map(_result, data["tests"])))
    _check_types(run, CheckRun("", ""))
    if not all(isinstance(shard, int) and 1 <= shard <= run.shard_count for shard in run.shards):
        raise ValueError(f"`shards` should hold numbers from 1 to {run.shard_count}")
    if (data["counts"], data["exit_code"]) != (_counts(run), run.exit_code):
        raise ValueError("its tests do not agree with its `counts` and `exit_code`")
    if not run.results and not run.stopped:
        raise ValueError("it has no tests")
    return run


def _result(test: dict[str, Any]) -> CheckResult:
    known = {name: value for name, value in test.items() if name in _RESULT_FIELDS}
    known["state"] = State(test["state"])
    result = CheckResult(**known)
    _check_types(result, CheckResult(""))
    drawable(test)  # fails here, where the file can be named, if the page could not be drawn
    return result


def _check_types(record: object, blank: object) -> None:
    """Each field must have the type of its default."""
    for name, default in vars(blank).items():
        kinds = (int, float) if isinstance(default, float) else type(default)
        if default is not None and not isinstance(getattr(record, name), kinds):
            raise TypeError(f"`{name}` cannot be {getattr(record, name)!r:.60}")
