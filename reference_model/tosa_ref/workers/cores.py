"""How much of the machine a process uses, unless it is told."""

import os

from tosa_ref.errors import InputError

THREADS_VARIABLE = "TOSA_REF_THREADS"


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def default_threads() -> int:
    if not (text := os.environ.get(THREADS_VARIABLE)):
        return usable_cores()
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"{THREADS_VARIABLE} must be a whole number from 1 up, not {text!r}")
    return int(text)
