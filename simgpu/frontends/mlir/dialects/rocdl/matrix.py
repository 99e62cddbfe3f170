"""The matrix intrinsics. The overloaded ones take whatever type carries their operands' bits.

Modifiers are attributes in today's MLIR. In older releases, and in LLVM IR, they are constants among the operands.
"""

from simgpu.frontends.mlir.immediates import flag, number, split_immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.matrix import Modifiers, index_set_of, issue, issue_sparse, mean_no_scaling, select
from simgpu.ir.core import Op
from simgpu.machine.matrix import SCALE_TYPE, find_instruction
from simgpu.numerics.matrix.plans import Mode
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I32, FloatType, VectorType

_SCALE_WORD = VectorType((4,), FloatType(SCALE_TYPE))


@operation("rocdl.mfma.*")
def mfma(op: Op, build: Translator, *operands: Value) -> Value:
    instruction = find_instruction(op.name, build.target)
    op, values = split_immediates(op, operands, "_ _ _ cbsz abid blgp")
    # These intrinsics are not overloaded, so LLVM rejects other types. Compilers that lack bf16 write i16.
    for name, value in zip("ABC", values):
        length, element = instruction.registers(name)
        wanted = f"vector<{length}x{element}>" if length > 1 else element
        if str(value.type) not in (wanted, wanted.replace("bf16", "i16")):
            raise op.error(f"its {name} must be {wanted}, not {value.type}")
    return issue(
        build, instruction, *values, modifiers=Modifiers(number(op, "cbsz"), number(op, "abid"), number(op, "blgp"))
    )


@operation("rocdl.mfma.scale.*")
def scaled_mfma(op: Op, build: Translator, *operands: Value) -> Value:
    """Here cbsz and blgp name the formats of A and B, and each opsel picks a byte of its scale word."""
    instruction = find_instruction(op.name, build.target)
    op, (a, b, c, *scales) = split_immediates(op, operands, "_ _ _ cbsz blgp opselA _ opselB _")
    codes = [number(op, name) for name in ("cbsz", "blgp")]
    if not all(0 <= each < len(instruction.formats) for each in codes):
        raise op.error(f"cbsz and blgp name formats, from 0 to {len(instruction.formats) - 1}")
    instruction = instruction.with_formats(*(instruction.formats[each] for each in codes))
    # Narrow formats may come in more registers than they fill.
    a, b = (
        select(build, value, 0, min(value.shape[0], instruction.registers(name).length))
        if value.element == I32
        else value
        for name, value in zip("AB", (a, b))
    )
    if mean_no_scaling(*scales):
        return issue(build, instruction.without_scales(), a, b, c)
    chosen = [
        select(build, build.repack(word, _SCALE_WORD), number(op, f"opsel{name}") % 4, 1)
        for name, word in zip("AB", scales)
    ]
    return issue(build, instruction, a, b, c, *chosen)


@operation("rocdl.wmma.*")
def wmma(op: Op, build: Translator, *operands: Value) -> Value:
    name, tied, _ = op.name.partition(".tied")
    instruction = find_instruction(name, build.target)
    if instruction.c == "i32":
        op, values = split_immediates(op, operands, "signA _ signB _ _ clamp")
        modifiers = Modifiers(mode=_mode(op))
    else:
        op, values = split_immediates(op, operands, "_ _ _" if instruction.c == "f32" else "_ _ _ opsel")
        modifiers = Modifiers(opsel=flag(op, "opsel"), tied=bool(tied))
    if flag(op, "modC"):
        raise op.error(f"{instruction} does not take modC on {build.target}")
    return issue(build, instruction, *values, modifiers=modifiers)


@operation("rocdl.smfmac.*")
def smfmac(op: Op, build: Translator, *operands: Value) -> Value:
    instruction = find_instruction(op.name, build.target)
    op, values = split_immediates(op, operands, "_ _ _ _ cbsz abid")
    return issue_sparse(build, instruction, *values, index_set=index_set_of(number(op, "cbsz"), number(op, "abid")))


@operation("rocdl.swmmac.*")
def swmmac(op: Op, build: Translator, *operands: Value) -> Value:
    instruction = find_instruction(op.name, build.target)
    op, values = split_immediates(op, operands, "signA _ signB _ _ _ clamp" if instruction.c == "i32" else "_ _ _ _")
    return issue_sparse(build, instruction, *values, mode=_mode(op))


def _mode(op: Op) -> Mode:
    return Mode(*(flag(op, name) for name in ("signA", "signB", "clamp")))
