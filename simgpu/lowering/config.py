"""What passes tell each other, and the launch, through the attributes of a function."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from simgpu.ir.affine import AffineMap, Expr
from simgpu.ir.attributes import DenseArray, Opaque
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import i32
from simgpu.machine.targets import Target, find_target
from simgpu.program.types import I32

GRID = "simgpu.grid"
_CONFIG = "simgpu.config"


@dataclass(frozen=True)
class Config:
    """How a function is to be spread over the machine. `tile` and `threads` have an entry for each loop."""

    strategy: str  # the pass `distribute-<strategy>` carries it out
    tile: tuple[int, ...]  # a workgroup's share of a parallel loop; the step of a reduction loop
    threads: tuple[int, ...] = ()  # that share the tile, unless it is a contraction's
    dims: tuple[int, ...] = ()  # the loop that lanes reduce; or those that are the intrinsic's M, N and K
    waves: tuple[int, ...] = ()  # along M and N
    intrinsic: str = ""

    @classmethod
    def of(cls, function: Op) -> Config:
        if _CONFIG not in function.attributes:
            raise function.error("it has no configuration: run select-config first")
        try:
            config = cls(**function.attributes[_CONFIG])
            positive = all(size > 0 for size in (*config.tile, *config.threads, *config.waves))
        except TypeError:
            positive = False
        require(function, positive, "the fields that select-config writes, with sizes above 0")
        return config

    @staticmethod
    def is_on(function: Op) -> bool:
        return _CONFIG in function.attributes

    def block(self, wave: int) -> int:
        return math.prod(self.waves) * wave if self.waves else math.prod(self.threads)

    def vector_length(self, function: Op, dim: int | None) -> int:
        """What each thread takes along `dim`. Along every other loop it takes one element."""
        length = 1 if dim is None or dim >= len(self.threads) else self.tile[dim] // self.threads[dim]
        tile = tuple(count * length if each == dim else count for each, count in enumerate(self.threads))
        require(function, tile == self.tile, "threads that fill the tile, with a vector each along one loop")
        return length

    def attach(self, function: Op) -> None:
        fields = {name: value for name, value in vars(self).items() if value or name == "tile"}
        function.attributes[_CONFIG] = {
            name: DenseArray(value) if isinstance(value, tuple) else value for name, value in fields.items()
        }

    @staticmethod
    def remove(function: Op) -> None:
        del function.attributes[_CONFIG]


def without_config(text: str) -> str:
    return re.sub(rf"{_CONFIG} = \{{[^{{}}]*\}}, ", "", text)


def require(function: Op, holds: bool, what: str) -> None:
    """A user may edit the configuration between passes, so each checks what it relies on."""
    if not holds:
        raise function.error(f"its {_CONFIG} needs {what}")


def set_launch(function: Op, **sizes: int) -> None:
    """Takes `grid` and `block`. Both run along x alone."""
    for name, size in sizes.items():
        function.attributes[f"gpu.known_{name}_size"] = DenseArray((size, 1, 1), I32)


def set_grid(function: Op, factors: Sequence[Expr]) -> None:
    """The grid is their product. Their symbols are the dynamic sizes of the function's arguments, in order."""
    if all(isinstance(factor, int) for factor in factors):
        set_launch(function, grid=math.prod(factor for factor in factors if isinstance(factor, int)))
    else:
        del function.attributes["gpu.known_grid_size"]
        function.attributes[GRID] = AffineMap(0, len(dynamic_sizes(function)), tuple(f for f in factors if f != 1))


def dynamic_sizes(function: Op) -> list[tuple[Value, int]]:
    """The argument and the axis of each."""
    shapes = ((value, getattr(value.type, "shape", ())) for value in function.body.arguments)
    return [(value, axis) for value, shape in shapes for axis, size in enumerate(shape) if size is None]


def set_target(function: Op, target: Target, wave: int | None = None) -> None:
    function.attributes["rocdl.target"] = Opaque("rocdl.target", f'chip = "{target}"')
    function.attributes["subgroup_size"] = i32(target.wave_size(wave))


def named_target(function: Op, chipset: str = "") -> Target | None:
    """That of a pass's `chipset` option, or else the one that the function carries."""
    chip = re.search(r'chip = "(\w+)"', str(function.attributes.get("rocdl.target", "")))
    return find_target(chipset) if chipset else find_target(chip[1]) if chip else None


def choose_target(function: Op, chipset: str = "") -> Target:
    target = named_target(function, chipset)
    if target is None:
        raise function.error("it names no target: give the pass one, as in {chipset=gfx942}")
    return target


def wave_size(function: Op, chipset: str = "") -> int:
    """That which the function states, in our way or in IREE's, or else the target's default."""
    iree = re.search(r"subgroup_size = (\d+)", str(function.attributes.get("translation_info", "")))
    stated = function.attributes.get("subgroup_size", iree and int(iree[1]))
    return choose_target(function, chipset).wave_size(stated)
