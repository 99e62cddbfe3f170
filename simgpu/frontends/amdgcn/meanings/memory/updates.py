"""What each atomic does to memory, by the end of its mnemonic."""

from typing import NamedTuple

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.hardware import atomics
from simgpu.numerics import arithmetic
from simgpu.program.floats import Flushing, flushed
from simgpu.program.opcodes import Compute
from simgpu.program.ssa import Value
from simgpu.program.steps import Atomic
from simgpu.program.types import BF16, F16, F32, F64, I32, I64, Type, VectorType
from simgpu.program.values import Pointer

# Those that LLVM's `atomicrmw` does not have. Each takes what memory holds, and then the data.
_OWN: dict[str, Compute] = {
    "rsub": lambda old, value: value - old,
    "mskor": lambda old, mask, bits: old & ~mask | bits,
    "wrap": lambda old, step, size: np.where(old >= step, old - step, old + size),
    "fcmpswap": lambda old, new, expected: np.asarray(np.where(old == expected, new, old)),
}
_WIDENED = ("cmpswap", "and", "or", "xor")  # a backend updates a byte or a half with these, on the dword that holds it


class Update(NamedTuple):
    kind: str  # as `atomicrmw` names it, one of `_OWN`, or cmpswap
    type: Type

    @property
    def operands(self) -> int:
        """Of a comparing one, the new value and then the expected."""
        return 2 if self.kind in ("cmpswap", "fcmpswap", "mskor", "wrap") else 1

    def apply(self, build: Lifter, pointer: Pointer, data: list[Value], flushing: Flushing) -> Value:
        """Gives the old value."""
        old = self._build(build, pointer, data, flushing)
        assert isinstance(old.step, Atomic)
        old.step.may_overhang = self.type == I32 and self.kind in _WIDENED
        return old

    def _build(self, build: Lifter, pointer: Pointer, data: list[Value], flushing: Flushing) -> Value:
        if self.kind == "cmpswap":
            return atomics.swap_if_equal(build, pointer, data[1], data[0])
        own = _OWN.get(self.kind) or (self.kind == "fadd" and any(flushing) and flushed(arithmetic.add, flushing))
        if not own:
            return atomics.update(build, pointer, self.kind, data[0])
        build.inexact(Level.ORDER_DEPENDENT)
        return build.atomic(pointer, own, *data)


def _of_both_widths(kinds: dict[str, str], suffixes: tuple[str, str]) -> dict[str, Update]:
    return {
        name + suffix: Update(kind, type) for name, kind in kinds.items() for suffix, type in zip(suffixes, (I32, I64))
    }


_ALIKE = {"swap": "xchg", "cmpswap": "cmpswap", "and": "and", "or": "or", "xor": "xor"}
_COUNTING = {"add": "add", "sub": "sub", "inc": "uinc_wrap", "dec": "udec_wrap"}
_SUBTRACTING = {"rsub": "rsub", "csub": "usub_sat", "sub_clamp": "usub_sat", "cond_sub": "usub_cond"}
_OF_FLOATS = {"add": "fadd", "min": "fmin", "max": "fmax", "min_num": "fmin", "max_num": "fmax", "cmpswap": "fcmpswap"}

UPDATES: dict[str, Update] = {
    **_of_both_widths(_ALIKE | _COUNTING | {"smin": "min", "smax": "max", "umin": "umin", "umax": "umax"}, ("", "_x2")),
    **_of_both_widths(_ALIKE | {"mskor": "mskor", "wrap": "wrap"}, ("_b32", "_b64")),
    **_of_both_widths(_COUNTING | _SUBTRACTING | {"min": "umin", "max": "umax"}, ("_u32", "_u64")),
    **_of_both_widths({"min": "min", "max": "max"}, ("_i32", "_i64")),
    **{f"{name}_{type}": Update(kind, type) for name, kind in _OF_FLOATS.items() for type in (F32, F64)},
    **{f"pk_add_{type}": Update("fadd", VectorType((2,), type)) for type in (F16, BF16)},
}
