"""Activations, and the elementary functions that TOSA lacks. Narrow floats are done in fp32."""

import math
from collections.abc import Callable

from tosa_ref.builder import Builder, Value
from tosa_ref.builder.lowerings.steps import emit
from tosa_ref.importers.onnx.handlers.numerics import in_fp32
from tosa_ref.importers.onnx.node import Node, built_by, handles, require

Unary = Callable[[Value], Value]

handles("Relu")(built_by(Builder.relu))
handles("Sigmoid")(built_by(Builder.sigmoid))
handles("Tanh")(built_by(Builder.tanh))


@handles("PRelu", since=7)
def _prelu(n: Node, x: Value, slope: Value) -> Value:
    require(x.dtype.is_float, "is not supported for integers")  # its product would wrap around
    return n.g.prelu(x, slope)


def _unary(op: str) -> Callable[[Unary], Unary]:
    def register(function: Unary) -> Unary:
        handles(op)(lambda n, x: in_fp32(function, x))
        return function

    return register


def _odd(function: Unary, x: Value) -> Value:
    """An odd function, from its values for magnitudes."""
    g = x.builder
    y = function(g.abs(x))
    return g.select(x < 0, -y, g.select(x == 0, x, y))


@_unary("Log1p")
def log1p(x: Value) -> Value:
    """`x / (u - 1)` makes up for the rounding of `u`."""
    g, u = x.builder, x + 1
    log = emit("LOG", u)
    return g.select(u == 1, x, g.select(x < 1, log * (x / (u - 1)), log))


@_unary("Expm1")
def _expm1(x: Value) -> Value:
    g, u = x.builder, emit("EXP", x)
    return g.select(u == 1, x, g.select(g.abs(x) < 1, (u - 1) * (x / emit("LOG", u)), u - 1))


@_unary("Softplus")
def _softplus(x: Value) -> Value:
    """ONNX's body overflows from 89."""
    return x.builder.relu(x) + log1p(emit("EXP", -x.builder.abs(x)))


@_unary("Tan")
def _tan(x: Value) -> Value:
    return emit("SIN", x) / emit("COS", x)


@_unary("Cosh")
def _cosh(x: Value) -> Value:
    half = emit("EXP", x.builder.abs(x) * 0.5)  # exp(x) overflows before the result does
    return half * 0.5 * half + 0.5 / half / half


@_unary("Sinh")
def _sinh(x: Value) -> Value:
    return _cosh(x) * emit("TANH", x)


@_unary("Atanh")
def _atanh(x: Value) -> Value:
    return _odd(lambda a: log1p((a + a) / (1 - a)) * 0.5, x)


@_unary("Asinh")
def _asinh(x: Value) -> Value:
    g = x.builder
    return _odd(lambda a: _log_of_twice(a, log1p(a + a * a / (1 + g.sqrt(1 + a * a)))), x)


@_unary("Acosh")
def _acosh(x: Value) -> Value:
    g, t = x.builder, x - 1
    return g.select(x < 1, math.nan, _log_of_twice(x, log1p(t + g.sqrt(t * (x + 1)))))


def _log_of_twice(x: Value, otherwise: Value) -> Value:
    """What Asinh and Acosh come to where a square might overflow."""
    return x.builder.select(x > 2.0**16, emit("LOG", x) + math.log(2), otherwise)


@_unary("Atan")
def _atan(x: Value) -> Value:
    g = x.builder

    def of_magnitude(a: Value) -> Value:
        t = g.select(a > 1, 1 / a, a)
        angle = t / (1 + 0.28 * t * t)  # within 0.005
        for _ in range(2):  # Newton's method, on the tangent of the error
            sin, cos = emit("SIN", angle), emit("COS", angle)
            angle = angle + (t * cos - sin) / (cos + t * sin)
        return g.select(a > 1, math.pi / 2 - angle, angle)

    return _odd(of_magnitude, x)


@_unary("Asin")
def _asin(x: Value) -> Value:
    return _atan(x / x.builder.sqrt((1 - x) * (1 + x)))


@_unary("Acos")
def _acos(x: Value) -> Value:
    return _atan(x.builder.sqrt((1 - x) / (1 + x))) * 2
