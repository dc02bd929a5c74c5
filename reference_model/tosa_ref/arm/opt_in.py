"""Importing this module calls `install()`, so `pytest -p tosa_ref.arm.opt_in` needs no edits."""

from tosa_ref.arm import install

install()
