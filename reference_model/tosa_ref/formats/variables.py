"""Variables as Arm's tools write them: no VARIABLE, and IDENTITY for each read and write."""

from collections.abc import Iterator
from dataclasses import replace

from tosa_ref.dtypes import FP16, FP32, INT8
from tosa_ref.graph import MAIN, Block, Graph, Operator, Tensor
from tosa_ref.target import LEVELS

VARIABLE_TYPES = INT8, FP16, FP32  # IDENTITY has more

_OPERAND_COUNTS = {"VARIABLE": (0, 1), "VARIABLE_READ": (1, 1), "VARIABLE_WRITE": (1, 1)}


def through_identity(graph: Graph) -> Graph:
    """`graph` in that form, unless the form would hide that it is illegal or unpredictable."""
    found = [pair for block in graph.blocks.values() for pair in _variable_operators(block)]
    if not (found and MAIN in graph.blocks):
        return graph
    if not all(_is_sound(graph, *pair) for pair in found) or not _declares_first(graph):
        return graph

    def rewritten(block: Block) -> Block:
        kept = (operator for operator in block.operators if operator.op != "VARIABLE")
        operators = [replace(o, op="IDENTITY") if o.op in _OPERAND_COUNTS else o for o in kept]
        needed = {*block.inputs, *block.outputs, *(n for o in operators for n in _names(o))}
        tensors = {n: t for n, t in block.tensors.items() if n in needed or not _moves(graph, t)}
        return replace(block, operators=operators, tensors=tensors)

    return replace(graph, blocks={name: rewritten(block) for name, block in graph.blocks.items()})


def access_table(operator: Operator, block: Block) -> str | None:
    """The attribute table by which Arm's tools know that an IDENTITY reads or writes a variable."""
    if operator.op == "IDENTITY":
        for access, names in ("Write", operator.outputs), ("Read", operator.inputs):
            if any(block.tensors[n].variable is not None for n in names if n in block.tensors):
                return f"Variable{access}Attribute"
    return None


def _names(operator: Operator) -> tuple[str, ...]:
    return (*operator.inputs, *operator.outputs)


def _moves(graph: Graph, tensor: Tensor) -> bool:
    """Whether main can leave this variable to the bodies. Arm's model refuses an unused tensor."""
    if tensor.variable is None or tensor is not graph.main.tensors.get(tensor.name):
        return False
    copies = [
        block.tensors.get(tensor.name)
        for block in graph.blocks.values()
        if block is not graph.main
        and tensor.name in (*block.outputs, *(n for o in block.operators for n in _names(o)))
    ]
    own = tensor.variable, tensor.type, id(tensor.value)
    return bool(copies) and all(c and (c.variable, c.type, id(c.value)) == own for c in copies)


def _variable_operators(block: Block) -> Iterator[tuple[Block, Operator]]:
    return ((block, operator) for operator in block.operators if operator.op in _OPERAND_COUNTS)


def _operand(graph: Graph, block: Block, name: str) -> Tensor | None:
    """The block's own tensor, or else the only one of that name around it."""
    blocks = [block] if name in block.tensors else graph.blocks.values()
    found = [other.tensors[name] for other in blocks if name in other.tensors]
    return found[0] if len(found) == 1 else None


def _variable(graph: Graph, block: Block, operator: Operator) -> Tensor | None:
    names = operator.inputs if operator.op == "VARIABLE_READ" else operator.outputs
    return _operand(graph, block, names[0])


def _is_sound(graph: Graph, block: Block, operator: Operator) -> bool:
    """Whether the operator passes those of its checks that need no order."""
    counts = len(operator.inputs), len(operator.outputs)
    if operator.attributes or counts != _OPERAND_COUNTS[operator.op]:
        return False
    variable, level = _variable(graph, block, operator), LEVELS["8K"]
    if not variable or variable.variable is None or variable.dtype not in VARIABLE_TYPES:
        return False
    if operator.op == "VARIABLE":  # no other operator may be left to check the level
        fits = variable.rank <= level.max_rank and variable.nbytes < 1 << level.max_log2_size
        return block is graph.main and fits and not variable.is_dynamic
    operands = (_operand(graph, block, name) for name in _names(operator))
    return all(operand and operand.type == variable.type for operand in operands)


def _declares_first(graph: Graph) -> bool:
    """Whether each VARIABLE certainly runs once, and before every access to its variable."""

    def name_of(block: Block, operator: Operator) -> str | None:
        variable = _variable(graph, block, operator)
        return variable.variable if variable else None

    main, bodies = graph.main, [block for block in graph.blocks.values() if block is not graph.main]
    in_bodies = {name_of(*pair) for body in bodies for pair in _variable_operators(body)}
    captured = {
        name
        for body in bodies
        for name in (*body.outputs, *(name for o in body.operators for name in o.inputs))
        if name not in body.tensors
    }
    plain = {name for name, tensor in main.tensors.items() if tensor.variable is None}
    to_come = {name for operator in main.operators for name in operator.outputs} & plain
    met: set[str | None] = set()
    in_order = True  # a producer that comes after its user moves up, and may take an access along
    for operator in main.operators:
        if operator.op in _OPERAND_COUNTS:
            name = name_of(main, operator)
            if operator.op == "VARIABLE" and (name in met or not in_order):
                return False
            met.add(name)
        if any(isinstance(v, str) and v in graph.blocks for v in operator.attributes.values()):
            met |= in_bodies
            in_order &= to_come.isdisjoint(captured)
        in_order &= to_come.isdisjoint(operator.inputs)
        to_come.difference_update(operator.outputs)
    return True
