"""LLVM's buffer resources, the pointers of address space 8, as they are once translated."""

from typing import NamedTuple

from simgpu.hardware import descriptors
from simgpu.hardware.descriptors import BufferDescriptor
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.ssa import Value
from simgpu.program.values import Pointer


class Resource(NamedTuple):
    """A buffer descriptor, and what its raw accesses share."""

    descriptor: BufferDescriptor
    raw: Pointer
    needs_index: Value  # an i1: `raw` does not serve

    @classmethod
    def of(cls, build: Builder, descriptor: BufferDescriptor) -> "Resource":
        if not (format := descriptor.format(build)).integer:
            is_empty = indices.compare(build, "eq", descriptor.records, build.zeros(descriptor.records.type))
            unbound = indices.both(build, indices.compare(build, "eq", format, 0), indices.negated(build, is_empty))
            build.refuse("a buffer descriptor whose flags name no data format is not modelled", unbound)
        return cls(descriptor, descriptor.raw(build), descriptor.needs_index(build))

    def fat_pointer(self, build: Builder) -> Pointer:
        descriptors.refuse_unless_raw(build, self.needs_index)
        return self.raw
