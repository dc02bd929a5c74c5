"""Longer chains, as converters write them.

A word is `[label=]OP[|OP...][>type][(operand,...)]`. Each choice of operators is a chain of its
own, and `*` is any operator. `>type` is that of the result, and `>x` the input's. For the
operands, see `Link`. Without them, the result before is the first.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tosa_ref.conformance.operands import UnsuitableError
from tosa_ref.conformance.operands.call import TypedOperator
from tosa_ref.conformance.operands.chains import Link
from tosa_ref.conformance.operands.draw import Draw
from tosa_ref.conformance.operands.parts import ranks
from tosa_ref.dtypes import DType

_WORD = re.compile(r"(?:(\w+)=)?([\w|*]+)(?:>(\w+))?(?:\((.*)\))?")

_CONV = "CONV2D|DEPTHWISE_CONV2D|TRANSPOSE_CONV2D"
_DOT = f"{_CONV}|CONV3D|MATMUL"
_POOL = "MAX_POOL2D|AVG_POOL2D"
_UP, _DOWN = "RESCALE>int32", "RESCALE>x"
_SOFTMAX = "REDUCE_MAX SUB({0},_) e=EXP REDUCE_SUM RECIPROCAL MUL(e,_)"
_CENTRED = "REDUCE_SUM MUL(_,0.25) d=SUB(x,_)"

# Passes that move an operator across others, and cancel it against its inverse.
AROUND_ANY = {
    "transposed": "TRANSPOSE * TRANSPOSE",
    "reshaped": "RESHAPE * RESHAPE",
    "cast": "CAST * CAST>x",
    "rescaled": f"RESCALE * {_DOWN}",
}
_OF_ANY_TYPE = {
    "shuffle": "RESHAPE TRANSPOSE RESHAPE TRANSPOSE|SLICE|CONCAT",
    "transposes": "TRANSPOSE TRANSPOSE|RESHAPE|REVERSE TRANSPOSE TRANSPOSE",
    "cropped": f"PAD|CONCAT|TILE {_POOL}|CLAMP|TRANSPOSE|REVERSE|PAD SLICE",
    "split": "a=SLICE SLICE(x) CONCAT(a,_)",
    "aliased": "a=NEGATE RESHAPE NEGATE|CLAMP|ADD NEGATE(a)",
    "selected": "TRANSPOSE|RESHAPE SLICE RESHAPE",
    "reflected": "SLICE REVERSE CONCAT(x,_)",
    "swapped": "a=REVERSE|CLAMP|NEGATE CONCAT(x,a) SLICE",
    "bounded": "MAXIMUM|MINIMUM(_,c) MINIMUM|MAXIMUM(_,c)",
    "chosen": "GREATER|GREATER_EQUAL|EQUAL(x,y) SELECT(_,x,y)",
    "chosen_other": "GREATER|GREATER_EQUAL|EQUAL(x,y) SELECT(_,y,x)",
    "chosen_not": "GREATER|GREATER_EQUAL|EQUAL(x,y) LOGICAL_NOT SELECT(_,x,y)",
    "relu": "GREATER|GREATER_EQUAL(x,0) SELECT(_,x,0)",
    "magnitude": "n=NEGATE MAXIMUM|MINIMUM(x,n)",
    "leaky_relu": "m=MUL(x,c) GREATER_EQUAL(x,0) SELECT(_,x,m)",
    "leaky_maximum": "MUL(x,c) MAXIMUM|MINIMUM(x,_)",
    "affine": "ADD|SUB|MUL(_,c) ADD|SUB|MUL(_,c) CLAMP|ADD",
    "cancelled": "ADD|SUB(x,y) SUB|ADD(_,y)",
    "multiply_add": "MUL(x,y) ADD|SUB(x,_)",
    "lookup": "ARGMAX RESHAPE GATHER(c,_)",
}
_QUANTISED = {
    "layer": f"{_DOT} {_DOWN} CLAMP|TABLE|RESCALE|RESHAPE|TRANSPOSE",
    "pooled": f"{_CONV} {_DOWN} CLAMP {_POOL}",
    "biased": f"{_DOT} ADD|MUL(_,c) {_DOWN}",
    "padded": f"PAD {_CONV}|CONV3D {_DOWN}",
    "layers": f"CONV2D|DEPTHWISE_CONV2D {_DOWN} CLAMP {_CONV} {_DOWN}",
    "channels_first": f"TRANSPOSE {_CONV} {_DOWN} TRANSPOSE",
    "linear": f"RESHAPE CONV2D|MATMUL {_DOWN} RESHAPE",
    "upsampled": f"RESIZE>x CONV2D|AVG_POOL2D {_DOWN}",
    "bilinear": f"RESIZE {_DOWN} CLAMP",
    "binary": f"a={_UP} {_UP}(y) ADD|SUB|MUL|MAXIMUM|MINIMUM(a,_) {_DOWN} CLAMP",
    "residual": f"a={_UP} TABLE|CLAMP(x) {_UP} ADD(a,_) {_DOWN}",
    "joined": f"a={_DOWN} {_DOWN}(y) CONCAT(a,_) CONV2D|RESCALE",
    "mean": f"{_UP} REDUCE_SUM REDUCE_SUM {_DOWN}",
    "reduced": f"{_UP} REDUCE_SUM {_DOWN} RESHAPE",
    "squared_difference": f"a={_UP} {_UP}(y) d=SUB(a,_) MUL(d,d) {_DOWN}",
    "widened": "CAST>int32 REDUCE_SUM|REDUCE_MAX|MUL|ADD CAST|RESCALE",
    "leaky": f"a={_UP} {_UP}(x) MAXIMUM|MINIMUM(a,_) {_DOWN}",
    "gated": f"TABLE MUL(x,_) {_DOWN}",
    "tables": "TABLE RESCALE|CLAMP TABLE",
    "softmax": f"a={_UP} REDUCE_MAX SUB(a,_) {_DOWN} TABLE e={_UP} REDUCE_SUM {_DOWN} TABLE {_UP}"
    f" MUL(e,_) {_DOWN}",
    "normalised": f"a={_UP} REDUCE_SUM {_UP} SUB(a,_) d={_DOWN} MUL(d,d) REDUCE_SUM {_DOWN} TABLE",
    "attention": f"TRANSPOSE MATMUL(x,_) {_DOWN} TABLE MATMUL(_,y) {_DOWN}",
}
_INTEGER = {
    "remainder": "INTDIV(x,y) MUL(_,y) SUB(x,_)",
    "scaled": "MUL(_,c) INTDIV|ARITHMETIC_RIGHT_SHIFT(_,c)",
    "field": "LOGICAL_LEFT_SHIFT(_,3) ARITHMETIC_RIGHT_SHIFT|LOGICAL_RIGHT_SHIFT(_,3)",
    "masked": "ARITHMETIC_RIGHT_SHIFT|LOGICAL_RIGHT_SHIFT(_,3) LOGICAL_LEFT_SHIFT(_,3)",
    "indexed": "MAXIMUM(_,0) MINIMUM(_,3) GATHER(c,_)",
    "normalised_bits": "CLZ SUB(_,1) LOGICAL_LEFT_SHIFT(x,_)",
}
_FLOAT = {
    "layer": f"{_DOT} ADD|MUL(_,c) CLAMP|SIGMOID|TANH",
    "activated": f"{_DOT} CLAMP ADD|MUL|CLAMP",
    "batch_norm": f"{_DOT} SUB(_,c) MUL(_,c) ADD(_,c)",
    "pooled": f"{_CONV} CLAMP {_POOL}",
    "padded": f"PAD {_CONV}|{_POOL} CLAMP",
    "scaled_input": f"ADD|MUL(_,c) {_CONV} CLAMP",
    "layers": f"CONV2D|DEPTHWISE_CONV2D CLAMP {_CONV}",
    "channels_first": f"TRANSPOSE {_CONV} CLAMP TRANSPOSE",
    "linear": "RESHAPE CONV2D|MATMUL RESHAPE ADD(_,c)",
    "softmax": _SOFTMAX.format("x"),
    "plain_softmax": "e=EXP REDUCE_SUM RECIPROCAL MUL(e,_)",
    "log_softmax": "REDUCE_MAX d=SUB(x,_) EXP REDUCE_SUM LOG SUB(d,_)",
    "layer_norm": f"{_CENTRED} MUL(d,d) REDUCE_SUM MUL(_,0.25) ADD(_,0.01) RSQRT MUL(d,_) ADD(_,c)",
    "rms_norm": "MUL(x,x) REDUCE_SUM ADD|MAXIMUM(_,0.01) RSQRT MUL(x,_)",
    "mean": "REDUCE_SUM REDUCE_SUM MUL(_,c)",
    "attention": f"TRANSPOSE MATMUL(x,_) s=MUL(_,0.125) {_SOFTMAX.format('s')} MATMUL(_,y)",
    "reduced": "REDUCE_SUM MUL(_,c) RESHAPE",
    "distance": "d=SUB(x,y) MUL(d,d) REDUCE_SUM RSQRT RECIPROCAL",
    "gelu": "MUL(x,0.70710678) ERF ADD(_,1) MUL(x,_) MUL(_,0.5)",
    "gelu_tanh": "MUL(x,x) MUL(_,x) MUL(_,0.044715) ADD(x,_) MUL(_,0.79788456) TANH ADD(_,1)"
    " MUL(x,_) MUL(_,0.5)",
    "swish": "SIGMOID|TANH MUL(x,_)",
    "hard_swish": "ADD(x,3) CLAMP MUL(x,_) MUL(_,0.16666667)",
    "logistic": "NEGATE EXP ADD(_,1) RECIPROCAL",
    "softplus": "EXP ADD(_,1) LOG",
    "elu": "EXP e=SUB(_,1) GREATER(x,0) SELECT(_,x,e)",
    "gates": "a=SIGMOID TANH(y) MUL(a,_) ADD(_,c) TANH",
    "divided": "RECIPROCAL|RSQRT(y) MUL(x,_) FLOOR|CLAMP",
    "self_divided": "RECIPROCAL|RSQRT MUL(x,_)",
    "rounded": "ADD|SUB(_,0.5) FLOOR|CEIL CAST",
    "quantised": "MUL(_,c) ADD(_,c) CAST>int8 CAST>x SUB(_,c) MUL(_,c)",
    "not_a_number": "EQUAL|GREATER_EQUAL|SUB(x,x) LOGICAL_NOT|ABS",
}


class Idiom(NamedTuple):
    name: str  # with the operators chosen
    words: Sequence[tuple[str, str, str, str]]  # label, operator, type and operands

    @property
    def ops(self) -> list[str]:
        return [word[1] for word in self.words]

    def links(self, ops: Mapping[str, Sequence[TypedOperator]], dtype: DType) -> list[Link]:
        """For an input of this type. There are none if the types or ranks do not join up."""
        types, links = {"x": {dtype}, "y": {dtype}, "_": {dtype}}, list[Link]()
        for label, name, result, listed in self.words:
            operands = listed.split(",") if listed else []
            known = [(i, types[word]) for i, word in enumerate(operands or "_") if word in types]
            wanted = dtype.name if result == "x" else result
            own = [
                op
                for op in ops.get(name, ())
                if wanted in ("", op.out_t.name) and all(op.input_t(i) in t for i, t in known)
            ]
            if not own:
                return []
            types["_"] = types[label] = {op.out_t for op in own}
            links.append(Link(own, known[0][0], operands, label))
        for index in range(len(links) - 1, 0, -1):  # leave out the types that lead nowhere
            before, after = links[index - 1 : index + 1]
            if not after.operands:
                taken = {op.input_t(0) for op in after.ops}
                links[index - 1] = before._replace(ops=[o for o in before.ops if o.out_t in taken])
        return links if all(map(_ranks_meet, links, links[1:])) else []


def _ranks_meet(before: Link, after: Link) -> bool:
    return bool({*ranks(before.ops[0], None)} & {*ranks(after.ops[0], after.position)})


def expanded(table: Mapping[str, str], every_op: Sequence[str] = ()) -> Iterator[Idiom]:
    for name, text in table.items():
        words = [match.groups("") for match in _WORD.finditer(text.replace(" ", "\n"))]
        choices = [every_op if word[1] == "*" else word[1].split("|") for word in words]
        for ops in itertools.product(*choices):
            chosen = (op for op, among in zip(ops, choices, strict=True) if len(among) > 1)
            own = [(w[0], op, w[2], w[3]) for w, op in zip(words, ops, strict=True)]
            yield Idiom("_".join([name, *chosen]).lower(), own)


def any_links(
    draw: Draw,
    table: Mapping[str, str],
    ops: Mapping[str, Sequence[TypedOperator]],
    dtype: DType,
    any_op: str = "",
) -> list[Link]:
    """Those of one idiom of the table, for an input of this type. `any_op` stands for `*`."""
    name = draw.choice(list(table))
    idiom = draw.choice(list(expanded({name: table[name]}, [any_op])))
    if links := idiom.links(ops, dtype):
        return links
    raise UnsuitableError


@cache
def followers(op: str) -> list[str]:
    """The operators that come straight after this one in some idiom."""
    every = (expanded(table) for table in (_OF_ANY_TYPE, _QUANTISED, _INTEGER, _FLOAT))
    pairs = (pair for idiom in itertools.chain(*every) for pair in itertools.pairwise(idiom.ops))
    return sorted({second for first, second in pairs if first == op})


def idioms_for(dtype: DType) -> dict[str, str]:
    if dtype.is_float:
        return _OF_ANY_TYPE | _FLOAT
    return _OF_ANY_TYPE | _INTEGER | (_QUANTISED if dtype.bits <= 16 else {})
