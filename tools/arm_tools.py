"""Arm's tools, as a black box."""

import json
import os
import subprocess
from pathlib import Path

import tosa_ref
from tosa_ref.formats.tensor_file import read_tensors


def write_test(graph, inputs, folder, external_data=False):
    """Write a graph, its inputs and a desc.json. Returns the file name of each output."""
    tosa_ref.save(graph, folder / "test.tosa", external_data=external_data)
    for index, array in enumerate(inputs):
        tosa_ref.write_npy(folder / f"in{index}.npy", array)
    files = {name: f"out{index}.npy" for index, name in enumerate(graph.main.outputs)}
    descriptor = {
        "tosa_file": "test.tosa",
        "ifm_name": list(graph.main.inputs),
        "ifm_file": [f"in{index}.npy" for index in range(len(inputs))],
        "ofm_name": list(files),
        "ofm_file": list(files.values()),
    }
    (folder / "desc.json").write_text(json.dumps(descriptor))
    return files


class ArmTools:
    def __init__(self, environment):
        self.bin = Path(environment).absolute() / "bin"
        self.package = next(self.bin.parent.glob("lib/*/site-packages/tosa_tools"))
        self.model = self.package / "bin/tosa_reference_model"
        self.verifier = self.package / "bin/tosa_verify"
        self.flatc = self.package / "bin/flatc"
        self.schema = self.package / "bin/tosa.fbs"

    def call(self, *arguments, **options):
        environment = os.environ | {"TOSA_MODEL_NO_BACKTRACE": "1"}
        command = [str(argument) for argument in arguments]
        return subprocess.run(command, capture_output=True, text=True, env=environment, **options)

    def run(self, graph, inputs, folder, *flags, external_data=False):
        """The exit code and, by name, the outputs of Arm's model in their raw encodings."""
        files = write_test(graph, inputs, folder, external_data)
        code = self.call(self.model, "--test_desc", folder / "desc.json", *flags).returncode
        if code:
            return code, {}
        return code, read_tensors(
            {n: folder / file for n, file in files.items()}, graph.main.tensors
        )
