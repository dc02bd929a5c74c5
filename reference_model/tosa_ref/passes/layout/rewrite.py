"""Writing a block in the layouts chosen. A tensor that keeps its name keeps its value."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from tosa_ref.dtypes import SHAPE
from tosa_ref.editing import add_constant, add_tensor, constant
from tosa_ref.graph import Block, Operator, Shape, Tensor
from tosa_ref.ops.data_layout import Reshape, Transpose
from tosa_ref.ops.data_nodes import Identity
from tosa_ref.ops.node import GraphNode
from tosa_ref.ops.signature import Argument
from tosa_ref.passes.layout.model import (
    Data,
    Flexible,
    Layout,
    Model,
    Perms,
    View,
    identity,
    order,
    perms_towards,
    permuted,
)
from tosa_ref.passes.survey import is_constant


class Counterpart(NamedTuple):
    """The new tensor that holds `old.transpose(perms)`. Axes of size 1 may have come or gone."""

    name: str
    perms: Perms


class Rewriter:
    """Each layout of some data is made once, when it is first needed."""

    def __init__(self, model: Model) -> None:
        self.model, self.views, self.names = model, model.views, model.survey.names
        old = model.block
        self.block = Block(old.name, [], dict(old.tensors), old.inputs, old.outputs)
        self.changed: dict[str, Perms] = {}
        self._made: dict[Data, dict[Layout, str]] = defaultdict(dict)
        self._written: set[str] = set()
        self._locations = {name: op.location for op in old.operators for name in op.outputs}
        self._pinned: dict[str, View] = {}
        self._preferred: dict[View, str] = {}  # names for what is yet to be made
        self._shapes: dict[Shape, View | str] = {  # a constant of the old block, or a new one
            tuple(view.data.constant.tolist()): view
            for view in self.views.values()
            if view.data.tensor.dtype is SHAPE and view.data.constant is not None
        }

    def rewrite(self) -> Block:
        self._declare_inputs()
        self._choose_names()
        for node in self.model.program.nodes.values():
            if flexible := self.model.flexible.get(node):
                self._write_flexible(flexible)
            elif node not in self.model.view_nodes and not self._is_made_on_demand(node):
                self._write_fixed(node)
        for name in self.block.outputs:
            self._pin(name)
        return self.block

    def counterparts(self) -> dict[str, Counterpart]:
        """For each tensor of the old block whose elements `rewrite` has kept."""
        found = {}
        for name, tensor in self.model.block.tensors.items():
            if name in self._written or name in self.model.pinned or name not in self.views:
                found[name] = Counterpart(name, self.changed.get(name, identity(tensor.shape)))
            elif made := self._made[self.views[name].data]:
                own = self.views[name].layout
                nearest = max(made, key=lambda layout: (layout == own, len(layout) == len(own)))
                found[name] = Counterpart(made[nearest], perms_towards(own, nearest))
        return found

    def _is_made_on_demand(self, node: GraphNode) -> bool:
        return is_constant(node) and node.operator.outputs[0] in self.views

    def _declare_inputs(self) -> None:
        for name in filter(self.views.__contains__, self.block.inputs):
            data, own = self.views[name]
            if data.produced is None:
                wanted = data.layouts or data.orders or [own]
                goal = own if own in wanted else next(iter(wanted))
                data.produced = permuted(own, perms_towards(own, goal))
            self._note_boundary(name, data.produced)
            self._declare(View(data, data.produced), name)

    def _choose_names(self) -> None:
        for name in filter(self.views.__contains__, self.model.pinned):
            data, own = self.views[name]
            if (layout := self.model.outer_layout(name)) is None:
                goal = next(iter(data.layouts), own) if data.produced is None else data.produced
                layout = permuted(own, perms_towards(own, goal))
            self._note_boundary(name, layout)
            self._pinned[name] = View(data, layout)
        others = {n: v for n, v in self.views.items() if n not in self._pinned}
        for name, view in (*self._pinned.items(), *others.items()):
            if name not in self._written:
                self._preferred.setdefault(view, name)

    def _note_boundary(self, name: str, layout: Layout) -> None:
        if name in self.model.boundary:
            perms = self.model.boundary[name] or perms_towards(self.views[name].layout, layout)
            if perms != tuple(sorted(perms)):
                self.changed[name] = perms

    def _write_fixed(self, node: GraphNode) -> None:
        operator, inputs = node.operator, []
        for name in self.model.survey.captured(node):
            self._pin(name)
        for name in operator.inputs:
            view = self.views.get(name)
            if view and isinstance(node, Reshape) and view.data.constant is None:
                view = self._with_order(view)
            inputs.append(self._fetch(view) if view else name)
        outputs = (self._declare(self.views[n]) if n in self.views else n for n in operator.outputs)
        self._append(operator, inputs, tuple(outputs), operator.attributes)

    def _write_flexible(self, flexible: Flexible) -> None:
        operator, perms = flexible.node.operator, flexible.perms
        inputs = [
            self._operand(argument, self.views[name], perms)
            for argument, name in zip(flexible.arguments, operator.inputs, strict=True)
        ]
        attributes = operator.attributes
        if "axis" in attributes:
            attributes = attributes | {"axis": perms.index(attributes["axis"])}
        output = self._declare(View(flexible.result.data, flexible.result_layout))
        self._append(operator, inputs, (output,), attributes)

    def _operand(self, argument: Argument, view: View, perms: Perms) -> str:
        data, layout = view
        if argument.per_axis and data.constant is not None:
            values = data.constant.reshape(-1, argument.per_axis)[list(perms)].ravel()
            if (values != data.constant).any():
                return self._shape(tuple(values.tolist()))
        return self._fetch(view if argument.constant else View(data, permuted(layout, perms)))

    def _shape(self, values: Shape) -> str:
        if values not in self._shapes:
            shape = constant(self.names.fresh("shape"), values, SHAPE)
            self._shapes[values] = add_constant(self.block, shape).name
        known = self._shapes[values]
        return known if isinstance(known, str) else self._fetch(known)

    def _pin(self, name: str) -> None:
        if name in self._pinned and (source := self._fetch(view := self._pinned[name])) != name:
            self._pinned.pop(name)
            add_tensor(self.block, replace(self.block.tensors[source], name=name, value=None))
            if view.data.is_small_constant:
                self._write_constant(view, name)
            else:
                self.block.operators.append(Operator(Identity.op, (source,), (name,)))

    def _fetch(self, view: View) -> str:
        data, layout = view
        made = self._made[data]
        if layout in made:
            return made[layout]
        if data.constant is not None and (not made or data.is_small_constant):
            # A parameter must stay a CONST, so the layout that it has comes first.
            first = data.own if data.own in data.layouts and not data.is_small_constant else layout
            self._write_constant(View(data, first), self._declare(View(data, first)))
            return self._fetch(view)
        source = self._with_order(view)
        if source.layout == layout:
            return made[layout]
        shape = self._shape(data.shape(layout))
        return self._derive(view, Reshape.op, (made[source.layout], shape), {})

    def _with_order(self, view: View) -> View:
        """The data in a layout of the same order, for which it is transposed if need be."""
        data, goal = view
        made = self._made[data]
        for layout in (goal, *made):
            if layout in made and order(layout) == order(goal):
                return View(data, layout)
        source = next((layout for layout in made if len(layout) == len(goal)), next(iter(made)))
        perms = perms_towards(source, goal)
        result = View(data, permuted(source, perms))
        self._derive(result, Transpose.op, (made[source],), {"perms": perms})
        return result

    def _write_constant(self, view: View, name: str) -> None:
        data, layout = view
        assert data.constant is not None
        value = data.constant.transpose(perms_towards(data.own, layout)).reshape(data.shape(layout))
        location = self._locations[data.tensor.name]
        add_constant(self.block, constant(name, value, data.tensor.dtype), location)

    def _derive(
        self, view: View, op: str, inputs: tuple[str, ...], attributes: dict[str, Any]
    ) -> str:
        name = self._declare(view)
        location = self._locations.get(name, "")
        self.block.operators.append(Operator(op, inputs, (name,), attributes, location))
        return name

    def _declare(self, view: View, name: str | None = None) -> str:
        data, layout = view
        if name is None:
            name = self._preferred.get(view)
        if name is None:
            name = self.names.fresh(f"{data.tensor.name}_permuted")
        add_tensor(self.block, Tensor(name, data.shape(layout), data.tensor.dtype))
        self._made[data][layout] = name
        self._written.add(name)
        return name

    def _append(
        self, old: Operator, inputs: list[str], outputs: tuple[str, ...], attributes: dict[str, Any]
    ) -> None:
        operator = Operator(old.op, tuple(inputs), outputs, dict(attributes), old.location)
        self.block.operators.append(operator)
