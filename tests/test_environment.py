import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import tosa_ref
from tests.raw_graphs import identity, single, tensor
from tosa_ref.evaluation.environment import evaluating


def threads():
    return [
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    ]


def test_of_overlapping_runs_the_last_to_end_lifts_the_blas_limit():
    before, first, second = threads(), evaluating(), evaluating()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(threads).result() == [1] * len(before)
        other.submit(second.__exit__, None, None, None).result()
        assert one.submit(threads).result() == threads() == before


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(enabled):
    data = tosa_ref.to_bytes(identity())
    (gc.enable if enabled else gc.disable)()
    try:
        tosa_ref.SubgraphTraverser(tosa_ref.load(data))
        with pytest.raises(tosa_ref.FileError):
            tosa_ref.load(data[:-20])
        with pytest.raises(tosa_ref.IllegalGraphError):
            tosa_ref.SubgraphTraverser(single("ADD", tensor("x"), tensor("y")))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
