import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.command_line import contents
from tosa_ref import FileError, load
from tosa_ref.formats.files import file_names, write_files

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and devices")


def test_a_safe_name_keeps_its_file():
    names = file_names(["a/b", "a_b", "A:b", "..", "CON", "y"], ".npy", taken=["Y.npy"])
    stems = ["a_b_2", "a_b", "A_b_3", "_.", "_CON", "y_2"]
    assert list(names.values()) == [f"{stem}.npy" for stem in stems]


def test_an_interruption_changes_nothing(tmp_path):
    def interrupted():
        yield b"half"
        raise KeyboardInterrupt

    (tmp_path / "a").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        write_files({tmp_path / "a": [b"new"], tmp_path / "b": interrupted()})
    assert contents(tmp_path) == {tmp_path / "a": b"earlier"}


def test_a_kill_in_mid_write_leaves_only_hidden_files(tmp_path):
    script = """if True:
        import time, pathlib, tosa_ref.formats.files as files
        def slow():
            yield bytes(100_000)
            print(flush=True)
            time.sleep(60)
        files.write_files({pathlib.Path("a"): [b"new"], pathlib.Path("b"): slow()})
    """
    (tmp_path / "a").write_bytes(b"earlier")
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()
    visible = {path.name: data for path, data in contents(tmp_path).items() if path.name[0] != "."}
    assert visible == {"a": b"earlier"}


def test_one_file_cannot_be_the_folder_of_another(tmp_path):
    (tmp_path / "a").write_bytes(b"earlier")
    with pytest.raises(FileError, match="is not a file"):
        write_files({tmp_path / name: [b"new"] for name in ("a", "b", "b/c")})
    assert contents(tmp_path) == {tmp_path / "a": b"earlier"}


@posix
def test_read_only_folder():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a").write_bytes(b"earlier")
        folder.chmod(0o555)
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with pytest.raises(FileError, match="Permission denied"):
                write_files({folder / "a": [b"new"]})
        finally:
            os.seteuid(user)
        assert contents(folder) == {folder / "a": b"earlier"}


@posix
def test_a_link_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "precious").write_bytes(b"earlier")
    (tmp_path / "link").symlink_to("precious")
    write_files({tmp_path / "link": [b"new"]})
    assert contents(tmp_path) == {tmp_path / "precious": b"earlier", tmp_path / "link": b"new"}


@posix
def test_a_device_is_not_read():
    with pytest.raises(FileError, match="it is a device"):
        load(os.devnull)
