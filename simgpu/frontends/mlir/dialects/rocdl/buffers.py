"""Buffer descriptors, and the loads and stores that go through them."""

import re

from simgpu.frontends.mlir.dialects.llvm import memory
from simgpu.frontends.mlir.dialects.llvm.layout import is_pointer
from simgpu.frontends.mlir.dialects.llvm.pointers import descriptor_of, integer_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import descriptors
from simgpu.hardware.caches import is_coherent
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import Type
from simgpu.program.values import Datum, Pointer


def spellings(*names: str) -> list[str]:
    """Older IR holds the descriptor as four words."""
    return [f"rocdl.raw{form}.buffer.{name}" for name in names for form in (".ptr", "")]


@operation("rocdl.make.buffer.rsrc")
def make_descriptor(op: Op, build: Translator, base: Pointer, stride: Value, size: Value, flags: Value) -> Pointer:
    return descriptors.make(build, base, stride, size, flags)


@operation(*spellings("load"))
def load(op: Op, build: Translator, base: Datum, offset: Value, scalar_offset: Value, *aux: Value) -> Datum:
    pointer = located(op, build, base, offset, scalar_offset)
    _require_instruction(op.result.type)
    return memory.read(build, pointer, op.result.type, volatile=_is_coherent(op, build, aux))


@operation(*spellings("store"))
def store(
    op: Op, build: Translator, value: Datum, base: Datum, offset: Value, scalar_offset: Value, *aux: Value
) -> None:
    pointer = located(op, build, base, offset, scalar_offset)
    _require_instruction(op.operands[0].type)
    memory.write(build, pointer, value, op.operands[0].type, volatile=_is_coherent(op, build, aux))


def _is_coherent(op: Op, build: Translator, aux: tuple[Value, ...]) -> bool:
    policy = (aux[0].integer or 0) if aux else op.attributes.get("aux", 0)
    return is_coherent(build.target, policy if isinstance(policy, int) else re.findall(r"\w+", policy.body))


def located(op: Op, build: Translator, base: Datum, offset: Value, scalar_offset: Value) -> Pointer:
    if isinstance(base, Value):
        base = descriptor_of(build, base)
    if base.descriptor is None:
        raise op.error("it needs a buffer descriptor, not a plain pointer")
    offset, scalar_offset = (indices.to_index(build, each, is_signed=False) for each in (offset, scalar_offset))
    return descriptors.with_scalar_offset(build, base._replace(offset=offset), scalar_offset)


def _require_instruction(type: Type) -> None:
    descriptors.require_access(integer_type(type) if is_pointer(type) else type)
