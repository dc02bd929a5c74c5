"""Large graphs are mapped, and a change to the file never gives a result."""

import mmap
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tosa_ref
from tests.command_line import cli
from tosa_ref import FileError, SubgraphTraverser
from tosa_ref.formats import mapping

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it maps no files")


def model(value):
    b = tosa_ref.Builder()
    weights = np.full(mapping.LEAST_BYTES, value, np.int8)
    return b.build({"y": b.tosa.reduce_max(b.const(weights), axis=0)})


@pytest.fixture
def path(tmp_path):
    tosa_ref.save(model(1), tmp_path / "model.tosa")
    return tmp_path / "model.tosa"


@pytest.fixture
def no_lease(monkeypatch):
    """As on macOS, or for another user's file."""
    monkeypatch.setattr(mapping, "_lease", lambda *_: False)


def is_mapped(graph):
    (value,) = (tensor.value for tensor in graph.tensors() if tensor.value is not None)
    while isinstance(value, np.ndarray):
        value = value.base
    return isinstance(getattr(value, "obj", value), mmap.mmap)


def overwrite(path):
    """In place, and with the size and time that it had."""
    status = path.stat()
    time.sleep(0.02)  # a tick of the file system's clock
    with path.open("r+b") as file:
        file.write(tosa_ref.to_bytes(model(2)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_graph_is_a_copy_of_its_file_unless_mapping_is_asked_for(path):
    with tosa_ref.mapped_files():
        assert is_mapped(tosa_ref.load(path))
    graph = tosa_ref.load(path)
    overwrite(path)
    assert tosa_ref.run(graph)["y"] == 1


def test_a_change_is_an_error_whatever_else_went_wrong(path, no_lease):
    with pytest.raises(FileError, match="written to while in use"), tosa_ref.mapped_files():
        tosa_ref.load(path)
        overwrite(path)
        raise tosa_ref.UnpredictableError("because of the change")


def test_a_command_writes_nothing_after_a_change(path, no_lease, monkeypatch):
    run = SubgraphTraverser.run
    monkeypatch.setattr(SubgraphTraverser, "run", lambda *a, **k: overwrite(path) or run(*a, **k))
    code, _, err = cli("--graph", path, "--output-dir", path.parent)
    assert (code, list(path.parent.iterdir())) == (3, [path])
    assert "model.tosa was written to while in use" in err


@pytest.mark.parametrize("leases", [True, False])
def test_replacing_the_file_does_no_harm(path, leases, request):
    if not leases:
        request.getfixturevalue("no_lease")
    with tosa_ref.mapped_files():
        graph = tosa_ref.load(path)
        time.sleep(0.02)
        tosa_ref.save(model(2), path)
        assert tosa_ref.run(graph)["y"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_writer_that_would_cut_the_file_short_waits_until_we_have_stopped(path):
    size = path.stat().st_size
    with pytest.raises(FileError, match="written to while in use"), tosa_ref.mapped_files():
        tosa_ref.load(path)
        try:
            writer = subprocess.Popen([sys.executable, "-c", f"open({str(path)!r}, 'w')"])
            time.sleep(30)
        finally:
            size_then = path.stat().st_size
    assert (size_then, writer.wait(), path.stat().st_size) == (size, 0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_file_that_is_open_for_writing_is_read(path):
    with path.open("r+b"), tosa_ref.mapped_files():
        assert not is_mapped(tosa_ref.load(path))


def test_loading_many_files_does_not_use_up_the_descriptors(path):
    before = len([*Path("/dev/fd").iterdir()])
    with tosa_ref.mapped_files():
        for _ in range(50):
            assert tosa_ref.run(tosa_ref.load(path))["y"] == 1
        assert len([*Path("/dev/fd").iterdir()]) < before + 20


def test_an_inner_block_writes_nothing_after_a_change_to_an_outer_ones_file(path, no_lease):
    with pytest.raises(FileError, match="written to while in use"), tosa_ref.mapped_files():
        graph = tosa_ref.load(path)
        overwrite(path)
        with tosa_ref.mapped_files():
            tosa_ref.save(graph, path.with_name("copy.tosa"))
    assert list(path.parent.iterdir()) == [path]
