"""The summary for a terminal."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from tosa_ref.conformance.check.evidence import NO_RUN
from tosa_ref.conformance.check.labels import UNKNOWN
from tosa_ref.conformance.check.results import CheckResult, CheckRun, State
from tosa_ref.errors import counted, listing

Style = Callable[[str, State], str]


def _plain(text: str, state: State) -> str:
    return text


def news(run: CheckRun, verbose: bool = False, style: Style = _plain) -> Iterator[str]:
    """The tests that need attention, by operator and cause, with one example of each group."""
    groups: dict[tuple[State, str, str], list[CheckResult]] = defaultdict(list)
    for result in run.results:
        if result.is_news:
            operator = UNKNOWN if result.cause == NO_RUN else result.operator
            groups[result.state, operator, result.cause].append(result)
    for (state, operator, cause), results in sorted(groups.items()):
        types = ", ".join(sorted({result.type for result in results}))
        count = counted(len(results), "test")
        title, about = f"{operator}: {cause}", f"{count}: {types}"
        if operator == UNKNOWN:
            title, about = cause, count
        yield style(visible(title), state) + f" ({about})"
        for result in results if verbose or state is State.FIXED else results[:1]:
            yield from (f"  {visible(line)}" for line in _details(run, result, verbose))
        if operator == UNKNOWN and not verbose and results[1:]:  # the heading names nothing
            yield f"  and {listing(result.name for result in results[1:])}"
        yield ""


def last_line(run: CheckRun, style: Style = _plain) -> str:
    """The totals and, unless the exit code is 0, why it is not."""
    counts = run.counts
    totals = [style(f"{counts[s]} {label(s, counts[s])}", s) for s in State if counts[s]]
    line = f"{', '.join(totals) or 'no results'} in {run.seconds:.1f} s"
    return f"{line}: {visible(why_red(run))}" if run.exit_code else line


def why_red(run: CheckRun) -> str:
    """Why the exit code is not 0."""
    if run.stopped:
        return run.stopped + f"; {run.not_run} did not run" * bool(run.not_run)
    if run.counts[State.FAILED]:
        return "the backend fails"
    if run.counts[State.FIXED]:
        return "the list of known failures is out of date"
    return "not every test has a verdict"


def label(state: State, count: int) -> str:
    plurals = {State.ERROR: "errors", State.KNOWN: "known failures", State.FIXED: "now pass"}
    return state.value if count == 1 else plurals.get(state, state.value)


def _details(run: CheckRun, result: CheckResult, verbose: bool) -> Iterator[str]:
    if result.state is State.FIXED:
        yield f"{result.name}: {result.reason}"
        return
    yield result.name
    yield from (f"  {line}" for line in result.reason.splitlines()[: None if verbose else 2])
    if verbose:
        yield from (f"  | {line}" for line in result.log.splitlines())
    yield f"  repeat: {run.command_to_repeat(result)}"


def visible(text: str) -> str:
    """Users' text, with escapes for whatever a terminal would obey or XML cannot hold."""
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
