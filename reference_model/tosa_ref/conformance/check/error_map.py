"""Where in a tensor the wrong elements lie, small enough to draw."""

from typing import Any

import numpy as np

from tosa_ref.conformance.judge import Judgement
from tosa_ref.dtypes import Array

MAX_CELLS = 48  # along one axis


def describe_output(judgement: Judgement) -> dict[str, Any]:
    picture = {} if judgement.failed is None else {"map": error_map(judgement.failed)}
    return judgement.to_json() | picture


def error_map(failed: Array) -> dict[str, Any]:
    """The share of wrong elements along each axis, and over the two most telling axes.

    A share is a digit: 0 only if nothing is wrong there, and 9 only if everything is.
    """
    axes = [axis for axis, size in enumerate(failed.shape) if size > 1]
    along = {axis: _shares(failed, [axis]) for axis in axes}
    # Errors that gather at some indices of an axis say more than those that are spread evenly.
    telling = sorted(axes, key=lambda a: (np.ptp(along[a]).round(2), failed.shape[a]))
    plane = sorted(telling[-2:])
    return {
        "shape": list(failed.shape),
        "along": [{"axis": axis, "cells": _digits(along[axis])} for axis in axes],
        "plane": plane,
        "rows": list(map(_digits, _shares(failed, plane))) if len(plane) == 2 else [],
    }


def _shares(failed: Array, axes: list[int]) -> Array:
    others = tuple(axis for axis in range(failed.ndim) if axis not in axes)
    shares: Array = np.asarray(failed.mean(axis=others))
    for axis, size in enumerate(shares.shape):
        cells = min(size, MAX_CELLS)
        edges = np.arange(cells + 1) * size // cells
        widths = np.diff(edges).reshape(-1, *[1] * (shares.ndim - axis - 1))
        shares = np.add.reduceat(shares, edges[:-1], axis) / widths
    return shares


def _digits(shares: Array) -> str:
    return "".join(map(str, np.where(shares == 1, 9, np.ceil(shares * 8)).astype(int)))
