"""Files that are taken for a model and that we do not read: what each is, and what to do."""

import re

from tosa_ref.errors import FileError

_ZIP = rb"PK\x03\x04.*"  # and then the name of one of its first members
_FROM_PYTORCH = "Load it in PyTorch, and export the model with torch.onnx.export"
_FROM_TENSORFLOW = "Convert it to a .tflite file with tf.lite.TFLiteConverter"

# How each starts, what it is, and the way to a file that we read.
_UNREAD = (
    (
        rb"....ET\d\d",
        "an ExecuTorch program (.pte)",
        "Lower the model again with ExecuTorch's Arm backend, and call "
        "dump_intermediate_artifacts_to(FOLDER) on its compile spec: that writes .tosa files",
    ),
    (_ZIP + rb"/data\.pkl", "a PyTorch checkpoint or TorchScript archive", _FROM_PYTORCH),
    (rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "a PyTorch checkpoint", _FROM_PYTORCH),
    (
        _ZIP + rb"(/data/weights/|/archive_format|serialized_exported_program)",
        "a program saved by torch.export (.pt2)",
        _FROM_PYTORCH,
    ),
    (_ZIP + rb'"keras_version"', "a Keras model", _FROM_TENSORFLOW),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras model", _FROM_TENSORFLOW),
    (rb"\x08\x01\x12[\x80-\xff]+[\x00-\x7f]\n", "a TensorFlow SavedModel", _FROM_TENSORFLOW),
    (rb"\n.{1,2}\n.{2,200}\x12(\x0bPlaceholder|\x05Const)", "a TensorFlow graph", _FROM_TENSORFLOW),
    (
        rb'....\0\0\0\0\{"',
        "a safetensors file, which has weights and no graph",
        "Load it into its model, and export that to ONNX",
    ),
    (rb"GGUF", "a GGUF file, which has weights and no graph", "Export the model itself to ONNX"),
    (rb"....ORTM", "a model in ONNX Runtime's own format", "Use the .onnx file that it came from"),
    (rb"VGF1", "a VGF file of Arm's ML SDK", "Use the TOSA that its model converter was given"),
    (
        rb"\x93NUMPY|PK\x03\x04.{26}[^\0]+\.npy",
        "a file of NumPy's tensors",
        "Name the graph first, and give tensors with --inputs",
    ),
    (
        rb"version https://git-lfs",
        "a pointer that Git LFS left in place of the file",
        "Fetch the file with `git lfs pull`",
    ),
)


def refuse_unread(data: bytes) -> None:
    for start, kind, advice in _UNREAD:
        if re.match(start, data[:1024], re.DOTALL):
            raise FileError(f"not a TOSA graph: it is {kind}. {advice}")
