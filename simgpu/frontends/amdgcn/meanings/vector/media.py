"""Instructions that were made for video and for shading, but that any kernel may use."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.floats import mul_dx9
from simgpu.frontends.amdgcn.meanings.vector.forms import vector, with_operands
from simgpu.frontends.amdgcn.meanings.vector.integers import add_co
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.terms import Unsigned
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware import octets
from simgpu.program.types import I32, I64, IntegerType

_LEAST = float(np.finfo(np.float32).min)
_LOW_BITS = 0x01010101  # of each byte

# Sums of absolute differences


def _differences(a: Unsigned, b: Unsigned, width: int = 8, *, masked: bool = False) -> Unsigned:
    return a.like(octets.sum_of_differences(a.build, a.value, b.value, width, masked=masked))


@vector("v_sad_u8")
def sad_u8(a: Unsigned, b: Unsigned, c: Unsigned, *, clamp: int) -> Unsigned:
    return add_co(_differences(a, b), c, clamp=clamp)[0]


@vector("v_sad_hi_u8")
def sad_hi_u8(a: Unsigned, b: Unsigned, c: Unsigned, *, clamp: int) -> Unsigned:
    return add_co(_differences(a, b) << 16, c, clamp=clamp)[0]


@vector("v_msad_u8")
def msad_u8(a: Unsigned, b: Unsigned, c: Unsigned, *, clamp: int) -> Unsigned:
    return add_co(_differences(a, b, masked=True), c, clamp=clamp)[0]


@vector("v_sad_u16")
def sad_u16(a: Unsigned, b: Unsigned, c: Unsigned, *, clamp: int) -> Unsigned:
    return add_co(_differences(a, b, 16), c, clamp=clamp)[0]


@vector("v_sad_u32")
def sad_u32(a: Unsigned, b: Unsigned, c: Unsigned, *, clamp: int) -> Unsigned:
    return add_co(a.max(b) - a.min(b), c, clamp=clamp)[0]


@with_operands("v_qsad_pk_u16_u8", "v_mqsad_pk_u16_u8", "v_mqsad_u32_u8")
def qsad(build: Lifter, operands: Operands) -> None:
    """Four sums, each with the first source moved on by a byte."""
    (result,), instruction = operands.results, operands.instruction
    type, width = words(build.width_of(result) // WORD), build.width_of(result) // 4
    a, b, c = map(operands.read, operands.sources, (I64, I32, type))
    sums = []
    for place in range(4):
        window = (Unsigned(build, a) >> 8 * place).resized(32)
        total = _differences(window, Unsigned(build, b), masked="mqsad" in instruction.mnemonic).resized(width)
        addend = Unsigned(build, build.part(c, width * place, IntegerType(width)))
        sums.append(add_co(total, addend, clamp=instruction.modifier("clamp"))[0].value)
    operands.write(result, build.concatenate(sums, type))


@vector("v_lerp_u8")
def lerp(a: Unsigned, b: Unsigned, c: Unsigned) -> Unsigned:
    """The mean of each two bytes. It rounds up where c's byte is odd."""
    return (a & b) + ((a ^ b) >> 1 & 0x7F * _LOW_BITS) + ((a ^ b) & c & _LOW_BITS)


# Cube maps


def _by_face(x: Float, y: Float, z: Float, *results: Float) -> Float:
    """One for each face: +x, -x, +y, -y, +z and -z."""
    x.build.inexact(Level.ASSUMED)
    on_x, on_y, on_z = ((axis < 0).where(*results[2 * at : 2 * at + 2][::-1]) for at, axis in enumerate((x, y, z)))
    return ((abs(z) >= abs(x)) & (abs(z) >= abs(y))).where(on_z, (abs(y) >= abs(x)).where(on_y, on_x))


@vector("v_cubeid_f32")
def cubeid(x: Float, y: Float, z: Float) -> Float:
    return _by_face(x, y, z, *map(x.constant, range(6)))


@vector("v_cubesc_f32")
def cubesc(x: Float, y: Float, z: Float) -> Float:
    return _by_face(x, y, z, -z, z, x, x, x, -x)


@vector("v_cubetc_f32")
def cubetc(x: Float, y: Float, z: Float) -> Float:
    return _by_face(x, y, z, -y, -y, z, -z, -y, -y)


@vector("v_cubema_f32")
def cubema(x: Float, y: Float, z: Float) -> Float:
    return _by_face(x, y, z, x, x, y, y, z, z) * 2


@vector("v_mullit_f32")
def mullit(a: Float, b: Float, c: Float) -> Float:
    a.build.inexact(Level.ASSUMED)
    return ((b > _LEAST) & (c > 0)).where(mul_dx9(a, b), _LEAST)
