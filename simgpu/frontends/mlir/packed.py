"""The packed operands of a data-tiled kernel, which the launch makes from the plain ones.

They are the kernel's last arguments, and carry `simgpu.packed = {argument, shape, map}`: each element is the one that
`map` names in that argument, read with that shape, or zero if it lies outside.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir.views import stored_bits
from simgpu.frontends.protocol import Parameter
from simgpu.ir.affine import AffineMap, evaluate
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType
from simgpu.program.inputs import Argument, Memory

MAX_ELEMENTS = 1 << 31


@dataclass(frozen=True)
class Packing:
    parameter: Parameter
    argument: int
    shape: tuple[int, ...]
    map: AffineMap
    packed_shape: tuple[int, ...]
    bits: int

    def apply(self, given: Argument) -> Memory:
        """From the plain argument to the packed one."""
        if not isinstance(given, Memory):
            raise InputError(f"arg{self.argument} is packed at launch, so it cannot be null", self.parameter.line)
        plain = given.bytes[given.offset or 0 :][: prod(self.shape) * self.bits // 8]
        units = plain if self.bits % 8 == 0 else np.unpackbits(plain, bitorder="little")
        elements = units.view(f"V{units.size // prod(self.shape)}").reshape(self.shape)
        padded = np.zeros([size + 1 for size in self.shape], elements.dtype)
        padded[tuple(map(slice, self.shape))] = elements
        axes = np.indices(self.packed_shape, sparse=True)
        indices = (np.clip(evaluate(result, axes), -1, size) for result, size in zip(self.map.results, self.shape))
        packed = np.ascontiguousarray(np.broadcast_to(padded[tuple(indices)], self.packed_shape)).view(np.uint8)
        octets = packed.reshape(-1) if self.bits % 8 == 0 else np.packbits(packed, bitorder="little")
        return self.parameter.memory_of(octets)


def split_packed(entry: Op, parameters: list[Parameter]) -> tuple[list[Parameter], list[Packing]]:
    """The parameters that the user gives, and how to make the rest."""
    stated = [own.get("simgpu.packed") for own in entry.attributes.get("arg_attrs") or ()]
    first = next((at for at, packing in enumerate(stated) if packing is not None), len(parameters))
    plain = parameters[:first]
    return plain, [_packing(entry, *pair, plain) for pair in zip(parameters[first:], stated[first:])]


def _packing(entry: Op, parameter: Parameter, stated: object, plain: list[Parameter]) -> Packing:
    match stated, parameter.type:
        case {"argument": int(at), "shape": tuple(shape), "map": AffineMap(symbols=0) as map}, MemRefType() as type:
            sizes, bits = tuple(size or 0 for size in type.shape), stored_bits(type.element)
            if (
                at in range(len(plain))
                and (map.dims, len(map.results)) == (len(sizes), len(shape))
                and all(isinstance(size, int) and size > 0 for size in shape + sizes)
                and 8 * (plain[at].size or 0) == prod(shape) * bits
            ):
                if prod(sizes) > MAX_ELEMENTS:
                    raise entry.error(f"{parameter} is packed at launch, and may have at most {MAX_ELEMENTS} elements")
                return Packing(parameter, at, shape, map, sizes, bits)
    raise entry.error(
        f"{parameter} needs a simgpu.packed that fits it and an earlier argument: argument, shape and map"
    )
