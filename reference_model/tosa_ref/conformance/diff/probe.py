"""Getting tensors out of a backend."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from tosa_ref.conformance.backends import Backend, Reply, ReplyKind
from tosa_ref.conformance.diff.model import giving
from tosa_ref.conformance.judge.compare import in_storage_type
from tosa_ref.conformance.settings import Settings
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import FP32, INT32, Array, DType, convert
from tosa_ref.editing import Names
from tosa_ref.graph import Graph, Operator, Tensor
from tosa_ref.ops.cast import Cast
from tosa_ref.passes.extract import expose
from tosa_ref.target import SPECS


@dataclass
class Probe:
    """A backend, and what has been learnt about the types that it can output."""

    backend: Backend
    settings: Settings
    widened: set[DType] = field(default_factory=set)  # it outputs these only after a CAST
    hidden: set[DType] = field(default_factory=set)  # and these not at all
    one_output: bool = False  # it fails on a graph with a few outputs, so each gets its own run
    on_run: Callable[[], object] = lambda: None

    def show(self, test: TestCase, names: Iterable[str]) -> Reply:
        """A reply with these tensors among its results."""
        if not self.one_output:
            return self.run(test, names)
        results: dict[str, Array] = {}
        for name in names:
            if not (reply := self.run(_giving(test, name))).ran:
                return reply
            results |= reply.results
        return Reply(ReplyKind.RAN, results=results)

    def run(self, test: TestCase, exposed: Iterable[str] = ()) -> Reply:
        graph = expose(test.graph, exposed)
        narrow = [tensor for tensor in graph.outputs if tensor.dtype in self.widened]
        casts = _cast_outputs(graph, narrow)
        reply = self.backend.run(TestCase(graph, test.inputs), self.settings.timeout)
        self.on_run()
        for tensor, name in casts.items() if reply.ran else ():
            reply.results[tensor.name] = _narrowed(reply.results.pop(name), tensor.dtype)
        return reply

    def run_adapting(self, test: TestCase) -> Reply:
        """Run a graph. Its outputs may have types that the backend cannot put in a .npy file."""
        reply = self.run(test)
        awkward = {t.dtype for t in test.graph.outputs if not hasattr(np, t.dtype.storage)}
        widened = self.widened | set(filter(_wider, awkward))
        if reply.ran or widened == self.widened:
            return reply
        if not (retried := replace(self, widened=widened).run(test)).ran:
            return reply
        self.widened = widened
        return retried

    def learn_types(self, test: TestCase, tensors: Iterable[Tensor]) -> None:
        """Find the types that cannot be exposed, from one tensor of each."""
        for dtype, tensor in {tensor.dtype: tensor for tensor in tensors}.items():
            if not self._shows(test, tensor):
                cast = replace(self, widened=self.widened | {dtype})
                works = _wider(dtype) and cast._shows(test, tensor)
                (self.widened if works else self.hidden).add(dtype)

    def notes(self) -> list[str]:
        cast = "The backend cannot output {}, so those tensors were read through a CAST."
        lost = "The backend cannot output {}, so the operators on both sides were judged together."
        pairs = (cast, self.widened), (lost, self.hidden)
        notes = [text.format(", ".join(sorted(map(str, types)))) for text, types in pairs if types]
        if self.one_output:
            notes.append(
                "The backend allows few outputs, so each tensor came from a run of its own."
            )
        return notes

    def _shows(self, test: TestCase, tensor: Tensor) -> bool:
        reply = self.run(_giving(test, tensor.name))
        return reply.ran and typed(reply.results[tensor.name], tensor) is not None


def _giving(test: TestCase, name: str) -> TestCase:
    return TestCase(giving(test.graph, [name]), test.inputs)


def typed(result: Array, tensor: Tensor) -> Array | None:
    return in_storage_type(result, tensor.dtype)


def _wider(dtype: DType) -> DType | None:
    """A type to which `dtype` can be cast without loss."""
    wide = FP32 if dtype.is_float else INT32
    rows = (row.types for row in Cast.signature.types if row.need.since == SPECS[0])
    return wide if (dtype, wide) in rows else None


def _cast_outputs(graph: Graph, tensors: list[Tensor]) -> dict[Tensor, str]:
    """Make `graph` return wider copies of `tensors` in their place, and give the copies' names."""
    main, names = graph.main, Names(graph)
    casts = {tensor: names.fresh(f"{tensor.name}_wide") for tensor in tensors}
    for tensor, name in casts.items():
        main.tensors[name] = Tensor(name, tensor.shape, _wider(tensor.dtype) or tensor.dtype)
        main.operators.append(Operator(Cast.op, (tensor.name,), (name,)))
    main.outputs = tuple(casts.get(main.tensors[name], name) for name in main.outputs)
    return casts


def _narrowed(result: Array, dtype: DType) -> Array:
    """The specification rounds a result that was kept more precisely to nearest."""
    wide = in_storage_type(result, _wider(dtype) or dtype)
    with np.errstate(all="ignore"):
        return result if wide is None else convert(wide, dtype.numpy)
