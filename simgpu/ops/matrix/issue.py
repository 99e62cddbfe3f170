"""One matrix instruction in a kernel: its modifiers become steps of their own, around one `Matrix` step."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.packing import bit_size
from simgpu.engine.steps import Undefined
from simgpu.engine.values import THREAD_AXES, UNIFORM, Register
from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.ir.types import FloatType, IntegerType, Type, VectorType
from simgpu.machine.lanes import BLGP_VALUES, blgp_sources
from simgpu.machine.matrix import MatrixInstruction, type_bits
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.matrix.plans import Mode, obeys_fp16_overflow
from simgpu.numerics.matrix.registers import RegisterProduct
from simgpu.ops.float_rules import flushing, saturates


@dataclass(frozen=True)
class Modifiers:
    cbsz: int = 0
    abid: int = 0
    blgp: int = 0  # on the f64 instructions of gfx942 and later, its bits negate A, B and C
    opsel: bool = False
    tied: bool = False
    mode: Mode = Mode()  # noqa: RUF009


def operand_type(code: Code, instruction: MatrixInstruction, operand: str) -> VectorType:
    """What a lane holds of an operand."""
    name = instruction.type_of(operand).removeprefix("x")
    element: Type = IntegerType(type_bits(name)) if name[0] == "i" else FloatType(name)
    return VectorType((instruction.layout(operand, code.wave).slot_count,), element)


def select(code: Code, vector: Register, start: int, count: int) -> Register:
    """Some consecutive elements of a 1-D vector."""
    if vector.shape == (count,):
        return vector
    if start + count > vector.shape[0]:
        raise InputError(f"{vector.type} has no element {start + count - 1}")
    return code.move(
        lambda values: values[..., start : start + count], vector, type=VectorType((count,), vector.element)
    )


def mean_no_scaling(*scales: Register) -> bool:
    """LLVM selects the unscaled instruction if both scale words are the constant 0, though the byte 0 is 2^-127."""
    return all(scale.literal and scale.known is not None and not bits_of(scale.known).any() for scale in scales)


def issue(
    code: Code, instruction: MatrixInstruction, *values: Register, modifiers: Modifiers | None = None
) -> Register:
    """D from A, B, C and any scales, in whatever types carry their bits. D comes in the type of C."""
    operands = [_as_operand(code, instruction, *each) for each in zip(instruction.operands, values, strict=True)]
    return code.repack(_multiply(code, instruction, modifiers or Modifiers(), *operands), values[2].type)


def _multiply(code: Code, instruction: MatrixInstruction, modifiers: Modifiers, *operands: Register) -> Register:
    a, b, c, *scales = operands
    code.inexact(_fidelity(code, instruction, modifiers))
    if modifiers.cbsz or modifiers.abid:
        a = _broadcast_blocks(code, instruction, a, modifiers.cbsz, modifiers.abid)
    if modifiers.blgp not in BLGP_VALUES:
        raise InputError(f"blgp must be from 0 to {BLGP_VALUES[-1]}, not {modifiers.blgp}")
    if "negate" in instruction.modifiers:
        a, b, c = (_negated(code, each) if modifiers.blgp >> bit & 1 else each for bit, each in enumerate((a, b, c)))
    elif modifiers.blgp:
        _require(instruction, "blgp")
        b = _from_lanes(code, b, blgp_sources(modifiers.blgp, code.wave))
    for name, used in (("opsel", modifiers.opsel or modifiers.tied), ("clamp", modifiers.mode.clamp)):
        if used:
            _require(instruction, name)

    mode = modifiers.mode._replace(fp16_overflow=saturates(code))
    product, layouts = _product(instruction, code.wave, mode, modifiers.opsel)
    d = code.matrix(product, a, b, c, *scales, instruction=instruction, layouts=layouts)
    if "opsel" not in instruction.modifiers:
        return d
    unused: Array = (layouts[2][0, :, 0] < 0).reshape(*UNIFORM, -1)
    if modifiers.tied:
        return code.move(lambda c, d: np.asarray(np.where(unused, c, d)), c, d, type=d.type)
    return code.promise(d, Undefined(lambda _: unused, f"{instruction} writes only the other half of that register"))


def _as_operand(code: Code, instruction: MatrixInstruction, operand: str, value: Register) -> Register:
    wanted = operand_type(code, instruction, operand)
    if bit_size(value.type) != bit_size(wanted):
        raise InputError(
            f"in a wave of {code.wave} lanes on {code.target}, {operand} of {instruction} is {wanted}, not {value.type}"
        )
    return code.repack(value, wanted)


@cache
def _product(instruction: MatrixInstruction, wave: int, mode: Mode, opsel: bool) -> tuple[RegisterProduct, list[Array]]:
    product = RegisterProduct(instruction, wave, mode, opsel)
    layouts = [instruction.layout(operand, wave).coords for operand in instruction.operands]
    layouts[2] = np.roll(layouts[2], opsel, axis=1)
    return product, layouts


def _fidelity(code: Code, instruction: MatrixInstruction, modifiers: Modifiers) -> Level:
    target = instruction.target
    unknown = (
        instruction.a in ("f32", "f64")
        and target.generation != "cdna1"
        and any(flushing(code, FloatType(instruction.a))),
        saturates(code) and obeys_fp16_overflow(instruction),
        modifiers.blgp and target.generation == "cdna4",
        modifiers.mode.clamp and not target.measured,
    )
    return Level.ASSUMED if any(unknown) else instruction.fidelity


def _require(instruction: MatrixInstruction, modifier: str) -> None:
    if modifier not in instruction.modifiers:
        raise InputError(f"{instruction} does not take {modifier} on {instruction.target}")


def _broadcast_blocks(code: Code, instruction: MatrixInstruction, a: Register, cbsz: int, abid: int) -> Register:
    """Each run of 2^cbsz blocks takes the A of its block `abid`."""
    _require(instruction, "cbsz")
    if not 0 <= cbsz < instruction.blocks.bit_length() or not 0 <= abid < 1 << cbsz:
        raise InputError(
            f"cbsz = {cbsz} with abid = {abid} names no block among the {instruction.blocks} of {instruction}"
        )
    block, row = np.divmod(np.arange(code.wave), instruction.m)
    return _from_lanes(code, a, ((block >> cbsz << cbsz) + abid) * instruction.m + row)


def _from_lanes(code: Code, value: Register, lanes: Array) -> Register:
    def gather(values: Array) -> Array:
        return values if values.shape[THREAD_AXES - 1] == 1 else values.take(lanes, axis=THREAD_AXES - 1)

    return code.move(gather, value, type=value.type, across_lanes=True)


def _negated(code: Code, value: Register) -> Register:
    return code.elementwise(np.negative, value, type=value.type)
