"""One matrix instruction in a kernel: its modifiers become steps of their own, around one `Matrix` step."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.mode import flushing, saturates
from simgpu.machine.lanes import BLGP_VALUES, blgp_sources
from simgpu.machine.matrix import MatrixInstruction, type_bits
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.matrix.plans import Mode, obeys_fp16_overflow
from simgpu.numerics.matrix.registers import RegisterProduct
from simgpu.numerics.matrix.sparse import multiply_registers
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.conditions import Ignoring
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, FloatType, IntegerType, Type, VectorType
from simgpu.program.values import THREAD_AXES, UNIFORM

_INDICES_IN_A_WORD = 16


@dataclass(frozen=True)
class Modifiers:
    cbsz: int = 0
    abid: int = 0
    blgp: int = 0  # on the f64 instructions of gfx942 and later, its bits negate A, B and C
    opsel: bool = False
    tied: bool = False
    mode: Mode = Mode()  # noqa: RUF009


def operand_type(build: Builder, instruction: MatrixInstruction, operand: str) -> VectorType:
    """What a lane holds of an operand."""
    name = instruction.type_of(operand).removeprefix("x")
    element: Type = IntegerType(type_bits(name)) if name[0] == "i" else FloatType(name)
    return VectorType((instruction.layout(operand, build.wave).slot_count,), element)


def select(build: Builder, vector: Value, start: int, count: int) -> Value:
    """Some consecutive elements of a 1-D vector."""
    if vector.shape == (count,):
        return vector
    if start + count > vector.shape[0]:
        raise InputError(f"{vector.type} has no element {start + count - 1}")
    return indices.shuffle(build, range(start, start + count), vector)


def mean_no_scaling(*scales: Value) -> bool:
    """LLVM selects the unscaled instruction if both scale words are the constant 0, though the byte 0 is 2^-127."""
    return all(scale.literal and scale.constant is not None and not bits_of(scale.constant).any() for scale in scales)


def issue(build: Builder, instruction: MatrixInstruction, *values: Value, modifiers: Modifiers | None = None) -> Value:
    """D from A, B, C and any scales, in whatever types carry their bits. D comes in the type of C."""
    operands = [_as_operand(build, instruction, *each) for each in zip(instruction.operands, values, strict=True)]
    return build.repack(_multiply(build, instruction, modifiers or Modifiers(), *operands), values[2].type)


def issue_sparse(
    build: Builder, instruction: MatrixInstruction, *values: Value, index_set: int = 0, mode: Mode | None = None
) -> Value:
    """Likewise, from A, B, C and a word of indices. The word holds as many sets of them as fit."""
    a, b, c = (_as_operand(build, instruction, *each) for each in zip("ABC", values))
    (count,), word = a.shape, build.repack(values[3], IntegerType(bit_size(values[3].type)))
    if bit_size(word.type) < 2 * count:
        raise InputError(f"{instruction} needs {2 * count} bits of indices, not {values[3].type}")
    every = build.repack(indices.resize(build, word, I32), VectorType((_INDICES_IN_A_WORD,), IntegerType(2)))
    index = select(build, every, count * index_set % _INDICES_IN_A_WORD, count)
    build.inexact(instruction.fidelity)
    product = partial(
        multiply_registers, instruction, build.wave, (mode or Mode())._replace(fp16_overflow=saturates(build))
    )
    layouts = [instruction.layout(operand, build.wave).coords for operand in instruction.operands]
    return build.repack(build.matrix(product, a, b, c, index, instruction=instruction, layouts=layouts), values[2].type)


def index_set_of(cbsz: int, abid: int) -> int:
    """The one that a sparse MFMA takes."""
    return 0 if cbsz else abid


def _multiply(build: Builder, instruction: MatrixInstruction, modifiers: Modifiers, *operands: Value) -> Value:
    a, b, c, *scales = operands
    build.inexact(_fidelity(build, instruction, modifiers))
    if modifiers.cbsz or modifiers.abid:
        a = _broadcast_blocks(build, instruction, a, modifiers.cbsz, modifiers.abid)
    if modifiers.blgp not in BLGP_VALUES:
        raise InputError(f"blgp must be from 0 to {BLGP_VALUES[-1]}, not {modifiers.blgp}")
    if "negate" in instruction.modifiers:
        a, b, c = (_negated(build, each) if modifiers.blgp >> bit & 1 else each for bit, each in enumerate((a, b, c)))
    elif modifiers.blgp:
        _require(instruction, "blgp")
        b = _from_lanes(build, b, blgp_sources(modifiers.blgp, build.wave))
    for name, used in (("opsel", modifiers.opsel or modifiers.tied), ("clamp", modifiers.mode.clamp)):
        if used:
            _require(instruction, name)

    mode = modifiers.mode._replace(fp16_overflow=saturates(build))
    product, layouts = _product(instruction, build.wave, mode, modifiers.opsel)
    d = build.matrix(product, a, b, c, *scales, instruction=instruction, layouts=layouts)
    if "opsel" not in instruction.modifiers:
        return d
    unused: Array = (layouts[2][0, :, 0] < 0).reshape(*UNIFORM, -1)
    if modifiers.tied:
        return indices.select(build, build.constant(unused[0, 0, 0], VectorType(d.shape, I1)), c, d)
    return build.promise(
        d, Undefined(Ignoring(1, lambda: unused), f"{instruction} writes only the other half of that register")
    )


def _as_operand(build: Builder, instruction: MatrixInstruction, operand: str, value: Value) -> Value:
    wanted = operand_type(build, instruction, operand)
    if bit_size(value.type) != bit_size(wanted):
        raise InputError(
            f"in a wave of {build.wave} on {build.target}, {operand} of {instruction} is {wanted}, not {value.type}"
        )
    return build.repack(value, wanted)


@cache
def _product(instruction: MatrixInstruction, wave: int, mode: Mode, opsel: bool) -> tuple[RegisterProduct, list[Array]]:
    product = RegisterProduct(instruction, wave, mode, opsel)
    layouts = [instruction.layout(operand, wave).coords for operand in instruction.operands]
    layouts[2] = np.roll(layouts[2], opsel, axis=1)
    return product, layouts


def _fidelity(build: Builder, instruction: MatrixInstruction, modifiers: Modifiers) -> Level:
    target = instruction.target
    unknown = (
        instruction.a in ("f32", "f64")
        and target.generation != "cdna1"
        and any(flushing(build, FloatType(instruction.a))),
        saturates(build) and obeys_fp16_overflow(instruction),
        modifiers.blgp and target.generation == "cdna4",
        modifiers.mode.clamp and not target.measured,
    )
    return Level.ASSUMED if any(unknown) else instruction.fidelity


def _require(instruction: MatrixInstruction, modifier: str) -> None:
    if modifier not in instruction.modifiers:
        raise InputError(f"{instruction} does not take {modifier} on {instruction.target}")


def _broadcast_blocks(build: Builder, instruction: MatrixInstruction, a: Value, cbsz: int, abid: int) -> Value:
    """Each run of 2^cbsz blocks takes the A of its block `abid`."""
    _require(instruction, "cbsz")
    if not 0 <= cbsz < instruction.blocks.bit_length() or not 0 <= abid < 1 << cbsz:
        raise InputError(
            f"cbsz = {cbsz} with abid = {abid} names no block among the {instruction.blocks} of {instruction}"
        )
    block, row = np.divmod(np.arange(build.wave), instruction.m)
    return _from_lanes(build, a, ((block >> cbsz << cbsz) + abid) * instruction.m + row)


def _from_lanes(build: Builder, value: Value, lanes: Array) -> Value:
    def gather(values: Array) -> Array:
        return values if values.shape[THREAD_AXES - 1] == 1 else values.take(lanes, axis=THREAD_AXES - 1)

    return build.move(gather, value, type=value.type, across_lanes=True)


def _negated(build: Builder, value: Value) -> Value:
    return build.elementwise(Opcode.FNEG, value)
