"""Control flow and calls, from Python functions."""

from collections.abc import Callable, Sequence
from typing import Any

from tosa_ref.builder.core import BodyFunction, as_list
from tosa_ref.builder.lowering import Lowering
from tosa_ref.builder.value import Operand, Value
from tosa_ref.dtypes import BOOL
from tosa_ref.errors import InputError
from tosa_ref.graph import Block, Graph, Tensor
from tosa_ref.ops import OPERATORS
from tosa_ref.ordering import Dependencies
from tosa_ref.traverser import SubgraphTraverser


class ControlFlow(Lowering):
    """Each function is called once, with Values, and may also use Values from around it."""

    def cond(
        self,
        condition: Operand,
        then_branch: BodyFunction,
        else_branch: BodyFunction,
        *operands: Operand,
    ) -> Any:
        """`then_branch(*operands) if condition else else_branch(*operands)`, decided in the graph.

        Both return a value, or lists of values, of the same shapes and types. So does this.
        """
        returned: list[Any] = []

        def then_graph(*values: Value) -> list[Value]:
            returned.append(then_branch(*values))
            returned.append([self._value(item) for item in as_list(returned[0])])
            return list(returned[1])

        def else_graph(*values: Value) -> list[Value]:
            results = as_list(else_branch(*values))
            return self._like(returned[1], results, "cond needs else_branch to return")

        bodies = {"then_graph": then_graph, "else_graph": else_graph}
        results = self.control_flow("COND_IF", [self._flag(condition, "cond")], operands, bodies)
        return results if isinstance(returned[0], list | tuple | None) else results[0]

    def while_loop(self, cond: BodyFunction, body: BodyFunction, *initial: Operand) -> Any:
        """Replace the values by `body(*values)` for as long as `cond(*values)` holds.

        Returns the last value, or a list if there are several.
        """

        def cond_graph(*values: Value) -> Value:
            return self._flag(cond(*values), "while_loop")

        def body_graph(*values: Value) -> list[Value]:
            return self._like(values, as_list(body(*values)), "while_loop needs body to return")

        bodies = {"cond_graph": cond_graph, "body_graph": body_graph}
        results = self.control_flow("WHILE_LOOP", [], initial, bodies, "body_graph")
        return results[0] if len(initial) == 1 else results

    def call(self, callee: Callable[..., Any] | Graph, *operands: Operand) -> Any:
        """What `callee` gives for the operands. TOSA has no calls, so its operators are copied in.

        A Graph gives its output, or a list if it has several.
        """
        if not isinstance(callee, Graph):
            if not callable(callee):
                raise InputError(f"call needs a function or a Graph, not {callee!r}")
            with self._transaction():
                return callee(*map(self._value, operands))
        if any(t.variable for block in callee.blocks.values() for t in block.tensors.values()):
            raise InputError("call cannot copy a graph that has variables")
        values = self._like(callee.inputs, operands, "call needs the operands")
        shapes = {name: v.shape for name, v in zip(callee.main.inputs, values, strict=True)}
        SubgraphTraverser(callee, target=self._validator.target, shapes=shapes)  # validates it
        order = Dependencies(callee, self._validator.level.max_nesting)
        with self._transaction():
            results = self._inliner(order, callee.main, {})(*values)
        return results[0] if len(results) == 1 else results

    def _inliner(self, order: Dependencies, block: Block, outer: dict[str, Value]) -> BodyFunction:
        """A function that adds the operators of `block`."""

        def function(*operands: Value) -> list[Value]:
            values = {name: outer[name] for name in order.captures(block.name)}
            values.update(zip(block.inputs, operands, strict=True))
            for position in order.order(block):
                results = self._copy(order, block, position, values)
                values.update(zip(block.operators[position].outputs, results, strict=True))
            return [values[name] for name in block.outputs]

        return function

    def _copy(
        self, order: Dependencies, block: Block, position: int, values: dict[str, Value]
    ) -> list[Value]:
        operator = block.operators[position]
        node, inputs = OPERATORS[operator.op], [values[name] for name in operator.inputs]
        outputs = [block.tensors[name] for name in operator.outputs]
        if not node.signature.inputs:
            return [self.const(outputs[0].value, outputs[0].dtype)]
        if not node.block_attributes:
            return self.operator(operator.op, inputs, operator.attributes, outputs=outputs)
        blocks = {
            role: order.graph.blocks[operator.attributes[role]] for role in node.block_attributes
        }
        bodies = {role: self._inliner(order, body, values) for role, body in blocks.items()}
        leading, carried = len(node.signature.inputs) - 1, "body_graph" * ("body_graph" in bodies)
        return self.control_flow(operator.op, inputs[:leading], inputs[leading:], bodies, carried)

    def _value(self, item: Operand) -> Value:
        return item if isinstance(item, Value) else self.const(item)

    def _flag(self, condition: Operand, name: str) -> Value:
        flag = self._value(condition)
        if flag.dtype is not BOOL or flag.tensor.size != 1:
            raise InputError(f"{name} needs a condition of one bool, not {flag.tensor.type}")
        return flag

    def _like(
        self, models: Sequence[Value | Tensor], items: Sequence[Operand], needs: str
    ) -> list[Value]:
        """`items` as Values with the shapes and types of `models`."""
        tensors = [model.tensor if isinstance(model, Value) else model for model in models]
        wanted = ", ".join(tensor.type for tensor in tensors) or "nothing"
        if len(items) != len(tensors):
            raise InputError(f"{needs} {wanted}, not {len(items)} values")
        values = [
            item if isinstance(item, Value) else self.const(item, tensor.dtype)
            for item, tensor in zip(items, tensors, strict=True)
        ]
        pairs = zip(tensors, values, strict=True)
        if not all(t.dtype is value.dtype and t.admits(value.shape) for t, value in pairs):
            raise InputError(f"{needs} {wanted}, not {', '.join(v.tensor.type for v in values)}")
        return values
