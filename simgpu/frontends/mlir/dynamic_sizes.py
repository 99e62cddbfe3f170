"""The dynamic sizes of a kernel of the included compiler, which a launch takes from its arrays.

In the LLVM dialect they are its last arguments, and carry `simgpu.size = {argument, axis}`. At any stage,
`simgpu.grid` is a map of them, and the product of its results is the grid.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.frontends.protocol import Parameter
from simgpu.ir.affine import AffineMap, evaluate
from simgpu.ir.core import Op
from simgpu.program.inputs import Argument, Memory, Scalar
from simgpu.program.types import I32


class DynamicSizes:
    def __init__(self, entry: Op, parameters: list[Parameter]) -> None:
        stated = [own["simgpu.size"] for own in entry.attributes.get("arg_attrs") or () if "simgpu.size" in own]
        self.parameters = parameters[: len(parameters) - len(stated)]  # those that are no such size
        self._are_arguments, self._grid = bool(stated), entry.attributes.get("simgpu.grid")
        shapes = (getattr(each.type, "shape", ()) for each in self.parameters)
        self._axes = [(at, axis) for at, shape in enumerate(shapes) for axis, size in enumerate(shape) if size is None]
        types = {each.type for each in parameters[len(self.parameters) :]}
        if stated and (stated != [{"argument": at, "axis": axis} for at, axis in self._axes] or types != {I32}):
            raise entry.error("its last arguments must be an i32 with a simgpu.size for each dynamic size, in order")
        is_map = isinstance(self._grid, AffineMap) and (self._grid.dims, self._grid.symbols) == (0, len(self._axes))
        if self._grid is not None and not is_map:
            raise entry.error("its simgpu.grid must be a map with a symbol for each dynamic size")

    def _sizes(self, given: Sequence[Argument]) -> list[int]:
        sizes = []
        for at, axis in self._axes:
            array = given[at]
            if not isinstance(array, Memory) or array.sizes is None or array.sizes[axis] >= 2**31:
                raise self.parameters[at].error("must be an array whose sizes are below 2^31")
            sizes.append(array.sizes[axis])
        return sizes

    def arguments(self, given: Sequence[Argument]) -> list[Argument]:
        return [Scalar(np.array(size, np.uint32)) for size in self._sizes(given)] if self._are_arguments else []

    def grid(self, given: Sequence[Argument]) -> list[int] | None:
        if self._grid is None:
            return None
        with np.errstate(all="ignore"):
            sizes = np.array(self._sizes(given), np.int64)
            return [prod(int(evaluate(factor, (), [*sizes])) for factor in self._grid.results)]
