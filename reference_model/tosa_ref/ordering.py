"""Which tensors each operator waits for, and an order that respects that."""

from collections.abc import Container, Iterable, Iterator

from tosa_ref.errors import IllegalGraphError, listing
from tosa_ref.graph import Block, Graph, Operator
from tosa_ref.ops import OPERATORS


def body_names(operator: Operator) -> list[str]:
    """The blocks that a control flow operator runs."""
    node = OPERATORS.get(operator.op)
    attributes = node.block_attributes if node else ()
    return [operator.attributes[name] for name in attributes if name in operator.attributes]


def bodies_under(
    graph: Graph, operators: Iterable[Operator], known: Container[str] = ()
) -> Iterator[Block]:
    """The blocks that `operators` run, however indirectly. The walk stops at `known` ones."""
    waiting, done = [name for op in operators for name in body_names(op)], set[str]()
    while waiting:
        if (name := waiting.pop()) not in done and name not in known:
            done.add(name)
            yield graph.blocks[name]
            waiting += [body for op in graph.blocks[name].operators for body in body_names(op)]


class Dependencies:
    """A body may use tensors of the blocks around it, which its operator then depends on too."""

    def __init__(self, graph: Graph, max_nesting: int) -> None:
        self.graph = graph
        self.max_nesting = max_nesting
        self._captures: dict[str, tuple[str, ...]] = {}

    def uses(self, operator: Operator, depth: int = 0) -> tuple[str, ...]:
        names = operator.inputs
        if operator.attributes:
            for body in body_names(operator):
                names += self.captures(body, depth + 1)
        return names

    def captures(self, name: str, depth: int = 0) -> tuple[str, ...]:
        """The tensors that the block `name` uses and does not define."""
        # A missing block, or nesting too deep or without end, is for validation to report.
        if name not in self._captures and name in self.graph.blocks and depth <= self.max_nesting:
            self._captures[name] = ()
            block = self.graph.blocks[name]
            used = [tensor for operator in block.operators for tensor in self.uses(operator, depth)]
            written = [tensor for operator in block.operators for tensor in operator.outputs]
            defined = {*block.inputs, *(tensor for tensor in written if tensor in block.tensors)}
            free = (tensor for tensor in (*used, *written, *block.outputs) if tensor not in defined)
            self._captures[name] = tuple(dict.fromkeys(free))
        return self._captures.get(name, ())

    def order(self, block: Block) -> list[int]:
        """Positions in the file's order, except that a producer moves up before its first user.

        That leaves the reads and writes of variables in order wherever the data flow allows.
        """
        operators = block.operators
        plain = {name for name, tensor in block.tensors.items() if tensor.variable is None}
        waiting = {out: i for i, op in enumerate(operators) for out in op.outputs if out in plain}
        order: dict[int, None] = {}
        for root, operator in enumerate(operators):
            uses = self.uses(operator)
            if not uses or root in order or order.keys() >= {*map(waiting.get, uses)}:
                order[root] = None
                continue
            path = {root: iter(uses)}
            while path:
                position = next(reversed(path))
                for name in path[position]:
                    if (producer := waiting.get(name)) is not None and producer not in order:
                        if producer in path:
                            raise _cycle(block, [*path][[*path].index(producer) :])
                        path[producer] = iter(self.uses(operators[producer]))
                        break
                else:
                    path.popitem()  # `del` would leave holes for `reversed` to step over
                    order[position] = None
        return list(order)


def _cycle(block: Block, positions: list[int]) -> IllegalGraphError:
    names = [block.operators[position].outputs[0] for position in positions]
    message = f"{listing(names)} depend on each other in a cycle"
    return IllegalGraphError(message, rule="cycle", tensor=names[0])
