"""`check` for a compiler that is slow to start: it gets many small tests as one graph.

A test that does not pass there goes again alone. Only a graph's outputs are judged, so use `diff`
on a test that fails or is doubtful. Each result is added to a file as a line of JSON, and a run
that is started again goes on where it stopped. The order is random, but for the largest tests
coming last, so a run that is cut short is a sample.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tosa_ref.conformance.backends import Backend, Reply, parse_backend, parse_pass
from tosa_ref.conformance.check.results import CheckResult, State
from tosa_ref.conformance.check.suite import Selection, SuiteEntry, find_tests
from tosa_ref.conformance.check.trial import check_test
from tosa_ref.conformance.needs import unmet_needs
from tosa_ref.conformance.settings import TIMEOUT, Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.graph import MAIN, Block, Graph


class Member(NamedTuple):
    entry: SuiteEntry
    test: TestCase


@dataclass
class Answered(Backend):
    """A backend whose reply is known already."""

    reply: Reply
    name = "answered"
    is_live = False

    def run(self, test: TestCase, timeout: float = TIMEOUT) -> Reply:
        return self.reply


def operator_count(test: TestCase) -> int:
    return sum(bool(operator.inputs) for operator in test.graph.operators())


def can_share(member: Member, backend: Backend) -> bool:
    """Whether it is a legal graph of one block, with no state, that the backend claims."""
    graph = member.test.graph
    if member.entry.read().expected_failure or len(graph.blocks) > 1:
        return False
    if any(tensor.variable for tensor in graph.tensors()):
        return False
    return not (backend.claims and unmet_needs(member.test, Settings(target=backend.claims)))


def in_batch(index: int, name: str) -> str:
    return f"t{index}_{name}"


def merged(tests: list[TestCase]) -> TestCase:
    """One graph that holds the tests side by side."""
    main, inputs = Block(MAIN), {}
    for index, test in enumerate(tests):
        block = test.graph.main
        new = {name: in_batch(index, name) for name in block.tensors}
        main.tensors |= {new[n]: replace(t, name=new[n]) for n, t in block.tensors.items()}
        for operator in block.operators:
            reads, writes = (
                tuple(new[n] for n in ns) for ns in (operator.inputs, operator.outputs)
            )
            main.operators.append(replace(operator, inputs=reads, outputs=writes))
        main.inputs += tuple(new[name] for name in block.inputs)
        main.outputs += tuple(new[name] for name in block.outputs)
        inputs |= {new[name]: value for name, value in test.inputs.items()}
    return TestCase(Graph({MAIN: main}, max(test.graph.version for test in tests)), inputs)


def check_batch(batch: list[Member], backend: Backend, timeout: float) -> Iterator[CheckResult]:
    if len(batch) == 1:
        entry, test = batch[0]
        yield check_test(entry, Answered(backend.run(test, timeout)), Settings())
        return
    reply = backend.run(merged([member.test for member in batch]), timeout)
    if not reply.ran:
        half = len(batch) // 2
        yield from check_batch(batch[:half], backend, timeout)
        yield from check_batch(batch[half:], backend, timeout)
        return
    for index, member in enumerate(batch):
        own = {
            name: reply.results[in_batch(index, name)] for name in member.test.graph.main.outputs
        }
        result = check_test(member.entry, Answered(replace(reply, results=own)), Settings())
        if result.went_wrong:
            (alone,) = check_batch([member], backend, timeout)
            result = alone if alone.went_wrong else _only_in(batch, result)
        yield result


def _only_in(batch: list[Member], result: CheckResult) -> CheckResult:
    """It still fails: the batch is a legal graph too."""
    names = " ".join(member.entry.name for member in batch)
    return replace(result, cause=f"{result.cause}, only in its batch", log=names)


def batches(entries: list[SuiteEntry], backend: Backend, most: int) -> Iterator[list[Member]]:
    """Of at most `most` operators each, unless one test has more."""
    batch, size, large = list[Member](), 0, list[SuiteEntry]()
    for entry in random.Random(0).sample(entries, len(entries)):
        member = Member(entry, TestCase.read(entry.read()))
        count = operator_count(member.test)
        if count > most:
            large.append(entry)
        elif not can_share(member, backend):
            yield [member]
        elif size + count <= most:
            batch, size = [*batch, member], size + count
        else:
            yield batch
            batch, size = [member], count
    if batch:
        yield batch
    for entry in large:
        yield [Member(entry, TestCase.read(entry.read()))]


def states_in(results: Path) -> dict[str, State]:
    records = map(json.loads, results.read_text("utf-8").splitlines())
    return {record["name"]: State(record["state"]) for record in records}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("results", type=Path, help="the file to add the results to")
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--backend")
    subject.add_argument("--pass", dest="command")
    parser.add_argument("--kind", choices=["positive", "negative"])
    parser.add_argument("--operators", type=int, default=90, help="the most in one batch")
    parser.add_argument("--timeout", type=float, default=300)
    args = parser.parse_args()

    backend = parse_pass(args.command) if args.command else parse_backend(args.backend)
    entries = Selection(kind=args.kind).choose(find_tests(args.suite))
    with args.results.open("a", encoding="utf-8", buffering=1) as file:
        done = states_in(args.results)
        left = [entry for entry in entries if entry.name not in done]
        for batch in batches(left, backend, args.operators):
            for result in check_batch(batch, backend, args.timeout):
                file.write(json.dumps(asdict(result)) + "\n")
    for state, count in Counter(states_in(args.results).values()).most_common():
        print(f"{count:6} {state}")


if __name__ == "__main__":
    main()
