"""Takes one measurement in a fresh process, and prints it as JSON.

This file runs in Arm's environment too, so it imports nothing of ours at the top. Its own process
stays small, because a child's peak memory starts from that of its parent.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

SLOW_SECONDS = 1.5


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_ms(action: Callable[[], object], least: int = 5, seconds: float = 0.3) -> float:
    """After one run to warm up, the median of at least `least` runs and `seconds` of them.

    Something that takes over SLOW_SECONDS runs only once, and over a tenth of that three times.
    """
    first = seconds_of(action)
    least = 3 if first > SLOW_SECONDS / 10 else least
    times, end = [first] if first > SLOW_SECONDS else [], time.perf_counter() + seconds
    while first <= SLOW_SECONDS and (len(times) < least or time.perf_counter() < end):
        times.append(seconds_of(action))
    return statistics.median(times) * 1e3


def read_test(folder: str) -> tuple[bytes, list]:
    import numpy as np

    fields = json.loads(Path(folder, "desc.json").read_text())
    inputs = [np.load(Path(folder, file)) for file in fields["ifm_file"]]
    return Path(folder, fields["tosa_file"]).read_bytes(), inputs


def ours(folder: str, checkout: str) -> dict[str, float]:
    sys.path.insert(0, f"{checkout}/reference_model")
    import tosa_ref

    data, inputs = read_test(folder)
    once = median_ms(lambda: tosa_ref.run(tosa_ref.load(data), inputs))
    traverser = tosa_ref.SubgraphTraverser(tosa_ref.load(data))
    return {"once": once, "prepared": median_ms(lambda: traverser.run(inputs))}


def blas(folder: str, checkout: str) -> dict[str, float]:
    """The matrix products of a run alone, shared among the cores with nothing between them."""
    sys.path.insert(0, f"{checkout}/reference_model")
    import numpy as np

    import tosa_ref
    from tosa_ref.evaluation.environment import evaluating
    from tosa_ref.ops.dot_product import Accumulator
    from tosa_ref.workers.threads import share

    products, matmul, stand_ins = [], Accumulator.matmul, {}

    def noting(accumulator: Accumulator, *pair: np.ndarray) -> np.ndarray:
        kind = tuple((matrix.shape, matrix.strides, matrix.dtype) for matrix in pair)
        products.append(stand_ins.setdefault(kind, pair))
        return matmul(accumulator, *pair)

    data, inputs = read_test(folder)
    Accumulator.matmul = noting
    tosa_ref.run(tosa_ref.load(data), inputs)
    with evaluating():
        return {"once": median_ms(partial(share, lambda pair: np.matmul(*pair), products))}


def sweep(run: Callable[[bytes, list], object], folders: tuple[str, ...]) -> dict[str, float]:
    tests = ((Path(folder).name, read_test(folder)) for folder in folders)
    return {name: median_ms(partial(run, *test), least=3, seconds=0.03) for name, test in tests}


def our_sweep(precise: str, *folders: str) -> dict[str, float]:
    import tosa_ref

    run = partial(tosa_ref.run, precise=json.loads(precise))
    return sweep(lambda data, inputs: run(tosa_ref.load(data), inputs), folders)


def binding_sweep(precise: str, *folders: str) -> dict[str, float]:
    from tosa_tools import tosa_reference_model as model

    return sweep(partial(model.run, precise_mode=json.loads(precise)), folders)


def command(*words: str) -> dict[str, float]:
    once = median_ms(lambda: subprocess.run(words, check=True, capture_output=True), seconds=0.5)
    return {"once": once, "mb": _peak_mb_of_children()}


def memory(*words: str) -> dict[str, float]:
    subprocess.run(words, check=True, capture_output=True)
    return {"mb": _peak_mb_of_children()}


def _peak_mb_of_children() -> float:
    import resource

    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / unit


def measure(
    python: Path | str, function: Callable, *arguments: object, **settings: str
) -> dict[str, float]:
    words = [python, "-I", __file__, function.__name__, *arguments]
    environment = os.environ | {"TOSA_MODEL_NO_BACKTRACE": "1"} | settings
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{function.__name__} failed: {done.stderr[-500:]}")
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*sys.argv[2:])
    print("\n" + json.dumps(result), flush=True)
    os._exit(0)  # so that nothing left in the buffers of Arm's library follows the result
