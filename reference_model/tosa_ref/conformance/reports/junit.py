"""JUnit XML. It has a failure or an error if, and only if, the exit code is not 0."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tosa_ref.conformance.check.results import CheckResult, CheckRun, State
from tosa_ref.conformance.reports.text import visible, why_red

_TAGS = {
    State.FAILED: "failure",
    State.FIXED: "failure",
    State.ERROR: "error",
    State.SKIPPED: "skipped",
    State.KNOWN: "skipped",
}


def junit_report(run: CheckRun) -> bytes:
    results = run.results.copy()
    if run.stopped:
        results.append(CheckResult("(the run)", State.ERROR, "stopped", why_red(run)))
    tags = Counter(_TAGS.get(result.state) for result in results)
    totals = {
        "tests": str(len(results)),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "time": f"{run.seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=visible(f"{run.suite} on {run.backend}"))
    suite.set("skipped", str(tags["skipped"]))  # Jenkins's schema allows it only here
    suite.extend(_case(run, result) for result in results)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _case(run: CheckRun, result: CheckResult) -> Element:
    names = {"classname": visible(result.operator), "name": visible(result.name)}
    case = Element("testcase", names, time=f"{result.seconds:.3f}")
    if tag := _TAGS.get(result.state):
        message, text = result.reason.partition("\n")[0], result.reason
        if result.state is State.KNOWN:
            message = f"known failure: {message}"
        if result.name in run.folders or result.repeat:
            text += f"\nrepeat: {run.command_to_repeat(result)}"
        SubElement(case, tag, type=result.cause, message=visible(message)).text = _lines(text)
    if result.log:
        SubElement(case, "system-out").text = _lines(result.log)
    return case


def _lines(text: str) -> str:
    return "\n".join(map(visible, text.splitlines()))
