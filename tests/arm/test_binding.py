import subprocess
import sys

import numpy as np
import pytest

import tosa_ref
from tosa_ref import arm as binding
from tosa_ref.arm import GraphStatus


def doubling(dtype):
    b = tosa_ref.Builder()
    x = b.input("x", (1, 2), dtype)
    return tosa_ref.to_bytes(b.build({"y": b.tosa.add(x, x)}))


def test_outputs_are_a_list_with_a_status():
    keywords = {
        "verbosity": "MED",
        "initialize_variable_tensor_from_numpy": True,
        "debug_mode": None,
    }
    (y,), status = binding.run(doubling("int32"), [np.int32([1, -2])], **keywords)
    assert (y.tolist(), y.dtype, status) == ([[2, -4]], np.int32, GraphStatus.TOSA_VALID)


def test_bf16_comes_and_goes_as_bits():
    (y,), _ = binding.run(doubling("bf16"), [np.uint16([[0x3F80, 0xC000]])])
    assert y.dtype == "V2" and y.flags.c_contiguous
    assert y.view(np.uint16).tolist() == [[0x4000, 0xC080]]


def test_precise_mode_gives_fp64():
    (y,), _ = binding.run(doubling("fp16"), [np.float16([[65504, 1]])], precise_mode=1)
    assert y.dtype == np.float64 and y.tolist() == [[131008, 2]]


def test_an_unpredictable_run_has_that_status():
    outputs, status = binding.run(doubling("int32"), [np.int32([[2**30, 0]])])
    assert status == GraphStatus.TOSA_UNPREDICTABLE and outputs[0].shape == (1, 2)


@pytest.mark.parametrize(
    ("data", "inputs"),
    [(doubling("int32"), [np.float32([[1, 2]])]), (doubling("int32"), []), (b"junk", [])],
)
def test_bad_arguments_raise_value_error(data, inputs):
    with pytest.raises(ValueError, match="error: "):
        binding.run(data, inputs)


def test_the_stand_in_is_opt_in():
    script = (
        "import sys, tosa_ref.arm; assert 'tosa_reference_model' not in sys.modules;"
        "import tosa_ref.arm.opt_in, tosa_reference_model as m; assert m.run is tosa_ref.arm.run"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
