"""Writes to the MODE register. MODE is followed while translating, so it must be the same on every path to a place."""

from simgpu.fidelity import Level
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import ROUNDINGS, Mode, saturates
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value

# `s_setreg` names a field by its register, which for MODE is 1, its first bit, and one less than its width.
_OVERFLOW = 1 | 23 << 6
_SINGLE_ROUNDING, _OTHER_ROUNDING = 1 | 1 << 11, 1 | 2 << 6 | 1 << 11
_OBEY_ROUNDING = ("llvm.intr.experimental.constrained.", "llvm.mlir.", "llvm.fneg", "llvm.intr.dbg.")


@operation("rocdl.s.setreg")
def set_mode(op: Op, build: Translator, field: Value, value: Value) -> None:
    """Triton sets FP16_OVFL as a kernel starts. The device library sets a rounding for one operation."""
    mode, number = build.state(Mode), value.integer
    if number is not None and field.integer == _OVERFLOW and build.op in build.entry.body.ops:
        mode.fp16_overflow = bool(number & 1)
        build.inexact(Level.ASSUMED if saturates(build) else Level.EXACT)
    elif number is not None and field.integer in (_SINGLE_ROUNDING, _OTHER_ROUNDING):
        if number & 3 and not _is_set_again(build, build.op):
            raise op.error("a rounding mode is modelled only around constrained operations, and then must be set back")
        if field.integer == _SINGLE_ROUNDING:
            mode.single_rounding = ROUNDINGS[number & 3]
        else:
            mode.half_and_double_rounding = ROUNDINGS[number & 3]
    else:
        raise op.error(
            "only a constant rounding mode is modelled, and a constant FP16_OVFL in the kernel's first block"
        )


def _is_set_again(build: Translator, op: Op) -> bool:
    """Whether its basic block sets that field once more, with only operations that obey it in between."""
    functions = (build.entry, *build.call_graph.reached(build.entry))
    blocks = (block for function in functions for region in function.regions for block in region.blocks)
    ops = next((block.ops for block in blocks if op in block.ops), [op])
    after = next((each for each in ops[ops.index(op) + 1 :] if not each.name.startswith(_OBEY_ROUNDING)), None)
    return after is not None and after.name == op.name and _field(after) == _field(op) is not None


def _field(op: Op) -> object:
    source = op.operands[0].op
    return source.attributes.get("value") if source else None
