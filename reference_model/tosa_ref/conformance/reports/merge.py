"""The reports of a run's shards, as one run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from operator import attrgetter

from tosa_ref.conformance.check.results import CheckRun, fingerprint
from tosa_ref.conformance.reports.json_data import read_report
from tosa_ref.errors import InputError
from tosa_ref.formats.files import PathLike

# The suite's path is not among these, as each machine may keep it elsewhere.
_SHARED = {
    "version": "version of tosa-ref",
    "backend": "backend",
    "selection": "choice of options",
    "seed": "seed",
    "shard_count": "number of shards",
    "fingerprint": "set of tests",
}
_MOST_NAMED = 8

Part = tuple[PathLike, CheckRun]


def merge_reports(paths: Sequence[PathLike]) -> CheckRun:
    """Raises InputError for a repeated or foreign shard. If one is missing, there is no verdict."""
    parts = [(path, read_report(path)) for path in paths]
    # A check that stopped before its first result may not even say which run it is of.
    started = [(path, run) for path, run in parts if run.results] or parts[:1]
    _refuse_foreign(started)
    _refuse_repeated(started)
    runs = [run for _, run in started]
    merged = replace(
        runs[0],
        results=sorted((result for run in runs for result in run.results), key=attrgetter("name")),
        not_run=sum(run.not_run for run in runs),
        seconds=sum(run.seconds for run in runs),
        started=min(run.started for run in runs),
        shards=sorted(shard for run in runs for shard in run.shards),
    )
    merged.stopped = _why_incomplete(merged, parts)
    return merged


def _refuse_foreign(parts: list[Part]) -> None:
    first, model = parts[0]
    for path, run in parts[1:]:
        for name, words in _SHARED.items():
            if (own := getattr(run, name)) != (other := getattr(model, name)):
                raise InputError(
                    f"{path} is of another run than {first}: its {words} is {own!r}, not {other!r}"
                )


def _refuse_repeated(parts: list[Part]) -> None:
    holders: dict[str, PathLike] = {}
    for path, run in parts:
        shards = (f"shard {shard}/{run.shard_count}" for shard in run.shards)
        for item in *shards, *(f"the test {result.name!r}" for result in run.results):
            if item in holders:
                raise InputError(f"{item} is in both {holders[item]} and {path}; give it once")
            holders[item] = path


def _why_incomplete(merged: CheckRun, parts: list[Part]) -> str:
    for path, run in parts:
        if run.stopped:
            return f"{path}: {run.stopped}" if parts[1:] else run.stopped
    if not merged.shards and parts[1:]:
        return "these reports do not say which shards they are"
    if not merged.shards:  # a failure stands, whatever other shards there were
        return "" if merged.exit_code else "the report does not say whether it is only a shard"
    count, present = merged.shard_count, set(merged.shards)
    if absent := count - len(present):
        missing = (f"{shard}/{count}" for shard in range(1, count + 1) if shard not in present)
        more = f" and {absent - _MOST_NAMED} more" * (absent > _MOST_NAMED)
        return f"there is no report of shard {', '.join(islice(missing, _MOST_NAMED))}{more}"
    if count > 1 and fingerprint(result.name for result in merged.results) != merged.fingerprint:
        return "the shards do not hold all the tests that were chosen"
    return ""
