"""Arm's ML SDK for Vulkan: a converter to its own format, and a runner of scenarios."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosa_ref.conformance.backends.base import Reply, ReplyKind, typed_inputs
from tosa_ref.conformance.backends.toolchain import (
    Steps,
    Stopped,
    Toolchain,
    all_but,
    check_interface,
)
from tosa_ref.conformance.testcase import GRAPH, TestCase
from tosa_ref.formats.npy import npy_chunks
from tosa_ref.workers.processes import MAX_PRINTED_BYTES


@dataclass
class VulkanBackend(Toolchain):
    converter: str
    dumper: str
    runner: str
    env: dict[str, str]  # for the runner: where the emulation layers and the driver are

    # It compiles to SPIR-V's instruction set TOSA.001000.1. That has no control flow and no
    # variables. The converter says that it cannot take zero points that are not constants.
    claims = all_but("EXT-CONTROLFLOW", "EXT-VARIABLE", "EXT-DYNAMIC")

    def execute(self, test: TestCase, steps: Steps) -> Reply:
        check_interface(test.graph)
        source, model = steps.file(GRAPH, test.graph_bytes()), steps.file("test.vgf")
        steps.run([self.converter, "-i", source, "-o", model], validates=True)
        dump = [self.dumper, "-i", model, "--scenario-template"]
        template = steps.run(dump, most_output=MAX_PRINTED_BYTES)
        try:
            scenario = json.loads(template)
            results = dict(zip(test.graph.main.outputs, _fill_in(scenario), strict=True))
        except (ValueError, LookupError, TypeError) as error:
            reason = f"the scenario from vgf_dump is not as the graph needs: {error!r:.200}"
            raise Stopped(ReplyKind.BAD_OUTPUT, reason) from None
        for position, array in enumerate(typed_inputs(test).values()):
            steps.file(_file(position), b"".join(npy_chunks(array)))
        run = [self.runner, "--scenario", steps.file("run.json", json.dumps(scenario).encode())]
        steps.run([*run, "--output", str(steps.folder), "--log-level", "error"], env=self.env)
        files = {name: Path(steps.file(file)) for name, file in results.items()}
        return Reply(ReplyKind.RAN).with_files(files, {})


def _file(binding: int) -> str:
    return f"binding{binding}.npy"


def _fill_in(scenario: dict[str, Any]) -> list[str]:
    """Give a template one tensor and one file for each binding. Returns those of the outputs.

    An input's binding is its position in the graph, which the template's own numbers are not once
    an unused input has been dropped. An output that folds into an input or another output shares
    its binding, and the template would put both there.
    """
    listed = (resource["tensor"] for resource in scenario["resources"] if "tensor" in resource)
    tensors = {tensor["uid"]: tensor for tensor in listed}
    dispatch = scenario["commands"][0]["dispatch_graph"]
    kept, outputs = dict[int, Any](), []
    for binding in dispatch["bindings"]:
        tensor, file = tensors[binding["resource_ref"]], _file(binding["id"])
        role = "src" if "src" in tensor else "dst"
        if role == "dst":
            outputs.append(file)
        if kept.setdefault(binding["id"], binding) is binding:
            tensor[role] = file
        else:
            del tensor[role]
    dispatch["bindings"] = list(kept.values())
    return outputs
