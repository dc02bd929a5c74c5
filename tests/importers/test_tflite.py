"""TensorFlow Lite, through the real converter."""

import sys

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tests.formats.mlir.test_real_files import check_results
from tests.importers.tflite_files import INT8, chain

needs_converter = pytest.mark.skipif(sys.platform == "darwin", reason="it has no wheel for macOS")


@needs_converter
def test_real_models_give_litert_s_results(shared):
    files = sorted(shared.glob("mlir/*/*.tflite"))
    assert len(files) >= 3
    for file in files:
        check_results(tosa_ref.load(file), file.parent)


@needs_converter
def test_a_run_keeps_the_names_of_the_model(tmp_path):
    (tmp_path / "m").write_bytes(chain(["RELU", "QUANTIZE"], [3], INT8, [0.5, 0.5, 0.25]))
    np.save(tmp_path / "t0.npy", np.int8([-4, 3, 100]))
    assert cli(tmp_path / "m", "--inputs", tmp_path / "t0.npy", "--output-dir", tmp_path)[0] == 0
    assert np.load(tmp_path / "t2.npy").tolist() == [0, 6, 127]


@needs_converter
def test_operators_are_located_by_the_model_and_not_by_the_mlir():
    graph = tosa_ref.load(chain(["RELU", "QUANTIZE"], [3], INT8, [0.5, 0.5, 0.25]))
    assert {"t2"} <= {operator.location for operator in graph.operators()} <= {"", "t1", "t2"}
    assert not any(operator.position for operator in graph.operators())


@needs_converter
def test_a_custom_operator_is_left_to_the_user():
    class Twice(tosa_ref.CustomOperator):
        domain, name = "TFL", "Twice"

        def eval(self, x):
            return [2 * x]

    graph = tosa_ref.load(chain(["ABS", "Twice"], [1]))
    assert tosa_ref.run(graph, [[-1.5]], operators=tosa_ref.operator_table(Twice))["t2"] == [3]


REFUSED = {
    r"no TOSA for MATRIX_DIAG \(2 times\)\.": chain(["MATRIX_DIAG", "ABS", "MATRIX_DIAG"], [2, 2]),
    "compiled for an Ethos-U": chain(["ethos-u"], [2]),
    r"failed \(exited with code 1\): couldn't parse flatbuffer": chain(["ABS"], [2])[:60],
}


@needs_converter
@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_converted_is_named(message):
    with pytest.raises(tosa_ref.TosaError, match=message) as caught:
        tosa_ref.load(REFUSED[message])
    assert caught.value.exit_code == 3


def test_without_the_converter_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    with pytest.raises(tosa_ref.UnsupportedError, match=r"pip install 'tosa-ref\[tflite\]'"):
        tosa_ref.load(chain(["ABS"], [2]))
