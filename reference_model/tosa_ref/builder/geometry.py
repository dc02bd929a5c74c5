"""From ONNX's description of a sliding window to TOSA's, whose strides must divide exactly."""

from typing import NamedTuple

from tosa_ref.builder.arguments import Integers, check, choice, flag, paddings, per_axis
from tosa_ref.graph import Shape

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


class Window(NamedTuple):
    """One spatial axis. The defaults make an axis of size 1, on which nothing happens."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    outputs: int = 1

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window passes the input's end. Negative if some input is not used."""
        return (self.outputs - 1) * self.stride + self.extent - self.before - self.size


def sliding(
    sizes: Shape,
    kernel: Shape,
    strides: Integers,
    pads: Integers,
    dilations: Integers,
    auto_pad: str,
    ceil_mode: bool = False,
) -> list[Window]:
    """The windows of a convolution or a pool."""
    windows, auto_pad = _given(sizes, kernel, strides, pads, dilations, auto_pad)
    for index, window in enumerate(windows):
        if auto_pad.startswith("SAME"):
            overhang = window._replace(outputs=-(-window.size // window.stride)).overhang
            window = _shared(window, max(overhang, 0), auto_pad)
        padded = window.before + window.size + window.after
        steps, rest = divmod(padded - window.extent, window.stride)
        if flag("ceil_mode", ceil_mode) and auto_pad == "NOTSET":
            steps += rest > 0
            steps -= steps * window.stride >= window.before + window.size  # it starts in padding
        message = "has a window of {} on axis {}, which is only {} long with its padding"
        check(steps >= 0, message, window.extent, index + 2, padded)
        windows[index] = window._replace(outputs=steps + 1)
    return windows


def spreading(
    sizes: Shape,
    kernel: Shape,
    strides: Integers,
    pads: Integers,
    dilations: Integers,
    auto_pad: str,
    output_padding: Integers,
    output_shape: Integers | None,
) -> list[Window]:
    """The windows of a transposed convolution: `before` and `after` come off its full result."""
    windows, auto_pad = _given(sizes, kernel, strides, pads, dilations, auto_pad)
    extras = per_axis("output_padding", output_padding, len(sizes), least=0)
    wanted = None if output_shape is None else per_axis("output_shape", output_shape, len(sizes))
    if wanted is None and auto_pad.startswith("SAME"):
        wanted = tuple(window.size * window.stride for window in windows)
    for index, (window, extra) in enumerate(zip(windows, extras, strict=True)):
        full = (window.size - 1) * window.stride + window.extent
        if wanted:
            total = full + extra - wanted[index]
            window = _shared(window, total, auto_pad)
        outputs = full + extra - window.before - window.after
        check(outputs > 0, "has pads that leave nothing of axis {}", index + 2)
        windows[index] = window._replace(after=window.after - extra, outputs=outputs)
    return windows


def _given(
    sizes: Shape,
    kernel: Shape,
    strides: Integers,
    pads: Integers,
    dilations: Integers,
    auto_pad: str,
) -> tuple[list[Window], str]:
    count, auto_pad = len(sizes), choice("auto_pad", auto_pad, _AUTO_PADS)
    befores, afters = zip(*paddings(pads, count), strict=True)
    check(min(befores + afters) >= 0, "has negative pads in {}", befores + afters)
    check(auto_pad == "NOTSET" or not any(befores + afters), "takes pads or auto_pad, not both")
    steps = per_axis("strides", strides, count), per_axis("dilations", dilations, count)
    return list(map(Window, sizes, kernel, *steps, befores, afters)), auto_pad


def _shared(window: Window, total: int, auto_pad: str) -> Window:
    """`total` as padding before and after. A negative one all goes after."""
    before = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
    return window._replace(before=before, after=total - before)
