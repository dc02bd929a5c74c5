"""Models of other frameworks, converted to TOSA. Each needs the extra of its name."""

from collections.abc import Callable, Mapping, Sequence

from tosa_ref.graph import Tensor

# Shapes of inputs by name, or a function that finds them, given the inputs as they are declared.
Shapes = Mapping[str, Sequence[int]] | Callable[[list[Tensor]], Mapping[str, Sequence[int]]]
