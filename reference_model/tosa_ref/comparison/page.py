"""A comparison as one HTML page, with a plot of the layers."""

import math
from collections.abc import Iterator, Mapping

from tosa_ref.comparison.result import Comparison, Layer, in_db
from tosa_ref.pages import Markup, asset, header, now, page, tag

# Widths are in percent and heights in pixels, so the plot fits a phone and its text keeps its size.
_TOP, _PLOT, _GAP, _BARS, _BOTTOM = 12, 260, 34, 56, 22  # heights
_MOST_TICKS = 8  # along the layers
_HIGHEST = 160  # dB; fp32 itself has about 150


def comparison_page(comparison: Comparison, facts: Mapping[str, object]) -> bytes:
    """`facts` go under the headline: the names of the graphs and of the data."""
    summary = [tag("p", line) for line in comparison.summary()]
    notes = [tag("p", f"Note: {note}.", class_="hint") for note in comparison.notes]
    body = [
        header(comparison.headline, "info", {**facts, "Date": now()}, *summary, *notes),
        tag("section", tag("h2", "Along the graph"), _legend(), _plot(comparison)),
        tag("section", tag("h2", "The worst first"), _table(comparison)),
    ]
    lists = [*comparison.gaps(), ("Samples that failed", [*map(str, comparison.failures)])]
    for heading, items in lists:
        if items:
            entries = tag("ul", *(tag("li", item) for item in items))
            body.append(tag("section", tag("h2", heading), entries))
    return page(comparison.headline, body, style=asset(__package__, "page.css"))


def _legend() -> Markup:
    keys = {"info": "● own: the layer alone", "faint": "― so far", "warn": "▮ saturated"}
    chips = (tag("span", text, class_=f"chip {tone}") for tone, text in keys.items())
    hint = tag("span", "Signal-to-noise ratios. Lower is worse, and 6 dB is a bit.", class_="hint")
    return tag("div", *chips, hint, class_="chips legend")


class _Axes:
    def __init__(self, layers: list[Layer]) -> None:
        ratios = [x for layer in layers for x in (layer.snr, layer.own_snr) if math.isfinite(x)]
        least, most = max(min(ratios, default=0), -60), min(max(ratios, default=50), _HIGHEST)
        self.tick = 10 if most - least < 90 else 20
        self.low = self.tick * math.floor(min(least - 1, most) / self.tick)
        self.high = self.tick * math.ceil(max(most + 1, least) / self.tick)
        self.has_exact = any(math.inf in (layer.snr, layer.own_snr) for layer in layers)
        self.high += self.tick * self.has_exact  # a row of their own
        self.slot = 100 / max(len(layers), 1)

    def x(self, index: int) -> float:
        return round((index + 0.5) * self.slot, 3)

    def y(self, ratio: float) -> float:
        shown = min(max(ratio, self.low), self.high)
        return round(_TOP + _PLOT * (self.high - shown) / (self.high - self.low), 1)


def _plot(comparison: Comparison) -> Markup:
    layers, height = comparison.layers, _TOP + _PLOT + _GAP + _BARS + _BOTTOM
    axes, worst = _Axes(layers), comparison.worst[:1]
    most_saturated = max([0.01, *(layer.saturated for layer in layers)])
    points = " ".join(f"{axes.x(i)},{axes.y(layer.snr)}" for i, layer in enumerate(layers))
    columns = (
        _column(axes, index, layer, layer.saturated / most_saturated, layer in worst)
        for index, layer in enumerate(layers)
    )
    stretched = {"viewBox": f"0 0 100 {height}", "preserveAspectRatio": "none"}
    svg = tag(
        "svg",
        *_grid(axes, len(layers), most_saturated),
        tag("svg", tag("polyline", points=points), **stretched),  # points cannot be in percent
        *columns,
        height=height,
        role="img",
        aria_label="The ratios of each layer; the table has the same numbers",
    )
    return tag("div", svg, class_="plot")


def _grid(axes: _Axes, count: int, most_saturated: float) -> Iterator[Markup]:
    floor = _TOP + _PLOT + _GAP + _BARS
    rows = {axes.y(ratio): f"{ratio} dB" for ratio in range(axes.low, axes.high + 1, axes.tick)}
    if axes.has_exact:
        rows[axes.y(math.inf)] = "exact"
    for y, text in (rows | {floor - _BARS: f"{most_saturated:.0%}", floor: "0%"}).items():
        yield tag("line", x1=0, x2="100%", y1=y, y2=y)
        yield tag("text", text, x=-6, y=y + 4, text_anchor="end")
    for index in range(0, count, math.ceil(count / _MOST_TICKS) or 1):
        yield tag("text", index, x=_percent(axes.x(index)), y=floor + 16, text_anchor="middle")


def _column(axes: _Axes, index: int, layer: Layer, fullness: float, is_worst: bool) -> Markup:
    """All of one layer, as a link to its row of the table."""
    x, y, floor = axes.x(index), axes.y(layer.own_snr), _TOP + _PLOT + _GAP + _BARS
    bar, width = round(_BARS * fullness, 1), min(0.7 * axes.slot, 1.5)
    ratios = f"own {in_db(layer.own_snr)}, so far {in_db(layer.snr)}"
    parts = [
        tag("title", f"{layer.label}: {ratios}, {layer.saturated:.2%} saturated"),
        tag("rect", **_around(x, axes.slot), y=0, height=floor, class_="column"),
        tag("rect", **_around(x, width), y=floor - bar, height=bar, class_="warn"),
        tag("circle", cx=_percent(x), cy=y, r=6 if is_worst else 3.5 if axes.slot > 1 else 2),
    ]
    if is_worst:
        anchor = ("start", "middle", "end")[int(x * 3 / 100)]
        name = f"{layer.label.partition(' (')[0]:.24}"
        parts.append(tag("text", name, x=_percent(x), y=y + 20, text_anchor=anchor, class_="name"))
    return tag("a", *parts, href=f"#layer{index}", class_="bad" if is_worst else "info")


def _around(middle: float, width: float) -> dict[str, str]:
    return {"x": _percent(middle - width / 2), "width": _percent(width)}


def _percent(number: float) -> str:
    return f"{number:.3f}%"


def _table(comparison: Comparison) -> Markup:
    headings = "Layer", "No.", "Own", "So far", "Saturated", "Scale, zero point", "Result"
    rows = [tag("tr", *(tag("th", text) for text in (*headings, "In the reference")))]
    for index, layer in sorted(enumerate(comparison.layers), key=lambda item: item[1].own_snr):
        cells = (
            tag("td", layer.label, title=" ".join(layer.operators)),
            tag("td", index),
            tag("td", in_db(layer.own_snr)),
            tag("td", in_db(layer.snr)),
            tag("td", f"{layer.saturated:.2%}"),
            tag("td", layer.quantization, title=layer.scale_from),
            tag("td", f"{layer.tensor} {layer.type}"),
            tag("td", layer.reference_label, title=layer.reference_tensor),
        )
        rows.append(tag("tr", *cells, id=f"layer{index}"))
    return tag("div", tag("table", *rows, class_="numbers"), class_="scrolls")
