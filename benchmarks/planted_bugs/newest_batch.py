"""Forty bugs, each modelled on a fix in LLVM, ExecuTorch, IREE, Vela, XNNPACK or TFLite.

A language model wrote them without sight of the generator. docs/evidence.md has their first score.

    python -m benchmarks.planted_bugs --bugs benchmarks/planted_bugs/newest_batch.py SUITE
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

import tosa_ref
from benchmarks.planted_bugs.planting import RefusalError, Step, _register, wide
from tosa_ref.dtypes import (
    BF16,
    BOOL,
    FP8E4M3,
    FP8E5M2,
    FP16,
    FP32,
    INT4,
    INT8,
    INT16,
    INT48,
    convert,
)
from tosa_ref.ops.node import GraphNode

CONVOLUTIONS = "CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D"
ARITHMETIC = "ADD SUB MUL MINIMUM MAXIMUM"


class Site(NamedTuple):
    """An operator in its block."""

    node: GraphNode
    position: int  # among the block's operators that are not constants
    makers: dict  # the block's sites, by the names of their results
    uses: Counter  # of each tensor of the block
    notes: dict  # for a bug to remember what it has met in the block

    @property
    def shape(self):
        return self.node.outputs[0].shape

    @property
    def in_shape(self):
        return self.node.inputs[0].shape

    @property
    def has_one_use(self):
        return self.uses[self.node.outputs[0].name] == 1

    def maker(self, ops, position=0):
        """The site that gives an operand, if it is one of `ops`."""
        site = self.makers.get(self.node.inputs[position].name)
        return site if site and site.node.op in ops.split() else None

    def constant(self, position):
        tensor = self.node.inputs[position]
        return tensor.value if tensor.variable is None else None

    def is_scalar(self, position):
        return self.constant(position) is not None and self.constant(position).size == 1

    def repeats_constant(self, position):
        """Whether an earlier site that asked this had another constant with the same values."""
        values, name = self.constant(position), self.node.inputs[position].name
        if values is None:
            return False
        return self.notes.setdefault((values.shape, values.tobytes()), name) != name

    def again(self, *operands, **attributes):
        return Step(self.node, operands, None).again(*operands, **attributes)


def _sites(main):
    """Every operator of every block, whether or not it will run."""
    programs, seen = [main], {id(main)}
    for program in programs:
        nodes = [node for node in program.nodes.values() if not node.op.startswith("CONST")]
        uses = Counter(name for node in nodes for name in node.operator.inputs)
        uses.update(program.block.outputs)
        makers, notes = {}, {}
        for position, node in enumerate(nodes):
            site = Site(node, position, makers, uses, notes)
            makers.update(dict.fromkeys(node.operator.outputs, site))
            yield site
            for body in node.bodies.values():
                if id(body) not in seen:
                    seen.add(id(body))
                    programs.append(body)


def _plant(function, ops, needs, run):
    names = set(ops.split())

    def backend(graph, inputs):
        traverser = tosa_ref.SubgraphTraverser(graph)
        traverser.bind(inputs)  # this settles any unknown sizes
        sites = [site for site in _sites(traverser.program) if site.node.op in names]
        return run(traverser, inputs, sites)

    _register(function.__name__, __name__, backend, [n.split() for n in needs or ops.split()])
    return function


def refuses(ops, *needs):
    """Mark `f(site)`, which says whether one of `ops` makes the compiler fail."""

    def mark(function):
        def run(traverser, inputs, sites):
            if any(map(function, sites)):
                raise RefusalError
            return traverser.run(inputs)

        return _plant(function, ops, needs, run)

    return mark


def miscomputes(ops, *needs):
    """Mark `f(site, right, *operands)`, which gives a faulty result, or None for the right one."""

    def mark(function):
        def run(traverser, inputs, sites):
            by_node = {id(site.node): site for site in sites}

            def hook(node, operands, _):
                results, site = node.run(operands), by_node.get(id(node))
                faulty = function(site, results[0], *operands) if site else None
                return results if faulty is None else [convert(np.asarray(faulty), node.storage())]

            return traverser.run(inputs, hook=hook)

        return _plant(function, ops, needs, run)

    return mark


def _partly_written(values, like):
    """A buffer of zeros, with `values` at its start."""
    buffer, values = np.zeros(like.size, like.dtype), values.ravel()[: like.size]
    buffer[: values.size] = values
    return buffer.reshape(like.shape)


def _dropped_axes(shape, reduced):
    """The axes of size 1 whose removal gives `reduced`. None if that is not how they differ."""
    left, dropped = list(reduced), []
    for axis, size in enumerate(shape):
        if left and left[0] == size:
            left.pop(0)
        elif size == 1:
            dropped.append(axis)
        else:
            return None
    return None if left else dropped


def _is_contiguous(sizes, whole):
    cut = [axis for axis, size in enumerate(sizes) if size != whole[axis]]
    return not cut or all(size == 1 for size in sizes[: cut[-1]])


# LLVM


# LLVM 59585: a float RESIZE reads a negative offset as unsigned, and so samples the far edge.
@miscomputes("RESIZE")
def resize_offset_is_unsigned(site, right, image, scale, offset, border):
    if not site.node.in_t.is_float or offset.min() >= 0:
        return None
    for axis in np.flatnonzero(offset < 0) + 1:
        image = image.take([-1] * image.shape[axis], axis)
    return site.again(image, scale, offset, border)


# LLVM 88514: a float RESIZE works out its coordinates in the image's own type, which rounds them.
@miscomputes("RESIZE")
def resize_coordinates_are_rounded(site, right, image, scale, offset, border):
    if site.node.in_t not in (FP16, FP32):
        return None
    real, values = image.dtype.type, wide(image)
    for axis in sorted((2, 1), key=lambda axis: right.shape[axis] / image.shape[axis]):
        n, d = map(real, scale[2 * axis - 2 : 2 * axis])
        places = (np.arange(right.shape[axis]).astype(real) * d + real(offset[axis - 1])) / n
        places = np.nan_to_num(wide(places), posinf=1 << 20)
        index = np.floor(places).astype(np.int64)
        share = (places - index).reshape(-1, *[1] * (3 - axis))
        before, after = (values.take(i, axis, mode="clip") for i in (index, index + 1))
        if site.node.mode == "BILINEAR":
            values = before * (1 - share) + after * share
        else:
            values = np.where(share >= 0.5, after, before)
    return values


# LLVM 125668: the lowering does not look at nan_mode, so a NaN to be ignored is passed on.
@miscomputes("MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN MAX_POOL2D CLAMP")
def ignored_nans_propagate(site, right, *operands):
    if site.node.in_t.is_float and site.node.nan_mode == "IGNORE":
        return site.again(*operands, nan_mode="PROPAGATE")
    return None


# LLVM 58802: a 1x1 convolution becomes a dense layer despite its padding, and the sizes disagree.
@refuses("CONV2D")
def pointwise_conv_loses_its_padding(site):
    node = site.node
    return node.inputs[1].shape[1:3] == (1, 1) and max(node.stride) == 1 and any(node.pad)


# LLVM 203810: transposing a bool constant that is not a splat makes a buffer of the wrong length.
@refuses("TRANSPOSE", "CONST TRANSPOSE")
def bool_constant_cannot_be_transposed(site):
    values = site.constant(0)
    return site.node.in_t is BOOL and values is not None and values.any() and not values.all()


# LLVM 79299: CAST clamps to an upper limit that the float type rounds up, and that overflows.
@miscomputes("CAST")
def cast_limit_rounds_up(site, right, values):
    source, target = site.node.in_t, site.node.out_t
    if source not in (FP16, BF16, FP32) or not target.is_integer:
        return None
    if target.bits - 1 <= source.normal_frac + 1:
        return None
    return np.where(wide(values) >= 2.0 ** (target.bits - 1), target.min, right)


# LLVM 158389: REDUCE_SUM keeps a bf16 total in bf16, so a long sum loses its later terms.
@miscomputes("REDUCE_SUM")
def bf16_sum_has_a_narrow_total(site, right, values):
    if site.node.in_t is not BF16:
        return None
    return np.add.accumulate(values, site.node.axis, values.dtype).take([-1], site.node.axis)


# ExecuTorch


# ExecuTorch dc8b6d78b2: the scalar operand of integer arithmetic is stored as a float.
@refuses("ADD SUB MUL INTDIV", "CONST ADD", "CONST SUB", "CONST MUL", "CONST INTDIV")
def integer_scalar_becomes_a_float(site):
    return site.node.in_t.is_integer and any(
        site.is_scalar(one) and site.constant(1 - one) is None for one in (0, 1)
    )


# ExecuTorch 20219: products of fp8 get a bias or a result of a type that does not go with them.
@refuses(f"{CONVOLUTIONS} MATMUL")
def fp8_products_get_the_wrong_type(site):
    return site.node.in_t in (FP8E4M3, FP8E5M2)


# ExecuTorch e5dc18a9c9: looking for the new axis of a RESHAPE overruns when it is the last one.
@refuses("RESHAPE")
def reshape_cannot_append_an_axis(site):
    return site.shape == (*site.in_shape, 1)


# ExecuTorch 11141: a mean over whole axes is left to a pool, even with sizes that pools lack.
@refuses("AVG_POOL2D")
def mean_is_too_large_for_a_pool(site):
    node, (batch, height, width, channels) = site.node, site.in_shape
    axes = zip(node.kernel, node.stride, (height, width), strict=True)
    is_mean = not any(node.pad) and all(k == size or k == s == 1 for k, s, size in axes)
    area = math.prod(node.kernel)
    unfit = batch > 1 or node.kernel[1] > 256 or max(area, height, width, channels) > 65536
    return node.in_t.is_integer and is_mean and area > 1 and unfit


# ExecuTorch 20668: an int16 table of small values is shifted by a negative count, which wipes it.
@miscomputes("TABLE", "CONST TABLE")
def small_int16_table_is_wiped(site, right, values, table):
    if site.node.in_t is not INT16 or site.constant(1) is None:
        return None
    return site.again(values, table >> 15) if np.abs(wide(table)).max() <= 1 << 14 else None


# ExecuTorch 15257: equal constants are merged, and a merged int48 bias forgets its type.
@refuses(CONVOLUTIONS, *(f"CONST {op}" for op in CONVOLUTIONS.split()))
def merged_biases_are_no_longer_int48(site):
    return site.node.inputs[2].dtype is INT48 and site.repeats_constant(2)


# ExecuTorch 12704: a mean above rank 4 is reshaped back without its fourth axis from the end.
@refuses("MUL RESCALE", "REDUCE_SUM MUL", "REDUCE_SUM RESCALE")
def high_rank_mean_drops_an_axis(site):
    def summed_shapes(position):
        total = site.maker("REDUCE_SUM", position)
        for _ in site.shape:
            if total:
                yield total.in_shape, total.shape
                total = total.maker("REDUCE_SUM")

    def is_mean(position, count):
        if site.node.op == "RESCALE":
            return True
        factor = site.constant(1 - position)
        return factor is not None and np.allclose(wide(factor) * count, 1, rtol=0.01)

    for position in (0, 1) if len(site.shape) > 4 else ():
        count = 1
        for before, after in summed_shapes(position):
            count *= math.prod(before) // math.prod(after)
            if before[-4] > 1 and is_mean(position, count):
                return True
    return False


# IREE


# IREE 6068: the axes that a contiguous slice drops are assumed to be the leading ones.
@refuses("RESHAPE", "SLICE RESHAPE")
def slice_may_only_drop_leading_axes(site):
    cut = site.maker("SLICE")
    if not cut or not cut.has_one_use or not _is_contiguous(cut.shape, cut.in_shape):
        return False
    dropped = _dropped_axes(cut.shape, site.shape)
    return bool(dropped) and (1,) * len(dropped) + site.shape != cut.shape


# IREE d2b34984c6: the kernels for clamping exist, but nothing links them in.
@refuses("CLAMP")
def clamp_is_not_linked(site):
    return site.node.in_t in (INT8, INT16, FP32)


# IREE 5486: the table of launch settings lacks the integer forms of max pooling.
@refuses("MAX_POOL2D")
def integer_max_pool_is_not_dispatched(site):
    return site.node.in_t.is_integer


# IREE 4911: a pool's result starts at zero, so no maximum is ever negative.
@miscomputes("MAX_POOL2D")
def max_pool_starts_at_zero(site, right, *_):
    return np.where(wide(right) < 0, 0, wide(right))


# IREE 22754: moving a TRANSPOSE after a slice that drops axes confuses the two orders of axes.
@miscomputes("RESHAPE", "TRANSPOSE SLICE RESHAPE")
def transpose_sinks_wrongly_through_a_slice(site, right, values, _):
    cut = site.maker("SLICE")
    turn = cut and cut.has_one_use and cut.maker("TRANSPOSE")
    dropped = _dropped_axes(values.shape, right.shape)
    if not turn or not dropped:
        return None
    perms = turn.node.perms
    unturned = values.transpose(np.argsort(perms))
    if not _is_contiguous(unturned.shape, turn.in_shape):
        return None
    kept = [axis for axis, source in enumerate(perms) if source not in dropped]
    order = [kept.index(axis) if axis in kept else 0 for axis in perms if axis not in dropped]
    if len(set(order)) < len(order):
        raise RefusalError
    shape = [right.shape[axis] for axis in np.argsort(order)]
    if _dropped_axes(unturned.shape, shape) is None:
        raise RefusalError
    return unturned.reshape(shape).transpose(order)


# IREE 6e20db4d09: the reduced axis is swapped with the last, and the result is left in that order.
@miscomputes("REDUCE_SUM REDUCE_PRODUCT REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY")
def reduction_swaps_the_other_axes(site, right, _):
    return right.swapaxes(site.node.axis, -1).reshape(right.shape)


# IREE 20248: rounding to fp16 ORs the carry into the exponent, where an odd one swallows it.
@miscomputes("CAST ADD SUB MUL")
def fp16_rounding_loses_its_carry(site, right, *operands):
    node = site.node
    if node.out_t is not FP16 or (node.op == "CAST" and node.in_t is not FP32):
        return None
    compute = {"CAST": np.asarray, "ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[node.op]
    exact = np.asarray(compute(*(operand.astype(np.float32) for operand in operands[:2])))
    bits = exact.view(np.uint32).astype(np.int64)
    exponent, fraction = (bits >> 23 & 0xFF) - 112, bits & 0x7FFFFF
    packed = bits >> 31 << 15 | exponent << 10 | (fraction + 0x1000) >> 13
    rounded = np.asarray(packed).astype(np.uint16).view(np.float16)
    return np.where((exponent > 0) & (exponent < 30), rounded, np.where(exponent < -10, 0, right))


# Vela


# Vela 2abd3dd: a constant tensor that is copied in first is taken for the first operand.
@miscomputes("SUB", "CONST SUB")
def constant_subtrahend_goes_first(site, right, first, second):
    swapped = site.constant(0) is None and site.constant(1) is not None and second.size > 1
    return -wide(right) if swapped and site.node.in_t.is_integer else None


# Vela 91c5a14: a table equal to one already loaded takes its address, which trips a check.
@refuses("TABLE", "CONST TABLE")
def equal_tables_clash(site):
    return site.repeats_constant(1)


# Vela 6fcc1f6: with an activation in the same pass, a broadcast operand is read at full size.
@refuses("CLAMP", *(f"{op} {to} CLAMP" for op in ARITHMETIC.split() for to in ("RESCALE", "CAST")))
def activation_hides_a_broadcast(site):
    for _ in range(2):  # the integers must be narrowed on the way
        site = site.maker("RESCALE CAST")
        if not site or not site.has_one_use or not site.node.out_t.is_integer:
            return False
        if binary := site.maker(ARITHMETIC):
            smaller = (i for i in (0, 1) if binary.node.inputs[i].shape != binary.shape)
            spread = not all(map(binary.is_scalar, smaller))
            return spread and binary.has_one_use and binary.node.in_t.is_integer
    return False


# Vela 0cf06c7: when both operands are one tensor, the second gets no height or width.
@miscomputes(ARITHMETIC)
def repeated_operand_has_no_extent(site, right, first, second, *others):
    names = site.node.operator.inputs
    if names[0] != names[1] or not site.node.in_t.is_integer or second.ndim < 2:
        return None
    return site.again(first, _partly_written(second.ravel()[: second.shape[-1]], second), *others)


# Vela 30cb47a: the data of a transposed convolution is taken for its bias, and flattened.
@refuses("TRANSPOSE_CONV2D")
def transpose_conv_input_is_flattened(site):
    return site.node.in_t.is_integer


# Vela 78fc9bc: the removal of reshapes does not expect one to follow another.
@refuses("RESHAPE")
def reshape_cannot_follow_a_reshape(site):
    return site.node.in_t.is_integer and site.maker("RESHAPE") is not None


# Vela ebf4af6: a PAD that joins a convolution gets its far side as if the padding were SAME.
@miscomputes("CONV2D DEPTHWISE_CONV2D", "PAD CONV2D", "PAD DEPTHWISE_CONV2D")
def fused_pad_assumes_same_padding(site, right, image, weight, bias, input_zp, weight_zp):
    node, pad = site.node, site.maker("PAD")
    if not pad or any(node.pad) or not node.in_t.is_integer:
        return None
    amounts, filler = pad.constant(1), pad.constant(2)
    if amounts is None or filler is None or filler.item() != input_zp.item():
        return None
    if amounts[:2].any() or amounts[6:].any():
        return None
    kernel = weight.shape[1:3] if node.op == "CONV2D" else weight.shape[:2]
    image = image.copy()
    axes = zip((1, 2), kernel, node.stride, node.dilation, strict=True)
    for axis, taps, stride, dilation in axes:
        before, after = amounts[2 * axis : 2 * axis + 2].tolist()
        lines, size = np.moveaxis(image, axis, 0), image.shape[axis] - before - after
        same = max(0, (size - 1) // stride * stride + (taps - 1) * dilation + 1 - size)
        if same < before:
            raise RefusalError
        end = max(before, len(lines) - (same - before))
        beyond = np.arange(max(0, end - before - size))  # these read whatever follows the data
        lines[before + size + beyond] = lines[before + beyond % size]
        lines[end:] = filler.item()
    return site.again(image, weight, bias, input_zp, weight_zp)


# XNNPACK


# XNNPACK 9c256f62cc: SLICE merges an axis of size 1 as if it were whole, and loses track of axes.
@miscomputes("SLICE")
def slice_merges_the_wrong_axes(site, right, values, starts, sizes):
    axes, slot, merging = {}, 0, False
    given = zip(starts.tolist(), sizes.tolist(), values.shape, strict=True)
    for start, size, whole in reversed(list(given)):
        mergeable = size in (whole, 1)
        if merging:
            _, inner_size, inner_whole = axes[slot]
            axes[slot] = start * inner_whole, size * inner_size, whole * inner_whole
        else:
            axes[slot] = start, size, whole
            slot += not mergeable
        merging = mergeable
    places, stride = np.zeros(1, np.int64), 1
    for start, size, whole in axes.values():
        places = (np.arange(start, start + size)[:, None] * stride + places).ravel()
        stride *= whole
    return _partly_written(values.ravel()[places % values.size], right)


# XNNPACK 354b2631fe: each 4096-byte block of a CAST's result reads its input at the same offset.
@miscomputes("CAST")
def large_cast_reads_at_the_output_offset(site, right, values):
    source, target = site.node.in_t, site.node.out_t
    if (source, target) not in ((FP16, FP32), (FP32, FP16), (FP32, INT8)):
        return None
    block, within = np.divmod(np.arange(right.size), 4096 // target.size)
    places = block * (4096 // source.size) + within
    return right.ravel()[places % right.size].reshape(right.shape)


# XNNPACK da533e0114: after removing one axis of size 1, TRANSPOSE removes the wrong next one.
@miscomputes("TRANSPOSE")
def transpose_removes_the_wrong_unit_axis(site, right, values):
    if values.shape.count(1) < 2 or values.size == 1:
        return None
    order, shape, rank, done = list(site.node.perms), [0] * values.ndim, values.ndim, 0
    shape[order[0]] = right.shape[0]
    for position, size in enumerate(right.shape):
        if size > 1:
            shape[order[done]] = size
            done += 1
            continue
        gone = order[position]
        for axis in range(gone, rank - 1):
            shape[axis] = shape[axis + 1]
        order[:rank] = [axis - (axis > gone) for axis in order[:rank]]
        for later in range(position, rank - 1):
            order[later] = order[later + 1]
        rank -= 1
    order, shape = order[:rank], shape[:rank]
    if sorted(order) != list(range(rank)) or math.prod(shape) != values.size:
        raise RefusalError
    return values.reshape(shape).transpose(order).reshape(right.shape)


# XNNPACK 17cf8dbf98: a TRANSPOSE that comes down to a copy is tiled along two axes that it lacks.
@refuses("TRANSPOSE")
def transpose_cannot_be_a_copy(site):
    moved = [axis for axis in site.node.perms if site.in_shape[axis] > 1]
    return moved == sorted(moved)


# XNNPACK 01a1e985da: a constant that is an operator's data, not its weights, gets a null pointer.
@refuses("ADD MUL CLAMP SIGMOID CONV2D DEPTHWISE_CONV2D")
def constant_data_has_no_address(site):
    data = (0, 1) if site.node.op in ("ADD", "MUL") else (0,)
    return site.node.in_t is FP32 and any(site.constant(i) is not None for i in data)


# XNNPACK d6f77a69c2: a shadowed counter leaves an activation with one row, or one axis of rows.
@miscomputes("CLAMP SIGMOID")
def activation_miscounts_its_rows(site, right, _):
    if site.node.in_t is not FP32 or right.ndim < 2:
        return None
    rows = right.shape[site.position] if site.position < right.ndim - 1 else 1
    return _partly_written(right.ravel()[: rows * right.shape[-1]], right)


# TensorFlow Lite


# LiteRT b5d47c827: with one B for all batches, the batches of A join before it is transposed.
@miscomputes("MATMUL", "TRANSPOSE TILE MATMUL")
def matmul_joins_batches_before_transposing(site, right, a, b, *zero_points):
    turn, spread = site.maker("TRANSPOSE"), site.maker("TILE", 1)
    if not turn or not spread or tuple(turn.node.perms) != (0, 2, 1):
        return None
    if spread.in_shape != (1, *b.shape[1:]):
        return None
    joined = a.transpose(0, 2, 1).reshape(-1, a.shape[1])
    return site.again(joined.T.reshape(a.shape), b, *zero_points)


# TFLite Micro 2515: a conditional without results follows a null pointer to count them.
@refuses("COND_IF")
def conditional_must_have_a_result(site):
    return not site.node.outputs


# TFLite Micro 3bd1dd308: a convolution of one row runs turned over, with too little scratch space.
@refuses("CONV2D")
def single_row_conv_overruns_its_scratch(site):
    node, (_, height, width, _) = site.node, site.node.inputs[1].shape
    is_row = site.in_shape[1] == site.shape[1] == height == 1 and width > 1
    return node.in_t in (INT8, INT16) and is_row and max(node.dilation) == 1


# LiteRT 6cb9b60b3: a dense layer scaled per channel takes any result for one of rank 2.
@miscomputes("RESCALE RESHAPE", "MATMUL RESCALE", "CONV2D RESCALE RESHAPE")
def per_channel_dense_assumes_rank_two(site, right, *_):
    scale = site if site.node.op == "RESCALE" else site.maker("RESCALE")
    if not scale or not scale.node.per_channel or right.ndim < 3:
        return None
    dense = scale.maker("MATMUL" if scale is site else "CONV2D")
    if not dense or dense.constant(1) is None or right.shape[-1] != dense.shape[-1]:
        return None
    if scale is site:
        is_dense = dense.shape[0] == 1
    else:
        is_dense = dense.in_shape[1:3] == dense.shape[1:3] == dense.constant(1).shape[1:3] == (1, 1)
    if not is_dense:
        return None
    rows = right.reshape(-1, right.shape[-1])[: right.shape[0]]
    return _partly_written(rows.take(np.arange(right.shape[1]), 1, mode="wrap"), right)


# LiteRT e55b49ef7: int4 weights of a dense layer with one output are taken for an unknown format.
@refuses("CONV2D")
def int4_dense_needs_two_channels(site):
    weight = site.node.inputs[1]
    return weight.dtype is INT4 and weight.shape[:3] == (1, 1, 1)


# TFLite Micro 3584: the integer pools are told that the batch has one image.
@miscomputes("AVG_POOL2D MAX_POOL2D")
def integer_pool_does_one_image(site, right, *_):
    return _partly_written(right[0], right) if site.node.in_t.is_integer else None
