"""MFMA and WMMA. Every lane is read and written whatever EXEC is, but it is a fault to run one in part of a wave."""

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Constant, Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.inactive import require_whole_wave
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware import matrix
from simgpu.hardware.conversions import unpack
from simgpu.hardware.matrix import Modifiers, operand_type
from simgpu.machine.matrix import MatrixInstruction, all_instructions_of, find_instruction
from simgpu.machine.targets import all_targets
from simgpu.numerics.matrix.plans import Mode
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I8, I32, FloatType, IntegerType, Type, VectorType, width_of, with_element


def _mnemonics(family: str) -> set[str]:
    measured = (target for target in all_targets() if target.measured)
    return {each.mnemonic for target in measured for each in all_instructions_of(target) if each.family == family}


@meaning(*_mnemonics("mfma"))
def mfma(build: Lifter, instruction: Instruction) -> None:
    """In f8f6f4, `cbsz` and `blgp` name the formats of A and B, and `op_sel` and `op_sel_hi` a byte of each scale."""
    product = find_instruction(instruction.mnemonic, build.target)
    cbsz, abid, blgp = (instruction.modifier(name) for name in ("cbsz", "abid", "blgp"))
    if product.formats:
        if max(cbsz, blgp) >= len(product.formats):
            raise InputError(f"cbsz and blgp name formats, from 0 to {len(product.formats) - 1}")
        product, cbsz, blgp = product.with_formats(product.formats[cbsz], product.formats[blgp]), 0, 0
    scales = [
        build.part(build.read(source, I32, all_lanes=True), 8 * _scale_byte(instruction, at), I8)
        for at, source in enumerate(instruction.sources[3:])
    ]
    modifiers = Modifiers(cbsz, abid, blgp or instruction.modifier("neg"))
    d = matrix.issue(build, product, *_matrices(build, instruction, product), *scales, modifiers=modifiers)
    _give(build, instruction, d)


@meaning(*_mnemonics("wmma"))
def wmma(build: Lifter, instruction: Instruction) -> None:
    """C's `neg_hi` is `abs`. On gfx11, `op_sel` picks the halves for a 16-bit result, and the others are kept."""
    product, result = find_instruction(instruction.mnemonic, build.target), instruction.operands[0]
    a, b, c = _matrices(build, instruction, product)
    a, b, mode = _factors(build, instruction, product, a, b)
    for modifier, opcode in (("neg_hi", Opcode.FABS), ("neg_lo", Opcode.FNEG)):
        c = build.elementwise(opcode, c) if instruction.modifier(modifier) & 4 else c
    halves, half = "opsel" in product.modifiers, instruction.modifier("op_sel") >> 2 & 1
    d = matrix.issue(build, product, a, b, c, modifiers=Modifiers(opsel=bool(half), tied=halves, mode=mode))
    if halves:
        d = _in_halves(build, half, d, build.read(result, d.type, all_lanes=True))
    _give(build, instruction, d)


@meaning(*_mnemonics("smfmac"))
def smfmac(build: Lifter, instruction: Instruction) -> None:
    product = find_instruction(instruction.mnemonic, build.target)
    c, a, b, index = (_registers(build, operand) for operand in instruction.operands)
    index_set = matrix.index_set_of(instruction.modifier("cbsz"), instruction.modifier("abid"))
    d = matrix.issue_sparse(build, product, a, b, c, index, index_set=index_set)
    _give(build, instruction, d)


@meaning(*_mnemonics("swmmac"))
def swmmac(build: Lifter, instruction: Instruction) -> None:
    """Its modifiers are those of the dense instruction, but that C has none."""
    product = find_instruction(instruction.mnemonic, build.target)
    c, a, b, index = (_registers(build, operand) for operand in instruction.operands)
    a, b, mode = _factors(build, instruction, product, a, b)
    d = matrix.issue_sparse(build, product, a, b, c, index, index_set=instruction.modifier("index_key"), mode=mode)
    _give(build, instruction, d)


def _give(build: Lifter, instruction: Instruction, d: Value) -> None:
    require_whole_wave(build, instruction)
    build.write(instruction.operands[0], d, lanes=True)


def _factors(
    build: Lifter, instruction: Instruction, product: MatrixInstruction, a: Value, b: Value
) -> tuple[Value, Value, Mode]:
    """Of a WMMA. `neg_lo` and `neg_hi` negate halves of floats; of integers, `neg_lo` says which are signed."""
    low, high = instruction.modifier("neg_lo"), instruction.modifier("neg_hi")
    if product.c == "i32":
        return a, b, Mode(bool(low & 1), bool(low & 2), bool(instruction.modifier("clamp")))
    element = FloatType(product.a)
    a, b = (_negated(build, each, element, low >> at & 1, high >> at & 1) for at, each in enumerate((a, b)))
    return a, b, Mode()


def _matrices(build: Lifter, instruction: Instruction, product: MatrixInstruction) -> list[Value]:
    return [
        _matrix(build, source, operand_type(build, product, name)) for source, name in zip(instruction.sources, "ABC")
    ]


def _matrix(build: Lifter, operand: Operand, type: VectorType) -> Value:
    """A constant is the value of every element of C."""
    if isinstance(operand, Constant) and operand.role == "src2":
        return build.repack(build.constant(operand.bits, with_element(type, IntegerType(width_of(type)))), type)
    return build.read(operand, type, all_lanes=True)


def _registers(build: Lifter, operand: Operand) -> Value:
    return build.read(operand, words(build.width_of(operand) // WORD), all_lanes=True)


def _scale_byte(instruction: Instruction, position: int) -> int:
    return instruction.modifier("op_sel") >> position & 1 | (instruction.modifier("op_sel_hi") >> position & 1) << 1


def _negated(build: Lifter, factor: Value, element: Type, low: int, high: int) -> Value:
    """In the low and in the high halves of its registers."""
    if not (low or high):
        return factor
    if width_of(element) != 16:
        raise InputError("only factors of 16 bits can be negated")
    factor = unpack(build, factor, element)
    negated = build.elementwise(Opcode.FNEG, factor)
    return negated if low and high else _in_halves(build, high, negated, factor)


def _in_halves(build: Lifter, half: int, chosen: Value, otherwise: Value) -> Value:
    where = build.constant(np.arange(chosen.shape[0]) % 2 == half, VectorType(chosen.shape, I1))
    return indices.select(build, where, chosen, otherwise)
