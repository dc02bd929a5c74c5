"""The other framework operations, against NumPy on seeded random shapes."""

import itertools
import operator

import numpy as np
import pytest

import tosa_ref
from tests.builder.harness import assert_close, sample, sizes
from tosa_ref import Builder, InputError
from tosa_ref.dtypes import as_dtype

NUMBERS = ["fp32", "int8", "fp16", "int32", "bf16", "int16"]
DATA = [*NUMBERS, "bool", "fp8e4m3", "fp8e5m2"]
seeds = pytest.mark.parametrize("seed", range(18))


def tensor(seed, types=DATA, least_rank=1):
    """A generator, an array and one of its axes, which may be negative."""
    rng = np.random.default_rng(seed)
    x = sample(rng, sizes(rng, rng.integers(least_rank, 6)), types[seed % len(types)])
    return rng, x, int(rng.integers(-x.ndim, x.ndim)) if x.ndim else None


def broadcastable(rng, shape):
    return [n if rng.random() < 0.6 else 1 for n in shape[rng.integers(len(shape) + 1) :]]


def assert_all_close(actual, expected):
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@seeds
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "ge"])
def test_operators_take_arrays_on_either_side(model, seed, name):
    (rng, x, _), function = tensor(seed, NUMBERS, 0), getattr(operator, name)
    y = sample(rng, broadcastable(rng, x.shape), x.dtype)
    y[y == 0] = 1
    with np.errstate(all="ignore"):
        expected = function(x, y)
    if name == "truediv":
        expected = np.asarray(expected).astype(x.dtype)
    actual = model(lambda b, p, q: [function(p, q), function(x, q), function(p, y)], x, y)
    assert_all_close(actual, [expected] * 3)


def test_numbers_take_the_type_of_the_value(model):
    x = np.float16([1, -2])
    actual = model(lambda b, x: [1 - x, np.float64(3) / x, -x * 0.5, 2**x, x**2, x > 0], x)
    assert_all_close(actual, [1 - x, 3 / x, -x / 2, 2**x, x * x, x > 0])


def test_narrow_floats_do_not_overflow_on_the_way(model):
    x = np.full((2, 4096), 600, np.float16)
    assert model(lambda b, x: b.reduce_mean(x, 1, keepdims=False), x).tolist() == [600, 600]
    assert model(lambda b, x: x / x, np.float16([1e-6])).tolist() == [1]


def test_pow_has_the_results_of_c(model):
    special = [-np.inf, -3, -2.5, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, 17, 2.0**30, np.inf, np.nan]
    x, y = np.float32(special)[:, None], np.float32(special)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(float), y.astype(float)).astype(np.float32)
    assert_close(model(lambda b, x, y: x**y, x, y), expected)
    assert_close(model(lambda b, x: b.concat([x**n for n in special], 1), x), expected)


def test_integer_powers_are_exact(model):
    x, y = np.int32([[-3], [0], [7], [-1]]), np.int32([0, 1, 11, 2**30 + 1])
    assert_all_close(model(lambda b, p, q: [p**q, p**y, p**11], x, y), [x**y, x**y, x**11])


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_whole_float_powers_of_integers_are_exact_and_saturate(model, dtype):
    limits, powers = np.iinfo(dtype), [0, 1, 2, 3, 19, 31, 32, 65]
    bases = [0, 1, -1, 2, -2, 3, -3, 11, 12, 1290, -1291, 4097, 46340, 46341, 65537, 2**31 - 48]
    x = np.array([[base] for base in bases if abs(base) <= limits.max], dtype)
    expected = [[min(max(n**p, limits.min), limits.max) for p in powers] for (n,) in x.tolist()]

    def build(b, x, y):
        return [x**y, x ** np.float32(powers), b.concat([x ** float(p) for p in powers], 1)]

    assert [a.tolist() for a in model(build, x, np.float32(powers))] == [expected] * 3


def test_other_float_powers_of_integers_round_towards_zero(model):
    x, y = np.int32([10, 2, -1, 5]), np.float32([0.5, -1, -3, 2.5])
    assert model(lambda b, x, y: x**y, x, y).tolist() == [3, 0, -1, 55]


def test_a_large_integer_power_keeps_its_parity(model):
    x, y = np.float32([-1]), [2**24 + 1, 2**24 + 2, -(2**24) - 1, 2**31 - 1, -(2**31)]

    def build(b, x, n):
        return [x**n, x**y, b.concat([x**power for power in y])]

    assert [a.tolist() for a in model(build, x, np.int32(y))] == [[-1, 1, -1, -1, 1]] * 3


def test_sqrt_of_special_values(model):
    actual = model(lambda b, x: b.sqrt(x), np.float32([0, -1, np.inf, 9, np.nan]))
    assert_close(actual, np.float32([0, np.nan, np.inf, 3, np.nan]))


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(DATA, 2)))
def test_cast(model, source, target):
    x = np.array([0, 0.25, -0.75, 1.5, -2.5, 3.5, 96]).astype(as_dtype(source).numpy)
    expected = x.astype(float).astype(as_dtype(target).numpy)
    assert_close(model(lambda b, x: b.cast(x, target), x), expected)


def test_cast_to_integers_is_never_unpredictable(model):
    x = np.float32([np.nan, np.inf, -1e9, -127.9])
    assert model(lambda b, x: b.cast(x, np.int8), x).tolist() == [0, 127, -128, -127]


@seeds
def test_activations(model, seed):
    rng, x, _ = tensor(seed, NUMBERS, 0)
    y, one = sample(rng, broadcastable(rng, x.shape), x.dtype), x.dtype.type(1)
    actual = model(
        lambda b, x, y: [b.relu(x), b.prelu(x, y), b.clip(x, -1, y), b.clip(x, max=1), b.abs(x)],
        x,
        y,
    )
    with np.errstate(all="ignore"):
        scaled, clipped = np.where(x < 0, x * y, x), np.minimum(np.maximum(x, -one), y)
        assert_all_close(
            actual, [np.maximum(x, one - one), scaled, clipped, np.minimum(x, one), abs(x)]
        )


@seeds
def test_normalizations(model, seed):
    rng, x, axis = tensor(seed, ["fp32", "fp16", "bf16"], 2)
    stats = [abs(sample(rng, x.shape[1])) + 0.1 for _ in range(4)]
    softmax, mean, normal = model(
        lambda b, x: [
            b.softmax(x, axis),
            b.reduce_mean(x, axis, seed % 2),
            b.batch_norm(x, *stats),
        ],
        x,
    )
    wide = x.astype(float)
    scale, bias, centre, var = (v.reshape(-1, *[1] * (x.ndim - 2)) for v in stats)
    assert_close(softmax, np.exp(wide) / np.exp(wide).sum(axis, keepdims=True), x.dtype)
    assert_close(mean, wide.mean(axis, keepdims=bool(seed % 2)), x.dtype)
    assert_close(normal, (wide - centre) / np.sqrt(var + 1e-5) * scale + bias, x.dtype)


@pytest.mark.parametrize("seed", range(60))
def test_matmul(model, seed):
    rng, dtype = np.random.default_rng(seed), NUMBERS[seed % 5]
    batch, (rows, inner, columns) = sizes(rng, 3), sizes(rng, 3)
    x = sample(rng, (*broadcastable(rng, batch), rows, inner) if seed % 7 else inner, dtype)
    y = sample(rng, (*broadcastable(rng, batch), inner, columns) if seed % 4 else inner, dtype)
    product = x.astype(float) @ y.astype(float)
    bias = sample(rng, broadcastable(rng, product.shape), "int32" if "int" in dtype else dtype)
    flags = {"trans_a": rng.random() < 0.5, "trans_b": rng.random() < 0.5}
    p, q = (
        v.mT if flag and v.ndim > 1 else v for v, flag in zip((x, y), flags.values(), strict=True)
    )
    actual = model(
        lambda b, p, q, r: [b.matmul(p, q, bias, activation="Relu", **flags), x @ r], p, q, y
    )
    assert_close(actual[0], np.maximum(product + bias.astype(float), 0), bias.dtype)
    assert_close(actual[1], product, bias.dtype)


def test_matmul_activations_and_scales(model):
    x, y = np.int8([[10, -20]]), np.int8([[1, 2], [3, -4]])  # the product is [[-50, 100]]
    quantized = {"scale": [0.5, 0.25], "y_zero_point": -3, "activation": "relu"}
    assert model(lambda b, x: b.matmul(x, y, [2, 4], **quantized), x).tolist() == [[-3, 23]]
    assert model(lambda b, x: b.matmul(x, y, scale=3), np.int16(x)).tolist() == [[-150, 300]]
    actual = model(lambda b, x: b.matmul(x, y / 100, activation="tanh"), np.float32(x))
    assert_close(actual, np.tanh([[-0.5, 1]]), np.float32)


@seeds
def test_layout(model, seed):
    rng, x, axis = tensor(seed)
    perm, repeats = rng.permutation(x.ndim), sizes(rng, x.ndim, 1, 2)

    def build(b, x):
        joined = b.concat([x, x, x], axis)
        moved = [b.transpose(x, perm), b.tile(x, repeats), b.expand(x, [2] + [1] * x.rank)]
        shaped = b.reshape(b.flatten(x, axis), b.shape(x))
        return [b.stack([x, x], axis), joined, b.split(joined, 3, axis)[2], shaped, *moved]

    moved = [x.transpose(perm), np.tile(x, repeats), np.stack([x, x])]
    expected = [np.stack([x, x], axis), np.concatenate([x] * 3, axis), x, x, *moved]
    assert_all_close(model(build, x), expected)


def test_the_two_ways_to_split_by_count():
    b = Builder()
    x = b.input("x", [10], "fp32")
    assert [part.shape for part in b.split(x, 3)] == [(3,), (3,), (4,)]
    assert [part.shape for part in b.split(x, num_outputs=3)] == [(4,), (4,), (2,)]


@seeds
def test_gathers(model, seed):
    rng, x, axis = tensor(seed)
    size, shape = x.shape[axis], [int(rng.integers(1, n + 1)) for n in x.shape]
    shape[axis] = 5
    i, j = (np.int32(rng.integers(-size, size, s)) for s in (sizes(rng, seed % 3), shape))

    def build(b, data, p, q):
        slices = [b.gather(*pair, axis) for pair in ((data, p), (data, i), (x, p), (x, i))]
        return [*slices, b.gather_elements(data, q, axis), b.gather_elements(data, j, axis)]

    used = x[*(slice(None if n == axis % x.ndim else k) for n, k in enumerate(shape))]
    expected = [np.take(x, i, axis)] * 4 + [np.take_along_axis(used, j, axis)] * 2
    assert_all_close(model(build, x, i, j), expected)


@seeds
def test_one_hot_and_select(model, seed):
    rng, x, _ = tensor(seed)
    mask, y = (sample(rng, broadcastable(rng, x.shape), dtype) for dtype in ("bool", x.dtype))
    assert_close(model(lambda b, *v: b.select(*v), mask, x, y), np.where(mask, x, y))
    i, axis = np.int8(rng.integers(-4, 4, x.shape)), int(rng.integers(-x.ndim - 1, x.ndim + 1))
    expected = np.moveaxis(np.eye(4, dtype=np.float32)[i], -1, axis)
    assert_close(model(lambda b, i: b.one_hot(i, 4, axis=axis), i), expected)


def test_one_hot_with_separate_values(model):
    indices, on, off = np.int32([2, 0]), np.float32(5), np.float32([-1])
    computed = model(lambda b, i, x, y: b.one_hot(i, 3, on_value=x, off_value=y), indices, on, off)
    assert_close(computed, np.float32([[-1, -1, 5], [5, -1, -1]]))
    only_on = model(lambda b, i: b.one_hot(i, 3, on_value=np.int8(7)), indices)
    assert_close(only_on, np.int8([[0, 0, 7], [7, 0, 0]]))
    only_off = model(lambda b, i: b.one_hot(i, 3, axis=0, off_value=0.5), indices)
    assert_close(only_off, np.float32([[0.5, 1], [0.5, 0.5], [1, 0.5]]))


def test_constant_int64_indices_keep_a_graph_in_tosa_1_0(model):
    x = np.float32([[1, 2], [3, 4]])
    assert_close(model(lambda b, x: b.gather(x, b.const([-1], "int64")), x), x[1:])
    picked = model(lambda b, x: b.gather_elements(x, b.const([[1, 0]], "int64")), x)
    assert_close(picked, np.float32([[3, 2]]))


def test_int64_indices_at_run_time_do_not_wrap_around():
    b = tosa_ref.Builder()
    i, x = b.input("i", (1,), "int64"), np.int32([10, 20, 30])
    hot, window = b.one_hot(i, 3, on_value=1), b.slice(x, i, sizes=2)
    graph = b.build({"hot": hot, "window": window, "back": b.cast(b.cast(i, "int8"), 7)})
    for index, expected in (
        (-3, [[[1, 0, 0]], [10, 20], [-3]]),
        (2**32, [[[0, 0, 0]], [20, 30], [0]]),
        (1 - 2**32, [[[0, 0, 0]], [10, 20], [1]]),
    ):
        assert [y.tolist() for y in tosa_ref.run(graph, [[index]]).values()] == expected
    graph = b.build({"y": b.gather(x, i)})
    assert tosa_ref.run(graph, [[-1]])["y"] == [30]
    with pytest.raises(tosa_ref.UnpredictableError, match="index out of range"):
        tosa_ref.run(graph, [[2**32]])


def test_a_vector_of_conditions_chooses_columns_whatever_the_shape(model):
    actual = model(lambda b, x: b.select([True, False], x, 0), np.ones((2, 2), np.int8))
    assert actual.tolist() == [[1, 0], [1, 0]]
    with pytest.raises(InputError, match=r"select cannot broadcast \[2\] with \[2,3\]"):
        model(lambda b, x: b.select([True, False], x, 0), np.ones((2, 3), np.int8))


@pytest.mark.parametrize("seed", range(36))
def test_slice(model, seed):
    rng = np.random.default_rng(seed)
    x = sample(rng, (6, 3, 7), DATA[seed % 9])
    while True:
        starts, ends, steps = (
            sizes(rng, 2, -6, 5),
            sizes(rng, 2, -9, 9),
            rng.choice([-3, -1, 1, 2], 2),
        )
        last, first = map(slice, starts, ends, steps)
        if (expected := x[first, :, last]).size:
            break
    options = {"axes": [-1, 0], "steps": steps}
    counts = expected.shape[2], expected.shape[0]

    def build(b, x, computed):
        counted = [b.slice(x, s, sizes=counts, **options) for s in (starts, computed)]
        return [b.slice(x, starts, ends, **options), *counted]

    assert_all_close(model(build, x, np.int32(starts)), [expected] * 3)


def test_a_computed_start_is_clamped(model):
    actual = model(lambda b, x, i: b.slice(x, i, sizes=2), np.int8([1, 2, 3]), np.int32(2**31 - 1))
    assert actual.tolist() == [2, 3]


@pytest.mark.parametrize("seed", range(30))
def test_pad(model, seed):
    rng, x, _ = tensor(seed)
    mode = ["constant", "reflect", "symmetric", "edge", "wrap"][seed % 5]
    pairs = rng.integers(0, 6 if x.ndim < 4 else 2, (x.ndim, 2))
    expected = np.pad(x, pairs, mode, **{"constant_values": 1} if mode == "constant" else {})
    actual = model(lambda b, x: [b.pad(x, p, 1, mode=mode) for p in (pairs, pairs.T.ravel())], x)
    assert_all_close(actual, [expected] * 2)


def assert_filtered(values, count, expected, axis=0):
    used, rest = np.split(values, [int(count)], axis)
    assert_close(used, expected)
    assert not rest.astype(float).any()


@seeds
def test_compress(model, seed):
    rng, x, axis = tensor(seed)
    axis = axis if seed % 3 else None
    mask = rng.random(x.size if axis is None else x.shape[axis]) < seed / 17
    values, count = model(lambda b, x, mask: b.compress(x, mask, axis), x, mask)
    assert_filtered(values, count, np.compress(mask, x, axis), axis or 0)


@seeds
@pytest.mark.parametrize("constant", [False, True])
def test_setdiff1d(model, seed, constant):
    rng, dtype = np.random.default_rng(seed), as_dtype(NUMBERS[seed % 6]).numpy
    x, y = (
        np.array(v).astype(dtype) for v in ([*sizes(rng, seed, -3, 3), 9], sizes(rng, 3, -3, 3))
    )
    values, count = model(lambda b, *v: b.setdiff1d(*(x, y) if constant else v), x, y)
    assert_filtered(values, count, x[[item not in y for item in x]])
    assert len(values) == (count if constant else len(x))


@seeds
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("ascending", [False, True])
def test_unique(model, seed, constant, ascending):
    rng, dtype = np.random.default_rng(seed), as_dtype(DATA[seed % 9])
    x = rng.choice([-2, 0, 1, 3, np.nan if dtype.is_float else 4], seed + 1).astype(dtype.numpy)
    values, inverse, count = model(lambda b, v: b.unique(x if constant else v, sorted=ascending), x)
    distinct = np.array([*dict.fromkeys(x.astype(float).tolist())])  # each NaN is its own key
    assert_filtered(values, count, (np.sort(distinct) if ascending else distinct).astype(x.dtype))
    assert_close(values[inverse], x)
    assert len(values) == (count if constant else len(x))
    assert set(inverse) == set(range(count))


@seeds
def test_rescale(model, seed):
    rng, x, axis = tensor(seed, ["int8", "int16", "int32"])
    dtype = as_dtype(["int8", "int16", "int32"][seed // 3 % 3])
    scale = np.exp(rng.uniform(-6, 2, x.shape[axis] if seed % 2 else 1))
    p, q = 5 * (x.dtype == np.int8), -3 * (dtype.bits == 8)
    actual = model(
        lambda b, x: b.rescale(x, scale, dtype, x_zero_point=p, y_zero_point=q, axis=axis), x
    )
    scaled = np.moveaxis((np.moveaxis(x, axis, -1).astype(float) - p) * scale, -1, axis)
    assert_close(actual, np.clip(np.floor(scaled + 0.5) + q, dtype.min, dtype.max), dtype.numpy)


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-9, 0.3, 1 - 1e-12, 8000, [1e-9, 3, 0.1, 700]])
def test_rescale_saturates_whatever_the_scale(model, scale):
    x = np.int32([[-(2**31), 2**31 - 1, 7, -1]])
    expected = np.clip(np.floor(x * np.float64(scale) + 0.5), -32768, 32767)
    assert_close(model(lambda b, x: b.rescale(x, scale, "int16"), x), expected, np.int16)
