"""Atomic updates through a buffer descriptor."""

from simgpu.frontends.mlir.combiners import atomic_update
from simgpu.frontends.mlir.dialects.amdgpu.buffers import raw_address
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.values import Datum

_ATOMIC_KINDS = {"fadd": "addf", "fmax": "maxnumf", "smax": "maxsi", "umin": "minui"}


@operation(*(f"amdgpu.raw_buffer_atomic_{name}" for name in _ATOMIC_KINDS))
def atomic(op: Op, build: Translator, value: Value, *_: Datum) -> list[Value]:
    kind = _ATOMIC_KINDS[op.name.rpartition("_")[2]]
    return [atomic_update(build, raw_address(op, build, op.segments()[1:]), kind, value)][: len(op.results)]


@operation("amdgpu.raw_buffer_atomic_cmpswap")
def compare_and_swap(op: Op, build: Translator, new: Value, expected: Value, *_: Datum) -> Value:
    return build.atomic(raw_address(op, build, op.segments()[2:]), Opcode.COMPARE_EXCHANGE, new, expected)
