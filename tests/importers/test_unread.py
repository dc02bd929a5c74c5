"""A file that we do not read is named for what it is."""

import io
import zipfile

import numpy as np
import pytest

import tosa_ref


def archive(name, contents=""):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as file:
        file.writestr(name, contents)
    return stream.getvalue()


def saved(save):
    save(stream := io.BytesIO(), np.ones(2))
    return stream.getvalue()


FILES = [
    (b"\x20\0\0\0ET12eh00", r"ExecuTorch program \(\.pte\).*dump_intermediate_artifacts_to"),
    (archive("model/data.pkl"), r"PyTorch checkpoint.*torch\.onnx\.export"),
    (archive("model/data/weights/weight_0"), r"torch\.export"),
    (archive("metadata.json", '{"keras_version": "3.1.0"}'), "Keras model.*TFLiteConverter"),
    (b"\x89HDF\r\n\x1a\n", "HDF5"),
    (b"\x08\x01\x12\xa5\x8e\x03\n\x90\x08", "SavedModel"),  # ONNX's files start much the same
    (b"\n4\n\x01x\x12\x0bPlaceholder", "TensorFlow graph"),
    (b'{\0\0\0\0\0\0\0{"w":{"dtype":"F32"', "safetensors"),  # its length is JSON's first byte
    (b"GGUF\x03\0\0\0", "GGUF"),
    (b"\x14\0\0\0ORTM", "ONNX Runtime"),
    (b"VGF1\0\0", "VGF"),
    (saved(np.save), "NumPy's tensors.*--inputs"),
    (saved(np.savez), "NumPy's tensors"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
]


@pytest.mark.parametrize(("data", "message"), FILES, ids=[message for _, message in FILES])
def test_it_is_named(data, message):
    with pytest.raises(tosa_ref.FileError, match=message):
        tosa_ref.load(data)


def test_any_other_archive_is_not_guessed_at():
    with pytest.raises(tosa_ref.FileError, match="it is not a TOSA flatbuffer"):
        tosa_ref.load(archive("notes.txt"))
