"""Exports models with both of PyTorch's exporters: python tools/onnx_exports.py small|large FOLDER

Each gives NAME.onnx, and NAME.npz with its inputs and ONNX Runtime's results. The small ones have
random weights, and are in tests/importers/onnx/exports. The large ones are downloaded.
Needs torch, transformers, onnxscript and onnxruntime.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from torch import nn
from torch.nn.functional import interpolate

BOTH = "script", "dynamo"


class Calling(nn.Module):
    def __init__(self, function, model=None):
        super().__init__()
        self.function, self.model = function, model

    def forward(self, x):
        return self.function(self.model, x)


def plain(model):
    return Calling(lambda model, x: model(x)[0], model)


def text(model):
    return Calling(lambda model, x: model(x, attention_mask=x > 0, use_cache=False)[0], model)


def tokens(count, vocabulary):
    return torch.randint(1, vocabulary, (2, count))


def doubling(x):
    while bool(x.abs().sum() < 1000):
        x = x * 2
    return x + 1 if bool(x.mean() > 0) else x - 1


def recurrent(layers, x):
    y, (h, c) = layers[0](x)
    return *layers[1](y), h, c


def resized(_, x):
    return (
        interpolate(x, scale_factor=2),
        interpolate(x, scale_factor=0.6),
        interpolate(x, (7, 4), mode="bilinear", align_corners=True),
        interpolate(x, scale_factor=1.7, mode="bicubic"),
        nn.functional.avg_pool2d(x, 4, 3, 1, ceil_mode=True),
    )


def small():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "initializer_range": 0.5}
    words = {"vocab_size": 20, "max_position_embeddings": 8, **sizes}
    resnet = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1])
    vit = hf.ViTConfig(image_size=8, patch_size=4, **sizes)
    whisper = hf.WhisperConfig(
        num_mel_bins=4, d_model=12, encoder_layers=1, encoder_ffn_dim=8, max_source_positions=5
    )
    layers = nn.ModuleList([nn.LSTM(3, 2, bidirectional=True), nn.GRU(4, 3, batch_first=True)])
    yield "resnet", plain(hf.ResNetForImageClassification(resnet)), torch.randn(2, 3, 16, 16), BOTH
    yield "vit", plain(hf.ViTForImageClassification(vit)), torch.randn(1, 3, 8, 8), BOTH
    yield "gpt2", text(hf.GPT2LMHeadModel(hf.GPT2Config(**words))), tokens(6, 20), BOTH
    yield "bert", text(hf.BertModel(hf.BertConfig(**words))), tokens(6, 20), BOTH
    yield "whisper", plain(hf.WhisperModel(whisper).encoder), torch.randn(1, 4, 10), BOTH
    yield "recurrent", Calling(recurrent, layers), torch.randn(4, 2, 3), BOTH
    yield "resize", Calling(resized), torch.randn(1, 2, 9, 8), BOTH
    yield "loop", torch.jit.script(doubling), torch.randn(2, 3), ["script"]


def large():
    classifier, image = hf.AutoModelForImageClassification.from_pretrained, (1, 3, 224, 224)
    yield "resnet50", plain(classifier("microsoft/resnet-50")), torch.randn(image), BOTH
    yield "vit", plain(classifier("google/vit-base-patch16-224")), torch.randn(image), BOTH
    gpt = hf.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    yield "distilgpt2", text(gpt), tokens(16, 50000), BOTH
    whisper = hf.WhisperModel.from_pretrained("openai/whisper-tiny")
    yield "whisper", plain(whisper.encoder), torch.randn(1, 80, 3000), BOTH


def export(path, model, x, dynamo):
    if isinstance(model, nn.Module):
        model.eval()
    options = {"input_names": ["x"], "dynamo": dynamo}
    if not dynamo:  # so that the file computes its shapes
        options["dynamic_axes"] = {"x": {0: "batch"}}
    torch.onnx.export(model, (x,), path, **options)
    stored = onnx.load(path, load_external_data=False)
    for node in stored.graph.node:  # these hold stack traces
        del node.metadata_props[:]
        node.doc_string = ""
    path.write_bytes(stored.SerializeToString())
    record(path, {"x": x.numpy()})


def record(path, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    results = dict(zip(names, session.run(None, inputs), strict=True))
    np.savez(path.with_suffix(".npz"), **inputs, **results)


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": torch.randn(1, 3, 224, 224).numpy()} for _ in range(4))

    def get_next(self):
        return next(self.feeds, None)


def quantize(source, path):
    """QDQ, with int8 throughout and a scale for each filter."""
    quantization.quantize_static(source, path, Images(), per_channel=True)
    record(path, Images().get_next())


def main(kind, folder):
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, x, exporters in {"small": small, "large": large}[kind]():
        for exporter in exporters:
            export(folder / f"{name}_{exporter}.onnx", model, x, exporter == "dynamo")
    if kind == "large":
        quantize(folder / "resnet50_script.onnx", folder / "resnet50_qdq.onnx")
        path, ids = folder / "minilm.onnx", tokens(16, 30000).numpy()
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        mask = (np.arange(16) < [[16], [10]]).astype(np.int64)
        record(path, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
