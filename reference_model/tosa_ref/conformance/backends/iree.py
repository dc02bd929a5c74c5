"""IREE on the CPU."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tosa_ref.conformance.backends.base import Reply, ReplyKind, typed_inputs
from tosa_ref.conformance.backends.toolchain import (
    MLIR_FILE,
    Steps,
    Stopped,
    Toolchain,
    all_but,
    check_ending,
    check_interface,
    mlir_of,
)
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import BF16, FP8E4M3, FP8E5M2, INT4, Array
from tosa_ref.formats.mlir.spelling import element_type
from tosa_ref.formats.npy import npy_chunks, write_npy
from tosa_ref.formats.packing import pack, packed_size, unpack
from tosa_ref.graph import Tensor

_RAW = {BF16, FP8E4M3, FP8E5M2, INT4}  # IREE's .npy files have only NumPy's types
# The compiler leaves some of an operator's checks to the program that it makes.
_FAILED_CHECK = re.compile(r"FAILED_PRECONDITION; tosa\.\w+: ")

_COMPILE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


@dataclass
class IreeBackend(Toolchain):
    compiler: str
    runtime: str

    # Its input pipeline declares both profiles, EXT-DYNAMIC and EXT-DOUBLEROUND as its target, and
    # has passes of its own for control flow, variables and int48.
    claims = all_but(
        "EXT-INT4", "EXT-BF16", "EXT-FP8E4M3", "EXT-FP8E5M2", "EXT-FFT", "EXT-INEXACTROUND"
    )

    def execute(self, test: TestCase, steps: Steps) -> Reply:
        graph = test.graph
        check_interface(graph)
        source, module = steps.file(MLIR_FILE, mlir_of(graph)), steps.file("test.vmfb")
        steps.run([self.compiler, *_COMPILE_FLAGS, source, "-o", module], validates=True)
        inputs = [
            _input(array, graph.main.tensors.get(name), f"in{n}", steps)
            for n, (name, array) in enumerate(typed_inputs(test).items())
        ]
        files = [
            Path(steps.file(f"out{n}.{'bin' if tensor.dtype in _RAW else 'npy'}"))
            for n, tensor in enumerate(graph.outputs)
        ]
        run = [self.runtime, f"--module={module}", "--device=local-sync", "--function=main"]
        ending = steps.attempt([*run, *inputs, *(f"--output=@{file}" for file in files)])
        if ending.code == 1 and _FAILED_CHECK.search(ending.log):
            raise Stopped(ReplyKind.REJECTED, f"{Path(self.runtime).name} {ending}", ending.log)
        check_ending(ending, self.runtime, validates=False)
        results = {t.name: _as_npy(t, file) for t, file in zip(graph.outputs, files, strict=True)}
        return Reply(ReplyKind.RAN).with_files(results, {})

    def attachments(self, test: TestCase) -> dict[str, bytes]:
        return {MLIR_FILE: mlir_of(test.graph)}


def _input(array: Array, tensor: Tensor | None, stem: str, steps: Steps) -> str:
    if not (tensor and tensor.dtype in _RAW):
        return f"--input=@{steps.file(f'{stem}.npy', b''.join(npy_chunks(array)))}"
    spelt = "x".join([*map(str, array.shape), element_type(tensor.dtype).name])
    return f"--input={spelt}=@{steps.file(f'{stem}.bin', bytes(pack(array, tensor.dtype)))}"


def _as_npy(tensor: Tensor, file: Path) -> Path:
    """Raw bytes have no shape, so they take the declared one if their number allows."""
    if tensor.dtype in _RAW and file.exists():
        values = np.fromfile(file, tensor.dtype.numpy)
        if not tensor.is_dynamic and values.nbytes == packed_size(tensor.shape, tensor.dtype):
            values = unpack(file.read_bytes(), tensor.shape, tensor.dtype)
        write_npy(file, values)
    return file
