"""Upstream MLIR: mlir-opt lowers a graph to loops, and mlir-runner runs those on the CPU."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosa_ref.conformance.backends.base import Reply, ReplyKind, typed_inputs
from tosa_ref.conformance.backends.toolchain import (
    MLIR_FILE,
    Steps,
    Stopped,
    Toolchain,
    all_but,
    check_interface,
    mlir_of,
)
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BOOL, Array
from tosa_ref.formats.mlir.spelling import tensor_type, type_text
from tosa_ref.graph import Graph, Tensor
from tosa_ref.workers.processes import MAX_PRINTED_BYTES

_VALIDATE = (
    "tosa-validate{profile=pro_int,pro_fp level=none extension=int16,int4,bf16,fp8e4m3,fp8e5m2,"
    "fft,variable,controlflow,dynamic,doubleround,inexactround}"
)
_FROM_TOSA = (
    "tosa-to-mlprogram,func.func(tosa-to-scf,tosa-optional-decompositions,canonicalize,"
    "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale=true},tosa-to-tensor)"
)
# Each operator of `main` gets a new buffer. To find which could share one takes minutes on a graph
# of some hundreds of operators.
_TO_LLVM = (
    "convert-elementwise-to-linalg,one-shot-bufferize{bufferize-function-boundaries "
    "no-analysis-func-filter=main allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map},"
    "convert-linalg-to-loops,convert-scf-to-cf,expand-strided-metadata,lower-affine,"
    "convert-math-to-llvm,convert-math-to-libm,convert-to-llvm,reconcile-unrealized-casts"
)


@dataclass
class MlirBackend(Toolchain):
    optimizer: str
    runner: str
    libraries: list[str]
    version: int | None  # of its syntax

    # Its lowering to linalg says that it takes neither INEXACT_ROUND nor zero points that are not
    # constants, and its lowering to LLVM has no fp8: it holds such values as bytes.
    claims = all_but("EXT-INEXACTROUND", "EXT-DYNAMIC", "EXT-FP8E4M3", "EXT-FP8E5M2")

    def execute(self, test: TestCase, steps: Steps) -> Reply:
        graph = test.graph
        check_interface(graph)
        source = steps.file(MLIR_FILE, mlir_of(graph, self.version))
        # The entry function is ours, so it joins only once the graph has been accepted.
        linalg = self._lower(source, f"{_VALIDATE},{_FROM_TOSA}", steps, validates=True)
        program = linalg.replace(b"func.func", _entry(graph).encode() + b"func.func", 1)
        llvm = self._lower(steps.file("linalg.mlir", program), _TO_LLVM, steps, validates=False)
        run = [self.runner, steps.file("llvm.mlir", llvm), "-e", "entry"]
        run += ["--entry-point-result=void", f"--shared-libs={','.join(self.libraries)}"]
        data = b"".join(array.tobytes() for array in typed_inputs(test).values())
        sizes = list(map(_size, graph.outputs))
        output = steps.run(run, stdin=data, most_output=sum(sizes) + MAX_PRINTED_BYTES)
        if len(output) != sum(sizes):
            reason = f"gave {len(output):,} bytes of results, not {sum(sizes):,}"
            raise Stopped(ReplyKind.BAD_OUTPUT, reason)
        starts = zip(graph.outputs, itertools.accumulate(sizes, initial=0), strict=False)
        return Reply(ReplyKind.RAN, results={t.name: _values(t, output, at) for t, at in starts})

    def attachments(self, test: TestCase) -> dict[str, bytes]:
        return {MLIR_FILE: mlir_of(test.graph, self.version)}

    def _lower(self, source: str, passes: str, steps: Steps, validates: bool) -> bytes:
        words = [self.optimizer, source, f"--pass-pipeline=builtin.module({passes})"]
        return steps.run(words, validates=validates, most_output=self.settings.max_tensor_bytes)


def _size(tensor: Tensor) -> int:
    """LLVM gives each element whole bytes, just as NumPy does."""
    return tensor.size * tensor.dtype.numpy.itemsize


def _values(tensor: Tensor, data: bytes, start: int) -> Array:
    """LLVM leaves undefined the bits of an element's bytes that its type does not use."""
    dtype = tensor.dtype
    if dtype is BOOL:
        return np.asarray(np.ndarray(tensor.shape, np.uint8, data, start) & 1, bool)
    values: Array = np.ndarray(tensor.shape, dtype.numpy, data, start)
    unused = 8 * values.itemsize - dtype.bits
    return np.asarray(values << unused >> unused) if unused else values


def _entry(graph: Graph) -> str:
    """mlir-runner passes no tensors, so this calls `main` on stdin and sends results to stdout."""
    if unsized := next((t for t in (*graph.inputs, *graph.outputs) if t.is_dynamic), None):
        reason = f"we can pass only known sizes, and {unsized.name!r} is {unsized.type}"
        raise Stopped(ReplyKind.UNTRANSLATED, reason)
    lines = [
        "func.func private @read(i32, i64, i64) -> i64",
        "func.func private @write(i32, i64, i64) -> i64",
        "func.func @entry() {",
        "%stdin = arith.constant 0 : i32",
        "%stdout = arith.constant 1 : i32",
    ]
    inputs = {f"%in{n}": tensor for n, tensor in enumerate(graph.inputs)}
    outputs = {f"%out{n}": tensor for n, tensor in enumerate(graph.outputs)}
    for name, tensor in inputs.items():
        lines += _buffer(name, tensor)
        lines += [
            f"func.call @read(%stdin, {name}_address, {name}_size) : (i32, i64, i64) -> i64",
            f"{name} = bufferization.to_tensor {name}_buffer restrict writable"
            f" : {_memref(tensor)} to {_tensor(tensor)}",
        ]
    types = (", ".join(map(_tensor, side.values())) for side in (inputs, outputs))
    call = "func.call @main({}) : ({}) -> ({})".format(", ".join(inputs), *types)
    lines.append(f"{', '.join(outputs)} = {call}" if outputs else call)
    for name, tensor in outputs.items():
        lines += _buffer(name, tensor)
        lines += [
            f"bufferization.materialize_in_destination {name} in writable {name}_buffer"
            f" : ({_tensor(tensor)}, {_memref(tensor)}) -> ()",
            f"func.call @write(%stdout, {name}_address, {name}_size) : (i32, i64, i64) -> i64",
        ]
    return "\n".join([*lines, "return", "}", ""])


def _buffer(name: str, tensor: Tensor) -> Iterator[str]:
    memref = _memref(tensor)
    yield f"{name}_buffer = memref.alloc() : {memref}"
    yield f"{name}_at = memref.extract_aligned_pointer_as_index {name}_buffer : {memref} -> index"
    yield f"{name}_address = arith.index_cast {name}_at : index to i64"
    yield f"{name}_size = arith.constant {_size(tensor)} : i64"


def _tensor(tensor: Tensor) -> str:
    return type_text(tensor_type(tensor.shape, tensor.dtype))


def _memref(tensor: Tensor) -> str:
    return "memref" + _tensor(tensor).removeprefix("tensor")
