"""A transformer from one of PyTorch's exporters, and the other's quantised by ONNX Runtime."""

from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from benchmarks.quantized_pairs import FORMS, first_output, load, measure

EXPORTS = Path(__file__).parents[1] / "importers" / "onnx" / "exports"


@pytest.mark.parametrize("form", FORMS)
def test_every_layer_of_a_sound_model_is_matched_and_found_sound(form, tmp_path):
    reference, quantized = EXPORTS / "vit_dynamo.onnx", tmp_path / "quantized.onnx"
    inputs = {"x": np.load(EXPORTS / "vit_script.npz")["x"]}
    FORMS[form](EXPORTS / "vit_script.onnx", quantized, inputs)
    comparison = tosa_ref.compare(load(reference, inputs), load(quantized, inputs), inputs)
    assert comparison.products == (10, 10) and not comparison.unmatched
    assert 30 < comparison.worst[0].own_snr < 45  # as 8 bits give
    real, given = first_output(reference, inputs), first_output(quantized, inputs)
    expected = 10 * np.log10(np.sum(real**2) / np.sum((real - given) ** 2))
    assert comparison.outputs[0].snr == pytest.approx(expected, abs=0.5)


def test_each_damaged_product_of_a_transformer_is_named_first(tmp_path):
    found = measure(EXPORTS / "bert_dynamo.onnx", FORMS["products"], 6, tmp_path / "q.onnx")
    assert "6 of 6 named first" in found
