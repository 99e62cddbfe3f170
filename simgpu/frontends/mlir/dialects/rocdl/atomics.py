"""Atomic updates: through a buffer descriptor, and the intrinsics that came before `atomicrmw`."""

from dataclasses import dataclass, field

from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.dialects.rocdl.buffers import located, spellings
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import atomics, descriptors
from simgpu.hardware.atomics import update
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import F32, IntegerType, width_of
from simgpu.program.values import DWORD, Datum, Pointer

_INTRINSICS = {"rocdl.atomic.inc": "uinc_wrap", "rocdl.atomic.dec": "udec_wrap"} | {
    f"rocdl.{stem}.{kind}": kind for stem in ("global.atomic", "flat.atomic", "ds") for kind in ("fadd", "fmin", "fmax")
}
_ATOMICS = {
    **{kind: kind for kind in ("add", "sub", "and", "or", "xor", "umin", "umax", "fadd", "fmin", "fmax")},
    **{"swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap"},
    **{"cond.sub.u32": "usub_cond", "sub.clamp.u32": "usub_sat"},
}


@dataclass
class _Uses:
    operands: set[ir.Value] = field(default_factory=set)

    def of(self, build: Translator) -> set[ir.Value]:
        self.operands = self.operands or {operand for op in build.module.walk() for operand in op.operands}
        return self.operands


@operation(*_INTRINSICS)
def older_intrinsic(op: Op, build: Translator, pointer: Pointer, value: Value, *_: Value) -> Value:
    """Older releases have these for `atomicrmw`. They are taken to be relaxed, as HIP's are."""
    check_size_was_given(build, pointer)
    return update(build, pointer, _INTRINSICS[op.name], value)


@operation("rocdl.global.atomic.fmin.num", "rocdl.global.atomic.fmax.num")
@operation("rocdl.flat.atomic.fmin.num", "rocdl.flat.atomic.fmax.num")
def least_or_greatest_number(op: Op, build: Translator, pointer: Pointer, value: Value) -> Value:
    if build.target.major < 11 or value.type != F32:
        raise op.error("only RDNA has it, and only for f32")
    return update(build, pointer, op.name.split(".")[-2], value)


@operation(*spellings(*(f"buffer.atomic.{kind}" for kind in _ATOMICS)))
def atomic(op: Op, build: Translator, value: Value, *place: Datum) -> Value | None:
    kind = _ATOMICS[op.name.partition(".atomic.")[2]]
    is_used = any(result in build.state(_Uses).of(build) for result in op.results)
    descriptors.require_atomic(build, kind, value.type, returns=is_used)
    old = atomics.update(build, located(op, build, place, DWORD), kind, value)
    return old if op.results else None


@operation(*spellings("buffer.atomic.cmpswap"))
def compare_and_swap(op: Op, build: Translator, new: Value, expected: Value, *place: Datum) -> Value:
    bits, pointer = IntegerType(width_of(new.type)), located(op, build, place, DWORD)
    old = atomics.swap_if_equal(build, pointer, build.repack(expected, bits), build.repack(new, bits))
    return build.repack(old, new.type)
