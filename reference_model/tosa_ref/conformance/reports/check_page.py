"""A run of `check` as a page. Its summary is written here, and check_page.js draws the rest."""

from collections.abc import Iterator

from tosa_ref.conformance.check.labels import MODEL
from tosa_ref.conformance.check.results import CheckRun, State
from tosa_ref.conformance.reports.json_data import report_data
from tosa_ref.conformance.reports.outputs import drawable
from tosa_ref.conformance.reports.states import Look, tally
from tosa_ref.conformance.reports.text import label, why_red
from tosa_ref.dtypes import BOOL, DTYPES, DType
from tosa_ref.pages import Markup, asset, header, page, tag

_LOOKS = {  # worst first
    State.FAILED: Look("✕", "bad"),
    State.ERROR: Look("?", "odd"),
    State.FIXED: Look("↑", "info"),
    State.KNOWN: Look("!", "warn"),
    State.PASSED: Look("✓", "good", is_fine=True),
    State.SKIPPED: Look("○", "faint", is_fine=True),
}


def html_report(run: CheckRun) -> bytes:
    counts = run.counts
    totals = {state: f"{counts[state]:,} {label(state, counts[state])}" for state in counts}
    headline, tone = _headline(run, totals)
    types = sorted(DTYPES.values(), key=_column_order)
    data = {
        "suite": run.suite,
        "tests": list(map(drawable, report_data(run)["tests"])),
        "model": MODEL,
        "types": list(map(str, types)),
        "looks": {state: look._asdict() for state, look in _LOOKS.items()},
    }
    body = [
        header(headline, tone, _facts(run), *tally(_LOOKS, counts, totals)),
        tag("noscript", tag("section", *_names(run))),
    ]
    script = asset(__package__, "outputs.js", "list.js", "matrix.js", "check_page.js")
    return page(headline, body, data, script, asset(__package__, "report.css"))


def _column_order(dtype: DType) -> tuple[bool, bool, int]:
    """Integers from the narrowest, floats from the widest, and then the rarer types."""
    is_plain = not dtype.element and (dtype.is_integer or dtype.is_float or dtype is BOOL)
    width = -dtype.bits if dtype.is_float else dtype.bits
    return not is_plain, dtype.is_float, 0 if dtype is BOOL else width


def _headline(run: CheckRun, totals: dict[State, str]) -> tuple[str, str]:
    if run.stopped:
        return f"No verdict: {why_red(run)}", "odd"
    if news := [state for state in (State.FAILED, State.ERROR, State.FIXED) if state in totals]:
        return ", ".join(totals[state] for state in news), _LOOKS[news[0]].tone
    if State.KNOWN in totals:
        return "Nothing new has failed", "good"
    return "Every test that ran passed", "good"


def _facts(run: CheckRun) -> dict[str, object]:
    shards = f"{', '.join(map(str, run.shards))} of {run.shard_count}"
    if len(run.shards) == run.shard_count:
        shards = f"all {run.shard_count}" if run.shard_count > 1 else ""
    return {
        "Backend": run.backend,
        "Suite": run.suite,
        "Seed": run.seed,
        "Selection": run.selection or ("every test" if run.fingerprint else ""),
        "Shard": shards if run.shards else "not recorded",
        "Date": run.started,
        "Took": f"{run.seconds:.1f} s",
        "tosa-ref": run.version,
    }


def _names(run: CheckRun) -> Iterator[Markup]:
    """All that a reader without scripts gets, beside the header."""
    yield tag("p", "Allow scripts to search the tests and see their details.", class_="hint")
    for state, look in _LOOKS.items():
        results = [result for result in run.results if result.state is state]
        if results and not look.is_fine:
            items = (tag("li", tag("code", each.name), f": {each.cause}") for each in results)
            yield tag("h2", f"{look.sign} {label(state, len(results))}")
            yield tag("ul", *items)
