"""Image operators."""

from tests.ops.cases import Case, full, shape
from tests.ops.oracle import Record
from tests.ops.records.elementwise import MX
from tests.ops.scalars import BLOCKS, FLOATS, Data, tabulate


def resize(case, input, scale, offset, border):
    batch, *sizes, channels = input.shape
    ns, ds = scale.values[0::2], scale.values[1::2]

    def sample(axis, position):
        """The two neighbours, each with its weight."""
        n = ns[axis]
        i, r = divmod(position * ds[axis] + offset.values[axis], n)
        unit, d = (1.0, r / n) if case.in_t in FLOATS else (n, r)
        return (max(i, 0), unit - d), (min(i + 1, sizes[axis] - 1), d)

    def element(n, oy, ox, c):
        ys, xs = sample(0, oy), sample(1, ox)
        if case.mode == "BILINEAR":
            return sum(input[n, iy, ix, c] * wy * wx for iy, wy in ys for ix, wx in xs)
        iy, ix = (i1 if w1 >= w0 else i0 for (i0, w0), (i1, w1) in (ys, xs))
        return input[n, iy, ix, c]

    out = [
        ((sizes[i] - 1) * ns[i] - offset.values[i] + border.values[i]) // ds[i] + 1 for i in (0, 1)
    ]
    return tabulate(case.out_t, (batch, *out, channels), element)


def _axis(draw, size, scales):
    while True:
        n, d = draw.choice(scales), draw.choice(scales)
        offset, border = draw.randint(-n, n), draw.randint(-n, n - 1)
        span = (size - 1) * n - offset + border
        if 0 <= span <= 8 * d and span % d == 0:
            return n, d, offset, border


def resize_samples(op, draw, types):
    modes = ["BILINEAR"] * (types.in_t in FLOATS or types.in_t != types.out_t)
    for mode in modes + ["NEAREST_NEIGHBOR"] * (types.in_t == types.out_t):
        for scales in *[range(1, 7)] * (1 if types.in_t in BLOCKS else 5), (2048, 1024, 1500):
            input = draw.data(
                types.in_t, (*draw.shape(3), 32) if types.in_t in BLOCKS else draw.shape(4)
            )
            y, x = (_axis(draw, size, scales) for size in input.shape[1:3])
            parameters = shape(*y[:2], *x[:2]), shape(y[2], x[2]), shape(y[3], x[3])
            yield Case(op, [input, *parameters], types.out_t, mode=mode)


def resize_case(input, n=1, d=1, offset=0, border=0, axis=1):
    """Nearest neighbour along one axis: 0 for y, 1 for x."""
    parameters = ([1, 1], [n, d]), ([0], [offset]), ([0], [border])
    operands = [shape(*(other + own if axis else own + other)) for other, own in parameters]
    return Case("RESIZE", [input, *operands], mode="NEAREST_NEIGHBOR")


_X = full("int8", (1, 2, 2, 1))
_ILLEGAL = [
    ("scale-positive", {"n": 0}),
    ("scale-positive", {"d": 0}),
    ("scale-numerator", {"n": 2049, "d": 2049}),
    ("scale-denominator", {"d": 16}),
    ("offset-range", {"offset": -2}),
    ("offset-range", {"offset": 16}),
    ("border-range", {"border": -17}),
    ("border-range", {"border": 1}),
    ("inexact-division", {"n": 3, "d": 2}),
    ("inexact-division", {"offset": 2}),
]

RECORDS = [
    Record(
        "RESIZE",
        resize,
        resize_samples,
        illegal=[
            *((rule, resize_case(_X, axis=axis, **p)) for rule, p in _ILLEGAL for axis in (0, 1)),
            ("image-size", resize_case(Data("int8", (1, 1, 16384, 1)), d=3)),
            ("image-size", resize_case(Data("int8", (1, 1, 8192, 1)), n=2, border=1)),
            ("unsupported-types", resize_case(_X).but(mode="BILINEAR")),
            ("unsupported-types", resize_case(_X).but("int32")),
            ("unsupported-types", resize_case(full(MX, (1, 1, 1, 32))).but(mode="BILINEAR")),
            ("operand-length", resize_case(_X).but(scale=shape(1, 1))),
        ],
        unpredictable=[
            ("max-scale", resize_case(_X, n=257, axis=0).but([Data("int8", (1, 258, 2, 1))])),
            ("max-scale", resize_case(_X, n=257, axis=1).but([Data("int8", (1, 2, 258, 1))])),
        ],
        slack=1e-14,
    )
]
