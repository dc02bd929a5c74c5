"""A number and a colour for each operator, as Model Explorer's `--node_data_paths` takes them."""

import json
import math
from collections.abc import Mapping

Place = tuple[str, int]  # an operator's block, and its position there

PALE, YELLOW, ORANGE, RED = "#e6f4ea", "#fdeaa8", "#f9b572", "#f2766b"

_LARGEST = 1e9  # JSON has no infinity


def node_data(name: str, values: Mapping[Place, float], colours: Mapping[float, str] = {}) -> bytes:
    """`colours` are by the largest value that each is for. Without them, the largest is reddest."""
    limits = [{"value": _finite(limit), "bgColor": colour} for limit, colour in colours.items()]
    gradient = [{"stop": 0, "bgColor": "#ffffff"}, {"stop": 1, "bgColor": RED}]
    style = {"thresholds": limits} if colours else {"gradient": gradient}
    results: dict[str, dict[str, object]] = {}
    for (block, position), value in values.items():
        # These are the ids of Arm's adapter, which has a graph for each region of the file.
        results.setdefault(block, {})[f"{block}/op{position}"] = {"value": _finite(value)}
    graphs = {block: {"name": name, "results": nodes, **style} for block, nodes in results.items()}
    return json.dumps(graphs, indent=1).encode() + b"\n"


def _finite(value: float) -> float:
    return _LARGEST if math.isnan(value) else min(max(value, -_LARGEST), _LARGEST)
