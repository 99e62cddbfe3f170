"""Small source programs, with inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from simgpu.ir.mlir import read_mlir, read_type
from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import Array
from simgpu.testing.networks import Layer, Network
from simgpu.verify.reference import Source, Tolerance
from simgpu.verify.reference.intervals import dtype_of
from simgpu.verify.trials import seeded_trials

_START = {"add": "0.0", "maximum": "-6.0e4", "minimum": "6.0e4"}
COMBINERS = tuple(_START)


@dataclass(frozen=True)
class Problem:
    """It prints as the few values that Hypothesis shrinks."""

    operation: str
    shape: tuple[int, ...]
    types: tuple[str, ...]  # of the inputs, then of the result
    target: str
    exact: bool  # the inputs are whole numbers, whose sums are the same in any order
    seed: int
    source: str = field(repr=False)
    result_shape: tuple[int, ...] = field(repr=False)
    dynamic_sizes: tuple[int, ...] = field(default=(), repr=False)  # of the inputs, in order

    @property
    def inputs(self) -> list[Array]:
        source = Source(read_mlir(self.source).body.ops[0], sizes=self.dynamic_sizes)
        trials = seeded_trials(source, Tolerance(find_target(self.target)), self.seed)
        return list(trials[0 if self.exact else -1].inputs.values())

    def output(self) -> Array:
        """A new buffer for the result."""
        return np.zeros(self.result_shape, dtype_of(read_type(self.types[-1])))


def matmul(shape: tuple[int, ...], types: tuple[str, ...], target: str, exact: bool, seed: int) -> Problem:
    (m, n, k), (a, b, c) = shape, types
    a, b, out = f"tensor<{m}x{k}x{a}>", f"tensor<{k}x{n}x{b}>", f"tensor<{m}x{n}x{c}>"
    source = f"""func.func @matmul(%a: {a}, %b: {b}) -> {out} {{
{_filled(out, c, "0" if c.startswith("i") else "0.0")}
  %result = linalg.matmul ins(%a, %b : {a}, {b}) outs(%start : {out}) -> {out}
  return %result : {out}
}}
"""
    return Problem("matmul", shape, types, target, exact, seed, source, (m, n))


def reduction(combiner: str, shape: tuple[int, ...], type: str, target: str, exact: bool, seed: int) -> Problem:
    rows, length = shape
    x, out = f"tensor<{rows}x{length}x{type}>", f"tensor<{rows}x{type}>"
    source = f"""func.func @reduce(%x: {x}) -> {out} {{
{_filled(out, type, _START[combiner])}
  %result = linalg.generic {{
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}} ins(%x : {x}) outs(%start : {out}) {{
  ^bb0(%term: {type}, %so_far: {type}):
    %next = arith.{combiner}f %term, %so_far : {type}
    linalg.yield %next : {type}
  }} -> {out}
  return %result : {out}
}}
"""
    return Problem(combiner, shape, (type, type), target, exact, seed, source, (rows,))


def network(layers: Sequence[Layer], target: str, exact: bool, seed: int) -> Problem:
    made = Network(layers)
    operation = " | ".join(f"{name}({', '.join(map(str, arguments))})" for name, *arguments in layers)
    shape, types = (
        tuple(size.length for size in made.x.shape),
        tuple(each.element for each in (*made.arguments, made.x)),
    )
    dynamic = tuple(size.length for each in made.arguments for size in each.shape if size.name)
    return Problem(operation, shape, types, target, exact, seed, made.source, shape, dynamic)


def _filled(tensor: str, element: str, value: str) -> str:
    return f"""  %value = arith.constant {value} : {element}
  %empty = tensor.empty() : {tensor}
  %start = linalg.fill ins(%value : {element}) outs(%empty : {tensor}) -> {tensor}"""
