"""What a host must do to run a compiled function: check its sizes, allocate its temporaries, and launch its kernels.

Sizes are affine expressions of the dynamic sizes of the function's arguments, which are the symbols s0, s1 and so on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.ir.affine import AffineMap, Expr, evaluate
from simgpu.ir.attributes import Attribute, DenseArray
from simgpu.ir.core import Op
from simgpu.program.types import Type

MAX_SIZE = 2**31 - 1  # along a dynamic axis, since a kernel takes such sizes as i32
_PLANS = "simgpu.plans"


class Buffer(NamedTuple):
    """A memref; or a scalar, if the function takes one."""

    type: Type
    shape: tuple[Expr, ...]
    reshapes: int | None = None  # the buffer whose bytes it has, if it has none of its own


class Requirement(NamedTuple):
    line: int  # of the operation that has it
    needed: Expr
    size: Expr
    equal: bool  # or else the size may be larger
    message: str = ""  # of an assertion

    def failure(self, symbols: Sequence[int]) -> str | None:
        needed, size = (evaluate(each, (), symbols) for each in (self.needed, self.size))
        holds = size == needed if self.equal else size >= needed
        cause = self.message or f"a size is {size} where it must be {'at least ' * (not self.equal)}{needed}"
        return None if holds else cause


def _check_range(sizes: Sequence[int]) -> None:
    for size in sizes:
        if not 0 < size <= MAX_SIZE:
            raise InputError(f"a dynamic size is {size}, and each must be from 1 to {MAX_SIZE}")


@dataclass
class Plan:
    name: str
    inputs: int
    results: int
    buffers: list[Buffer]  # the inputs, the results, and then the temporaries
    requirements: list[Requirement]
    kernels: dict[str, Sequence[int]] = field(default_factory=dict)  # in order, with the buffers that each takes

    def shapes(self, symbols: Sequence[int]) -> list[tuple[int, ...]]:
        """Of the buffers. It refuses sizes that the function does not take."""
        _check_range(symbols)
        try:
            for requirement in self.requirements:
                if cause := requirement.failure(symbols):
                    raise InputError(
                        f"the arguments do not fit this operation of the source: {cause}", requirement.line
                    )
            shapes = [tuple(int(evaluate(size, (), symbols)) for size in buffer.shape) for buffer in self.buffers]
        except ZeroDivisionError:
            raise InputError("the source divides a size by zero") from None
        for buffer, shape in zip(self.buffers, shapes):
            _check_range([size for size, stated in zip(shape, buffer.shape) if not isinstance(stated, int)])
        return shapes

    def attach(self, module: Op, symbols: int) -> None:
        def sizes(*exprs: Expr) -> AffineMap:
            return AffineMap(0, symbols, exprs)

        def entry(buffer: Buffer) -> Attribute:
            shape = {} if all(isinstance(size, int) for size in buffer.shape) else {"shape": sizes(*buffer.shape)}
            return {"type": buffer.type, **shape, **({} if buffer.reshapes is None else {"reshapes": buffer.reshapes})}

        plan = {
            "name": self.name,
            "inputs": self.inputs,
            "results": self.results,
            "buffers": tuple(map(entry, self.buffers)),
            "kernels": tuple({"name": name, "buffers": DenseArray(each)} for name, each in self.kernels.items()),
            "requirements": tuple(
                {"line": each.line, "equal": each.equal, "sizes": sizes(each.needed, each.size)}
                | ({"message": each.message} if each.message else {})
                for each in self.requirements
            ),
        }
        module.attributes[_PLANS] = (*module.attributes.get(_PLANS, ()), plan)

    @classmethod
    def of(cls, module: Op) -> Plan:
        """Of a module that was made of one function."""

        def buffer(entry: Attribute) -> Buffer:
            shape = entry["shape"].results if "shape" in entry else getattr(entry["type"], "shape", ())
            return Buffer(entry["type"], shape, entry.get("reshapes"))

        def requirement(entry: Attribute) -> Requirement:
            needed, size = entry["sizes"].results
            return Requirement(entry["line"], needed, size, entry["equal"], entry.get("message", ""))

        (plan,) = module.attributes[_PLANS]
        return cls(
            plan["name"],
            plan["inputs"],
            plan["results"],
            list(map(buffer, plan["buffers"])),
            list(map(requirement, plan["requirements"])),
            {each["name"]: each["buffers"] for each in plan["kernels"]},
        )
