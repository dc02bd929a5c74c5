"""How well `compare` does on a model and what ONNX Runtime's quantiser makes of it.

    python -m benchmarks.quantized_pairs MODEL.onnx [MODEL.onnx ...] [--layers N]

MODEL.npz has the inputs, as `tools/onnx_exports.py` writes it. For each form, this prints the
products matched, the output's ratio beside ONNX Runtime's, and how often a layer whose weights
were rounded to 3 bits is named first.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization

import tosa_ref

PRODUCTS = "Conv", "Gemm", "MatMul"


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self._left = [inputs]

    def get_next(self):
        return self._left.pop() if self._left else None


def static(source: Path, result: Path, inputs, **options) -> None:
    """QDQ, with a scale for each channel where the opset has that."""
    opset = onnx.load(source, load_external_data=False).opset_import[0].version
    reader = OneSample(inputs)
    quantization.quantize_static(source, result, reader, per_channel=opset >= 13, **options)


def products(source: Path, result: Path, inputs) -> None:
    """The same, with all but the products left in floats, as is usual for a transformer."""
    static(source, result, inputs, op_types_to_quantize=list(PRODUCTS))


def dynamic(source: Path, result: Path, inputs) -> None:
    quantization.quantize_dynamic(source, result)


FORMS = {form.__name__: form for form in (static, products, dynamic)}


def first_output(file: Path, inputs) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options).run(None, inputs)[0].astype(np.float64)


def load(file: Path, inputs) -> tosa_ref.Graph:
    return tosa_ref.load(file, shapes={name: array.shape for name, array in inputs.items()})


def weights_by_node(model: onnx.ModelProto, quantized: onnx.ModelProto) -> dict:
    """The integer weights of each of the float model's products, unless they are shared."""
    tensors = {tensor.name: tensor for tensor in quantized.graph.initializer}
    uses = [name for node in model.graph.node for name in node.input]
    products = (node for node in model.graph.node if node.op_type in PRODUCTS)
    names = {n.name: f"{n.input[1]}_quantized" for n in products if uses.count(n.input[1]) == 1}
    return {node: tensors[name] for node, name in names.items() if name in tensors}


def measure(file: Path, quantize, layers: int, scratch: Path) -> str:
    model, arrays = onnx.load(file), np.load(file.with_suffix(".npz"))
    inputs = {each.name: arrays[each.name] for each in model.graph.input}
    quantize(file, scratch, inputs)
    real, given = first_output(file, inputs), first_output(scratch, inputs)
    expected = 10 * np.log10(np.sum(real**2) / np.sum((real - given) ** 2))
    reference, quantized = load(file, inputs), onnx.load(scratch)
    sound = tosa_ref.compare(reference, load(scratch, inputs), inputs)
    weights = [*weights_by_node(model, quantized).items()]
    chosen, misses = np.random.default_rng(0).permutation(len(weights))[:layers], []
    for node, tensor in (weights[index] for index in chosen):
        old = numpy_helper.to_array(tensor)
        new = (np.rint(old / 32).clip(-4, 3) * 32).astype(old.dtype)
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
        onnx.save(quantized, scratch)
        tensor.CopyFrom(numpy_helper.from_array(old, tensor.name))
        worst = tosa_ref.compare(reference, load(scratch, inputs), inputs).worst[0]
        if f"({node})" not in worst.label + worst.reference_label:
            misses.append(f"\n    {node}: {worst.label} has {worst.own_snr:.1f} dB")
    ratio = f"{sound.outputs[0].snr:.1f}" if sound.outputs else "no"
    return (
        f"{sound.products[0]} of {sound.products[1]} matched; {ratio} dB, and ONNX Runtime has "
        f"{expected:.1f}; {len(chosen) - len(misses)} of {len(chosen)} named first\n"
        f"    undamaged: {sound.headline}{''.join(misses)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--layers", type=int, default=10, help="the most to damage in each")
    parser.add_argument("--form", choices=FORMS, action="append")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for file in arguments.models:
            for form in arguments.form or FORMS:
                found = measure(file, FORMS[form], arguments.layers, Path(folder, "q.onnx"))
                print(f"{file.stem}, {form}: {found}", flush=True)


if __name__ == "__main__":
    main()
