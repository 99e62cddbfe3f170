"""The offsets, sizes and strides with which memrefs and tensors are sliced."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.program.ssa import Value


def slice_of(op: Op, build: Translator, first_segment: int = 1) -> list[list[Value]]:
    """The offsets, sizes and strides of an operation that has them."""
    names = "static_offsets", "static_sizes", "static_strides"
    return [build.each(op.mixed(name, values)) for name, values in zip(names, op.segments()[first_segment:])]
