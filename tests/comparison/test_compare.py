import cProfile
import math

import numpy as np
import pytest

import tosa_ref
from benchmarks.damaged_layers import DAMAGE, convolutions, damaged, misses, range_clamped
from benchmarks.damaged_layers import weights_rounded as three_bits
from tests.comparison import classifiers
from tests.comparison.classifiers import PHOTOS, calibration, float_graph, int8_graph, quantized
from tests.passes.random_graphs import make_dynamic, random_graph
from tosa_ref.comparison.encoding import Encoding
from tosa_ref.comparison.scales import fitted
from tosa_ref.conformance.fuzz.graphs import GraphSource
from tosa_ref.dtypes import INT8
from tosa_ref.passes import optimize

X = [PHOTOS[0]]


def by_reference(comparison):
    return {layer.reference_tensor: layer for layer in comparison.layers}


def decibels(real, given):
    return 10 * np.log10(np.sum(np.float64(real) ** 2) / np.sum((np.float64(real) - given) ** 2))


def test_scales_and_zero_points_are_recovered():
    comparison = tosa_ref.compare(float_graph(), int8_graph(), X)
    layers = by_reference(comparison)
    assert list(layers) == ["x", "relu", "q", "v", "sum", "pool", "head"]
    for name, layer in layers.items():
        scale, zero_point = calibration()[name.replace("pool", "sum")]
        assert (layer.scale, layer.zero_point) == (pytest.approx(scale, rel=1e-3), zero_point)
    assert comparison.products == (4, 4)
    assert comparison.unmatched == comparison.unmatched_in_reference == comparison.notes == []


def test_a_fitted_zero_point_is_one_that_the_type_holds():
    real, steps = np.float64([11, 12, 13, 14]), np.int8([-127, -117, -107, -97])
    assert fitted(Encoding(INT8, -128, 127), steps, real, has_zero_point=False).zero_point == -128


def test_the_ratios_are_those_of_plain_runs():
    a, b, known = float_graph(), int8_graph(), calibration()
    comparison = tosa_ref.compare(a, b, X)
    layers = by_reference(comparison)
    real = tosa_ref.SubgraphTraverser(a).run(X, keep=["relu"])
    steps = tosa_ref.SubgraphTraverser(b).run([quantized(X[0])], keep=[layers["relu"].tensor])

    def restored(values, name):
        return (values.astype(float) - known[name][1]) * known[name][0]

    expected = decibels(real["scores"], restored(steps["out"], "head"))
    assert comparison.outputs[0].snr == pytest.approx(expected, abs=0.2)
    # The first layer alone: both read the input as it is after quantising.
    alone = tosa_ref.SubgraphTraverser(a).run([restored(quantized(X[0]), "x")], keep=["relu"])
    given = restored(steps[layers["relu"].tensor], "relu")
    assert layers["relu"].own_snr == pytest.approx(decibels(alone["relu"], given), abs=0.05)
    assert layers["relu"].snr == pytest.approx(decibels(real["relu"], given), abs=0.05)
    assert layers["pool"].own_snr > 100 > layers["pool"].snr  # a maximum loses nothing


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage.__name__)
def test_a_damaged_layer_is_named_first(damage):
    assert misses(float_graph(), int8_graph(), X, damage) == []


def test_damage_leaves_the_own_loss_of_other_layers():
    graph = int8_graph()
    sound = by_reference(tosa_ref.compare(float_graph(), graph, X))
    broken = damaged(graph, convolutions(graph)[0], three_bits)
    given = by_reference(tosa_ref.compare(float_graph(), broken, X, quantize=calibration()["x"]))
    for name in "q", "v", "sum", "head":
        assert given[name].own_snr == pytest.approx(sound[name].own_snr, abs=1)
        assert given[name].snr < sound[name].snr - 10


def test_saturation_counts_what_is_cut_off_and_not_a_relu():
    graph = int8_graph()
    assert not any(layer.saturated for layer in tosa_ref.compare(float_graph(), graph, X).layers)
    broken = damaged(graph, convolutions(graph)[0], range_clamped)
    layer = by_reference(tosa_ref.compare(float_graph(), broken, X))["relu"]
    real = tosa_ref.SubgraphTraverser(float_graph()).run(X, keep=["relu"])["relu"]
    share = np.mean(real > 64 * calibration()["relu"][0])
    assert share > 0.1 and layer.saturated == pytest.approx(share, abs=0.01)


def test_layers_match_by_weights_and_not_by_order_or_layout():
    graph, nchw = int8_graph(order=("v", "q")), [X[0].transpose(0, 3, 1, 2)]
    comparison = tosa_ref.compare(float_graph(nchw=True), graph, nchw)
    layers = by_reference(comparison)
    assert [layers[name].positions[0] for name in "vq"] == convolutions(graph)[1:3]
    assert min(layer.snr for layer in comparison.layers) > 30


def test_integer_inputs_and_the_order_of_the_graphs_make_no_difference():
    plain = tosa_ref.compare(float_graph(), int8_graph(), [quantized(X[0])])
    swapped = tosa_ref.compare(int8_graph(), float_graph(), [quantized(X[0])])
    assert swapped.swapped and swapped.layers == plain.layers
    assert plain.layers[0].own_snr > 120 and plain.outputs[0].snr > 30


def test_an_input_scale_that_nothing_tells_is_called_a_guess():
    graph = int8_graph(biases=False)
    guessed = tosa_ref.compare(float_graph(), graph, X)
    assert guessed.layers[0].scale_from == "guessed" and "--quantize" in guessed.notes[0]
    given = tosa_ref.compare(float_graph(), graph, X, quantize=(0.01, -43))
    assert (given.layers[0].scale, given.notes) == (0.01, [])
    with pytest.raises(tosa_ref.InputError, match="do not tell the scale"):
        tosa_ref.compare(float_graph(), graph, [quantized(X[0])])


def test_unrelated_weights_are_matched_by_their_place():
    noise = np.random.default_rng(1).normal(0, 0.1, classifiers.SHAPES["q"])
    comparison = tosa_ref.compare(
        float_graph(), float_graph(weights=classifiers.WEIGHTS | {"q": noise}), X
    )
    assert [layer.tensor for layer in comparison.worst] == ["q"]
    assert "unrelated weights" in comparison.notes[0]


def test_two_integer_graphs():
    graph = int8_graph()
    broken = damaged(graph, position := convolutions(graph)[2], three_bits)
    worst = tosa_ref.compare(graph, broken, [quantized(X[0])]).worst
    assert position in worst[0].positions and all(layer.own_snr > 30 for layer in worst[1:])


def chain(*steps):
    b = tosa_ref.Builder()
    x = b.input("x", (1, 4, 16), "fp32")
    for step in steps:
        x = step(b, x)
    return b.build({"y": x})


def dense(seed, size=16):
    return lambda b, x: b.matmul(x, np.random.default_rng(seed).normal(0, 0.3, (16, size)))


def test_what_has_no_partner_is_listed():
    short, long = chain(dense(0)), chain(dense(0), dense(1, 5))
    comparison = tosa_ref.compare(short, long)
    assert comparison.products == (1, 2) and comparison.outputs == []
    assert [text.split()[0] for text in comparison.unmatched] == ["output", "MATMUL"]
    assert comparison.headline == "No matched layer loses anything."
    assert tosa_ref.compare(long, short).unmatched_in_reference == comparison.unmatched


def test_another_spelling_of_a_function_is_no_loss():
    def by_sigmoid(b, x):
        return b.sigmoid(x * 2) * 2 - 1

    a, b = (chain(dense(0), tanh, dense(1)) for tanh in (lambda b, x: b.tanh(x), by_sigmoid))
    comparison = tosa_ref.compare(a, b)
    assert len(comparison.layers) == 4 and comparison.worst[0].own_snr > 120


def test_another_spelling_on_a_branch_is_no_loss():
    a = chain(dense(0), lambda b, x: x * b.tanh(x), dense(1))
    b = chain(dense(0), lambda b, x: x * (b.sigmoid(x * 2) * 2 - 1), dense(1))
    assert tosa_ref.compare(a, b).worst[0].own_snr > 120


def test_a_lossy_layer_ends_before_a_factor_that_is_undone_later():
    weights = np.random.default_rng(0).normal(size=(16, 16))
    a = chain(lambda b, x: b.matmul(x, weights), lambda b, x: b.tosa.abs(x))
    b = chain(lambda b, x: b.matmul(x, weights.round()) * 64, lambda b, x: b.tosa.abs(x) * 2**-6)
    (layer,) = tosa_ref.compare(a, b).worst
    assert layer.operators == ["MATMUL"] and layer.own_snr == pytest.approx(11, abs=2)


def test_a_wrong_activation_is_blamed_and_not_its_neighbours():
    a = chain(dense(0), lambda b, x: b.tanh(x), dense(1))
    b = chain(dense(0), lambda b, x: b.tosa.erf(x), dense(1))
    assert [layer.operators for layer in tosa_ref.compare(a, b).worst] == [["ERF"]]


def test_a_wrong_softmax_is_told_from_the_products_around_it():
    def attention(axis):
        def step(b, x):
            q, k, v = (dense(seed)(b, x) for seed in range(3))
            return b.matmul(b.softmax(b.matmul(q, k, trans_b=True), axis=axis), v)

        return chain(step)

    worst = tosa_ref.compare(attention(-1), attention(-2)).worst
    assert "EXP" in worst[0].operators and all("MATMUL" not in x.operators for x in worst)


def test_two_ways_to_write_a_mask_are_no_loss_and_hide_none():
    def masked(mask, factor):
        return chain(dense(0), lambda b, x: x * factor + np.float32([0, mask] * 8))

    lowest = np.finfo(np.float32).min
    assert tosa_ref.compare(masked(-np.inf, 1), masked(lowest, 1)).worst == []
    (output,) = tosa_ref.compare(masked(lowest, 1), masked(lowest, 1.1)).outputs
    assert output.snr == pytest.approx(20, abs=0.01)
    assert tosa_ref.compare(masked(-np.inf, 1), masked(-3, 1)).worst[0].own_snr == -math.inf


def test_a_transposed_output_is_a_loss():
    square = chain(dense(0, 4))
    turned = chain(dense(0, 4), lambda b, x: b.transpose(x, (0, 2, 1)))
    assert [layer.operators for layer in tosa_ref.compare(square, turned).worst] == [["TRANSPOSE"]]


def test_an_overflow_is_the_worst_loss():
    def in_fp16(b, x):
        return b.cast(b.cast(x, "fp16") * 60000, "fp32")

    a, b = chain(dense(0), lambda b, x: x * 60000), chain(dense(0), in_fp16)
    assert tosa_ref.compare(a, b).worst[0].own_snr == -math.inf


@pytest.mark.parametrize("seed", range(12))
def test_a_graph_loses_nothing_to_its_optimised_form(seed):
    graph = random_graph(seed)
    comparison = tosa_ref.compare(graph, optimize(graph).graph)
    assert comparison.worst == [] and comparison.outputs


@pytest.mark.parametrize("number", [0, 24, 32, 33, 41, 48])
@pytest.mark.parametrize("spec", ["1.0", "1.1"])
def test_a_graph_of_any_types_loses_nothing_to_itself(spec, number):
    graph, inputs = GraphSource(spec=spec).graph(0, number)
    assert tosa_ref.compare(graph, graph, inputs).worst == []


def test_the_indices_of_a_quantised_table_stay_as_they_are():
    table, weights = np.arange(24).reshape(1, 6, 4), np.arange(-6, 6).reshape(3, 1, 1, 4)

    def embedding(dtype, scale, zero_point):
        b = tosa_ref.Builder()
        values = b.const(table * scale + zero_point, dtype)
        rows = b.tosa.gather(values, b.input("ids", (1, 2), "int32"))
        bias = np.array([50, 60, 70]) * scale
        return b.build([b.tosa.conv2d(b.reshape(rows, (1, 1, 2, 4)), weights, bias, [zero_point])])

    ids = [np.int32([[5, 1]])]
    comparison = tosa_ref.compare(embedding("fp32", 1, 0), embedding("int8", 4, -70), ids)
    assert [layer.quantization for layer in comparison.layers] == ["", "0.25,-70", "0.25,0"]
    assert comparison.worst == []


def test_open_sizes_follow_the_inputs():
    b = tosa_ref.Builder()
    graph = make_dynamic(b.build([b.tosa.exp(b.input("x", (7, 2), "fp32"))]), 7)
    assert tosa_ref.compare(graph, graph, [np.ones((3, 2))]).layers[1].type == "fp32[3,2]"


def test_graphs_with_other_inputs_cannot_be_compared():
    with pytest.raises(tosa_ref.InputError, match=r"inputs do not match.*\[1,4,16\]"):
        tosa_ref.compare(float_graph(), chain(dense(0)))


def test_a_dataset_sums_over_its_samples_whatever_the_first_is(tmp_path):
    a, b, photos = float_graph(), int8_graph(), np.concatenate([0 * PHOTOS[:1], PHOTOS[:3]])
    np.save(tmp_path / "photos.npy", photos)
    scores = np.array([tosa_ref.run(a, [x])["scores"] for x in photos])
    steps = np.array([tosa_ref.run(b, [x])["out"] for x in quantized(photos)])
    labels = [scores[0].argmax(), *(row.argmin() for row in scores[1:])]
    comparison = tosa_ref.compare(a, b, dataset=tmp_path / "photos.npy", labels=labels)
    scale, zero_point = calibration()["head"]
    expected = decibels(scores, (steps.astype(float) - zero_point) * scale)
    assert comparison.outputs[0].snr == pytest.approx(expected, abs=0.2)
    assert comparison.agreement == np.mean(scores.argmax(2) == steps.argmax(2))
    assert (comparison.samples, comparison.accuracy[0].top_1) == (4, 1)


@pytest.mark.parametrize(("name", "count"), [("resnet8", 10), ("kws", 10), ("vww", 28)])
def test_every_convolution_of_a_published_model_is_matched(shared, name, count):
    a, b = (shared / "models" / f"{name}_{kind}" for kind in ("fp32", "int8"))
    graphs = (tosa_ref.load(folder / "model.tosa") for folder in (a, b))
    comparison = tosa_ref.compare(*graphs, [np.load(a / "in0.npy")])
    assert comparison.products == (count, count) and not comparison.unmatched


@pytest.mark.parametrize("damage", [three_bits, range_clamped], ids=lambda damage: damage.__name__)
@pytest.mark.parametrize("name", ["resnet8", "kws"])
def test_a_damaged_layer_of_a_published_model_is_named_first(shared, name, damage):
    a, b = (shared / "models" / f"{name}_{kind}" for kind in ("fp32", "int8"))
    graphs = (tosa_ref.load(folder / "model.tosa") for folder in (a, b))
    assert misses(*graphs, [np.load(a / "in0.npy")], damage) == []


def calls_to_compare(branches):
    b = tosa_ref.Builder()
    x = b.input("x", (4,), "fp32")
    graph = b.build({f"y{i}": b.tosa.negate(b.tosa.abs(x)) for i in range(branches)})
    with cProfile.Profile() as profile:
        comparison = tosa_ref.compare(graph, graph, [np.float32([1, -2, 3, -4])])
    assert all(layer.tensor == layer.reference_tensor for layer in comparison.layers)
    assert len(comparison.outputs) == branches
    return sum(entry.callcount for entry in profile.getstats())


def test_work_grows_in_step_with_the_operators_side_by_side():
    calls_to_compare(1)  # the first imports modules
    assert calls_to_compare(160) < 4.1 * calls_to_compare(40)
