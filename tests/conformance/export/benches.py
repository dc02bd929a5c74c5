"""Two benches that judge by an export alone, and results on which to compare them with the judge.

`manifest_verdict` is written from docs/export.md, and `CBench` calls tosa_test.h.
"""

import ctypes
import json
import shutil
import subprocess

import numpy as np
import pytest

from tosa_ref.block_scaled import join
from tosa_ref.conformance.export import export_suite
from tosa_ref.conformance.judge import Reference
from tosa_ref.conformance.testcase import TestCase
from tosa_ref.dtypes import as_dtype, convert
from tosa_ref.formats.raw import codes_of, from_codes
from tosa_ref.formats.tensor_file import read_tensor
from tosa_ref.graph import Tensor

PASS, FAIL, UNDECIDED = 0, 2, 3
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

_SHIM = """
int check(size_t t, const void *const *results) { return tosa_check(tosa_tests[t], results, 0); }
const void *expected(size_t t, size_t output) { return tosa_tests[t]->outputs[output].expected; }
"""


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def compile_c(folder, source, output, *options):
    """With every file of an export. As one unit, that is much quicker."""
    text = "".join(path.read_text() for path in sorted(folder.glob("*.c"))) + source
    command = ["cc", *STRICT, *options, "-I", folder, "-o", output, "-x", "c", "-"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[:2000]
    return output


class CBench:
    def __init__(self, folder):
        self.names = [entry["name"] for entry in manifest(folder)["tests"]]
        library = compile_c(folder, _SHIM, folder / "bench.so", "-shared", "-fPIC", "-nostdlib")
        self.library = ctypes.CDLL(str(library))
        self.library.expected.restype = ctypes.c_void_p

    def expected(self, name, output, size):
        index = map(ctypes.c_size_t, (self.names.index(name), output))
        return ctypes.string_at(self.library.expected(*index), size)

    def verdict(self, name, results):
        """None stands for NULL, in place of `results` or of one of them."""
        arrays = [None if array is None else array.tobytes() for array in results or ()]
        pointers = results and (ctypes.c_char_p * len(arrays))(*arrays)
        return self.library.check(ctypes.c_size_t(self.names.index(name)), pointers)


class Files:
    """One test of an export that has a file for each tensor."""

    def __init__(self, folder, entry):
        self.entry = entry
        stated = [entry["tensors"][output["name"]] for output in entry["outputs"]]
        self.tensors = [Tensor("", tuple(t["shape"]), as_dtype(t["type"])) for t in stated]

        def read(file, tensor, dtype=None):
            typed = Tensor("", tensor.shape, as_dtype(dtype or tensor.dtype))
            return np.ravel(read_tensor(folder / file, typed))

        def limits(stated, tensor):
            found = {key: read(stated[key], tensor) for key in ("low", "high")}
            if "special" in stated:
                found["special"] = read(stated["special"], tensor, "int8")
            if statistics := stated.get("statistics"):
                for key in "reference", "unit":
                    found[key] = read(statistics[key], tensor, "int64").view(np.float64)
            return stated | found

        self.expected = list(map(read, (o["expected"] for o in entry["outputs"]), self.tensors))
        self.limit_sets = [list(map(limits, s["outputs"], self.tensors)) for s in entry["limits"]]

    def by_name(self, results):
        """As the judge takes them: block-scaled values are joined to their scales."""
        names = [output["name"] for output in self.entry["outputs"]]
        arrays = {
            n: r.reshape(t.shape) for n, r, t in zip(names, results, self.tensors, strict=True)
        }
        for name in names:
            if scales := self.entry["tensors"][name].get("scales"):
                arrays[name] = join(arrays[name], arrays.pop(scales))
        return arrays


@np.errstate(all="ignore")
def manifest_verdict(files, results):
    if not any(all(map(_is_within, results, limits)) for limits in files.limit_sets):
        return FAIL
    return UNDECIDED if files.entry["undecided"] else PASS


def _is_within(result, limits):
    value, low, high = (_numbers(a, limits) for a in (result, limits["low"], limits["high"]))
    passes = (low <= value) & (value <= high)
    if "special" in limits:
        zero, negative = value == 0, np.signbit(value)
        kinds = zero & ~negative, zero & negative, value == np.inf, value == -np.inf, value != value
        for bit, is_kind in enumerate(kinds):
            passes = np.where(is_kind, limits["special"] >> bit & 1, passes)
    if not passes.all() or not (statistics := limits.get("statistics")):
        return passes.all()
    errors = ((value - limits["reference"]) / limits["unit"])[limits["special"] & 16 == 0]
    return (
        abs(errors.sum()) <= statistics["max_sum"] and errors @ errors <= statistics["max_squares"]
    )


def _numbers(array, limits):
    if array.dtype.kind in "bi":
        return array.view(f"u{array.itemsize}") if limits.get("unsigned") else array
    return convert(array, np.dtype(np.float64))


def candidates(files, rng, count):
    """Results at the limits, a step to each side of them, and with special values."""
    yield files.expected
    for limits in files.limit_sets:
        for key in "low", "high":
            yield [
                np.where(_numbers(o["low"], o) <= _numbers(o["high"], o), o[key], expected)
                for o, expected in zip(limits, files.expected, strict=True)
            ]
    for _ in range(count):
        results, output = [a.copy() for a in files.expected], rng.integers(len(files.expected))
        dtype, limits = files.tensors[output].dtype, files.limit_sets[-1][output]
        if rng.random() < 0.7:
            limits = files.limit_sets[0][output]
        index = _unusual_element(limits, results[output].size, rng)
        if dtype.is_float and rng.random() < 0.4:
            value = convert(rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan], 1), dtype.numpy)
        else:
            code = codes_of(limits[rng.choice(["low", "high"])][index : index + 1], dtype).item()
            step = int(rng.integers(-1, 2))
            value = from_codes(np.array([(code + step) % 2**dtype.bits], np.uint64), dtype)
        results[output][index] = value[0]
        yield results


def _unusual_element(limits, size, rng):
    unusual = np.flatnonzero(limits.get("special", 0))
    return rng.choice(unusual) if unusual.size and rng.random() < 0.5 else rng.integers(size)


def compared(tests, folder, count, format="raw"):
    """For each result of each test: the verdicts of the two benches, and the judge's exit code."""
    for each in "c", format:
        assert all(outcome.entry for outcome in export_suite(tests, folder / each, each))
    bench, rng = CBench(folder / "c"), np.random.default_rng(0)
    for test, entry in zip(tests, manifest(folder / format)["tests"], strict=True):
        if entry["expect"] != "results":
            continue
        files, reference = Files(folder / format, entry), Reference(TestCase.read(test.read()))
        for index, expected in enumerate(files.expected):
            assert bench.expected(test.name, index, expected.nbytes) == expected.tobytes()
        with np.errstate(all="ignore"):
            tried = list(candidates(files, rng, count))
        for results in tried:
            verdicts = bench.verdict(test.name, results), manifest_verdict(files, results)
            yield test.name, *verdicts, reference.judge(files.by_name(results)).ruling.exit_code
