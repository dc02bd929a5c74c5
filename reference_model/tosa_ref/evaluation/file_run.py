"""One run from files to files: what `tosa-ref run` does."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tosa_ref.dtypes import Array
from tosa_ref.errors import FileError, InputError, TosaError, brackets, listing
from tosa_ref.evaluation.inputs import by_name, describe_inputs, fitted_shape
from tosa_ref.evaluation.quantizing import Rules, quantized_inputs
from tosa_ref.evaluation.traverser import SubgraphTraverser
from tosa_ref.formats.desc import Descriptor
from tosa_ref.formats.files import file_identity, file_names, format_suffix, real_path, write_files
from tosa_ref.formats.npy import npy_files, paths_of, tensor_files
from tosa_ref.formats.npz import Archive, is_archive
from tosa_ref.formats.tensor_file import read_tensor, read_tensors
from tosa_ref.graph import Block, Shape, Tensor


class Result(NamedTuple):
    tensor: Tensor
    value: Array
    path: Path
    is_bounds: bool = False


@dataclass(eq=False, repr=False)
class Job:
    """The files of a run. Without `outputs`, each output goes to a file of its own name."""

    graph: Path
    output_dir: Path
    inputs: dict[str, Path] = field(default_factory=dict)
    outputs: dict[str, Path] = field(default_factory=dict)
    variables: dict[str, Path] = field(default_factory=dict)
    protected: list[Path] = field(default_factory=list)  # other files that must not be replaced
    wants_bounds: bool = False  # in precise mode, write bounds_FILE beside each output
    confined: bool = False  # the folder may have come with a test, so no link may lead out of it
    arguments: Sequence[str] = ()  # more inputs, as `named_files` takes them
    shapes: dict[str, Shape] = field(default_factory=dict)  # of inputs whose sizes are open
    seed: int | None = None  # with one, the inputs that have no file are random
    quantize: Rules = field(default_factory=dict)  # how floats become integer inputs

    @classmethod
    def from_descriptor(
        cls, descriptor: Descriptor, output_dir: Path, trusted: Iterable[str] = ()
    ) -> "Job":
        """Files to be written must be inside their folder, unless they are among `trusted`."""
        for key, folder in ("ofm_file", output_dir), ("variable_file", descriptor.folder):
            for file in set(descriptor.fields.get(key, ())) - set(trusted):
                if not _is_inside(folder / file, folder):
                    raise FileError(f"the {key} {file!r} is outside its folder, {folder}")
        outputs = {name: output_dir / file for name, file in descriptor.outputs.items()}
        files = dict(descriptor.inputs), outputs, descriptor.variables
        return cls(
            descriptor.graph,
            output_dir,
            *files,
            wants_bounds=descriptor.wants_bounds,
            confined=True,
        )

    def read_inputs(self, traverser: SubgraphTraverser) -> dict[str, Array]:
        """The inputs as the graph takes them."""
        arrays = self.read_shapes(traverser, partly=self.seed is not None)
        arrays = quantized_inputs(arrays, traverser.program, self.quantize)
        if self.seed is not None and len(arrays) < len(traverser.inputs):
            arrays = traverser.random_inputs(self.seed) | arrays
        return traverser.bind(arrays, {name: str(path) for name, path in self.inputs.items()})

    def read_shapes(self, traverser: SubgraphTraverser, partly: bool) -> dict[str, Array]:
        """The arrays in the input files, after validating the graph for their shapes."""
        self.inputs |= named_files(traverser.inputs, self.arguments)
        tensors = {tensor.name: tensor for tensor in traverser.inputs}
        by_name(traverser.inputs, {**(tensors if partly else {}), **self.inputs})
        files = {name: self.inputs[name] for name in tensors if name in self.inputs}
        stated = {n: tensors[n].with_shape(self.shapes[n]) for n in files if n in self.shapes}
        arrays = read_tensors(files, tensors | stated)  # a raw file has no shape of its own
        traverser.assume_shapes(self.shapes_with(arrays, tensors))
        return arrays

    def shapes_with(self, arrays: dict[str, Array], tensors: dict[str, Tensor]) -> dict[str, Shape]:
        """The shapes that are stated, and those of the files' arrays, which must agree."""
        shapes = dict(self.shapes)
        for name, array in arrays.items():
            shape = fitted_shape(tensors[name], array.shape, str(self.inputs[name]))
            if shapes.setdefault(name, shape) != shape:
                raise InputError(
                    f"--shape gives {name!r} as {brackets(shapes[name])}, "
                    f"but {self.inputs[name]} holds {brackets(shape)}"
                )
        return shapes

    def open_shapes(self, inputs: list[Tensor]) -> dict[str, Shape]:
        """For `load`: the shapes that are stated, and those of the files for other open inputs."""
        tensors = {t.name: t for t in inputs if t.is_dynamic and t.name not in self.shapes}
        given = self.inputs | named_files(inputs, self.arguments)
        files = {n: path for n, path in given.items() if n in tensors and not path.is_fifo()}
        arrays = read_tensors(files, tensors)  # and again later, which a pipe would not allow
        found = {n: fitted_shape(tensors[n], a.shape, str(files[n])) for n, a in arrays.items()}
        return found | self.shapes

    def read_variables(self, traverser: SubgraphTraverser) -> None:
        for name, path in self.variables.items():
            traverser.set_variable(name, read_tensor(path, traverser.variable(name)), str(path))

    def evaluate(
        self, traverser: SubgraphTraverser, inputs: dict[str, Array], keep: Sequence[str] = ()
    ) -> list[Result]:
        """The outputs, the tensors of `keep`, any bounds and the variables, ready to `write`."""
        outputs = traverser.graph.main.outputs
        paths = self.destinations(traverser.graph.main, keep)
        bounded = [name for name in outputs if name in paths] if self.wants_bounds else []
        bounds_paths = {n: bounds_path(paths[n]) for n in bounded if traverser.precise}
        self.check_destinations(traverser, [*paths.items(), *bounds_paths.items()])
        if bounds_paths:
            values, bounds = traverser.run_with_bounds(inputs, keep=keep)
        else:
            values, bounds = traverser.run(inputs, keep=keep), {}
        tensors = traverser.program.tensors
        results = [Result(tensors[name], values[name], path) for name, path in paths.items()]
        results += [Result(tensors[n], bounds[n], path, True) for n, path in bounds_paths.items()]
        return results + self._variable_results(traverser)

    def note_stale_results(self, error: TosaError, main: Block) -> None:
        """A failed run leaves earlier results alone, so say that they are not this run's."""
        paths = self.outputs or self.destinations(main)
        if stale := [str(path) for path in paths.values() if os.path.isfile(path)]:  # noqa: PTH113
            error.add_note(f"note: nothing was written; an earlier run left {listing(stale, 3)}")

    def destinations(self, main: Block, keep: Sequence[str] = ()) -> dict[str, Path]:
        """The file of each output, and of each tensor of `keep`."""
        chosen, outputs = self.outputs, main.outputs
        if unknown := [name for name in chosen if name not in outputs]:
            raise InputError(
                f"the graph has no output {listing(unknown)}; it has {listing(outputs)}"
            )
        others = [name for name in (*(() if chosen else outputs), *keep) if name not in chosen]
        files = tensor_files(others, main.tensors, [path.name for path in chosen.values()])
        return chosen | {name: self.output_dir / file for name, file in files.items()}

    def check_destinations(
        self, traverser: SubgraphTraverser, results: list[tuple[str, Path]]
    ) -> None:
        """Results never replace an input or each other. Only a variable's file is updated."""
        tensors = traverser.program.tensors

        def files(named: Iterable[tuple[str, Path]]) -> list[Path]:
            parts = (paths_of(p, tensors[n].dtype) if n in tensors else [p] for n, p in named)
            return [path for part in parts for path in part]

        sources = self.graph, *files(self.inputs.items()), *self.protected
        used = dict.fromkeys(map(file_identity, sources), "an input; choose another --output-dir")
        named = {*self.outputs.values(), *self.variables.values()}  # `from_descriptor` saw to these
        for path in files([*results, *self.variables.items()]):
            if self.confined and path not in named and not _is_inside(path, path.parent):
                raise InputError(f"{path} is a link out of its folder; choose another --output-dir")
            if (identity := file_identity(path)) in used:
                raise InputError(f"writing {path} would replace {used[identity]}")
            if (suffix := format_suffix(path)) not in (".npy", ""):
                raise FileError(f"cannot write {path}: tensors are written as .npy, not {suffix}")
            used[identity] = "another result"

    def _variable_results(self, traverser: SubgraphTraverser) -> list[Result]:
        state, results = traverser.variables, []
        for name, path in self.variables.items():
            tensor = traverser.variable(name)
            if tensor.variable not in state:
                raise InputError(f"the variable {name!r} has no value to write to {path}")
            results.append(Result(tensor, state[tensor.variable], path))
        return results


def _is_inside(path: Path, folder: Path) -> bool:
    return real_path(path).is_relative_to(real_path(folder))


def named_files(
    tensors: Sequence[Tensor], arguments: Iterable[str], role: str = "input"
) -> dict[str, Path]:
    """Each argument is NAME=FILE, an archive, or a file for the first tensor that is left."""
    names, named, unnamed = [tensor.name for tensor in tensors], {}, []
    for argument in arguments:
        name = max((n for n in names if argument.startswith(f"{n}=")), key=len, default=None)
        if name is None and "=" in argument and not Path(argument).exists():
            wrong = argument.partition("=")[0]
            raise InputError(f"there is no {role} {wrong!r}. {describe_inputs(tensors, role)}")
        if name in named:
            raise InputError(f"the {role} {name!r} is given twice")
        if name is None:
            unnamed.append(Path(argument))
        else:
            named[name] = Path(argument[len(name) + 1 :])
    archives = [Archive(path) for path in unnamed if is_archive(path)]
    unnamed = [path for path in unnamed if not is_archive(path)]
    named |= _in_archives(archives, names, named, len(unnamed))
    free = [name for name in names if name not in named]
    if len(unnamed) > len(free):
        raise InputError(f"nothing is left to take {unnamed[-1]}. {describe_inputs(tensors, role)}")
    in_order = dict(zip(free, unnamed, strict=False))
    _check_order(names, in_order, named | in_order, role)
    return named | in_order


def _in_archives(
    archives: list[Archive], names: list[str], named: dict[str, Path], other_files: int
) -> dict[str, Path]:
    """An archive may have arrays to spare, such as labels, but not while a tensor goes without."""
    files: dict[str, Path] = {}
    left, with_spares = [name for name in names if name not in named], None
    for archive in archives:
        if not left:
            raise InputError(f"nothing is left to take {archive.path}")
        keys = archive.keys_for(left)
        if any(key != name and key in names for name, key in keys.items()):
            raise archive.lacks(left)
        if archive.keys() - {
            key + end for key in (*names, *keys.values()) for end in ("", "_scale")
        }:
            with_spares = archive
        files |= dict.fromkeys(keys, Path(archive.path))
        left = [name for name in left if name not in keys]
    if with_spares and len(left) > other_files:
        raise with_spares.lacks(left)
    return files


def _check_order(
    names: list[str], in_order: dict[str, Path], files: dict[str, Path], role: str
) -> None:
    """Refuse a file that bears the name of one tensor, and by its position goes only to another."""
    owners = {stem.casefold(): name for name, stem in file_names(names, "").items()}
    for name, path in in_order.items():
        owner = path.stem if path.stem in names else owners.get(path.stem.casefold(), name)
        if files.get(owner) != path:
            raise InputError(
                f"by its position {path} would be the {role} {name!r}, and not {owner!r}. "
                f"Say which is meant: {owner}={path} or {name}={path}."
            )


def write(results: Iterable[Result]) -> None:
    """Write every result, or none."""
    files = (npy_files(result.path, result.value) for result in results)
    write_files({path: chunks for part in files for path, chunks in part.items()})


def bounds_path(output: Path) -> Path:
    return output.with_name(f"bounds_{output.name}")


def matching(traverser: SubgraphTraverser, patterns: Iterable[str]) -> list[str]:
    """The results that names with * and ? stand for. A tensor's own name is no pattern."""
    found = []
    for pattern in patterns:
        if pattern in traverser.program.tensors or not {"*", "?"} & set(pattern):
            found.append(pattern)
            continue
        names = [*intermediates(traverser), *traverser.graph.main.outputs]
        if not (matches := [n for n in names if fnmatchcase(n, pattern.replace("[", "[[]"))]):
            raise InputError(f"no result matches {pattern!r}; the graph has {listing(names)}")
        found += matches
    return list(dict.fromkeys(found))


def intermediates(traverser: SubgraphTraverser) -> list[str]:
    """Every tensor that the main block computes, apart from its outputs."""
    tensors = (tensor for step in traverser.program.steps for tensor in step.node.outputs)
    outputs = set(traverser.graph.main.outputs)
    return [t.name for t in tensors if t.variable is None and t.name not in outputs]
