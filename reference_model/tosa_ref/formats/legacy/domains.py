"""Recipes for operators that took values which 1.0 has since made unpredictable."""

import numpy as np

from tosa_ref.dtypes import BOOL, INT8, INT16, INT32
from tosa_ref.formats.legacy.rewriter import Rewriter


def logical_shift(old: Rewriter) -> None:
    """Every type could be shifted by up to 31, so the narrow ones are shifted as int32."""
    input1, input2, output = old.operands(2)
    amounts, bits = old.value(input2), output.dtype.bits
    narrow = output.dtype in (INT8, INT16) and input1.dtype is input2.dtype is output.dtype
    if not narrow or (amounts is not None and amounts.max(initial=0) < bits):
        old.keep()
        return
    wide = [old.emit("CAST", [t], old.like(t, "int32", INT32)) for t in (input1, input2)]
    if old.old.op == "LOGICAL_RIGHT_SHIFT":
        mask = old.constant("mask", np.full((1,) * input1.rank, (1 << bits) - 1), INT32)
        wide[0] = old.emit("BITWISE_AND", [wide[0], mask], old.like(wide[0], "masked"))
    shifted = old.emit(old.old.op, wide, old.like(output, "shifted", INT32))
    old.emit("CAST", [shifted], output)  # keeps the low bits


def power(old: Rewriter) -> None:
    """The base could be negative. For constant whole exponents, its sign is applied afterwards."""
    base, exponent, output = old.operands(2)
    known = old.value(exponent) if exponent.dtype.is_float else None
    with np.errstate(invalid="ignore"):
        parity = None if known is None else known.astype(np.float64) % 2
    if parity is None or not np.isin(parity, (0, 1)).all():
        old.keep()
        return
    operands = [old.emit("ABS", [base], old.like(base, "abs")), exponent]
    if not parity.any():
        old.emit("POW", operands, output)
        return
    positive = old.emit("POW", operands, old.like(output, "magnitude"))
    factors = old.constant("sign", 1 - 2 * parity, exponent.dtype), old.constant("shift", [0], INT8)
    signed = old.emit("MUL", [positive, *factors], old.like(output, "signed"))
    zero = old.constant("zero", np.zeros((1,) * base.rank), base.dtype)
    negative = old.emit("GREATER", [zero, base], old.like(base, "negative", BOOL))
    old.emit("SELECT", [negative, signed, positive], output)
