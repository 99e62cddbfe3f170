"""Conversions to and from the floats of 8 bits and fewer, and those that round stochastically.

A result that does not fill its register goes where `op_sel` says, and the rest is kept.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product

from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware import conversions
from simgpu.hardware.conversions import PLAIN, SCALED
from simgpu.program import indices
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import BF16, F16, F32, I8, I16, I32, FloatType, IntegerType, Type, VectorType, width_of

Conversion = Callable[[Lifter, Operands, Type, Type], None]  # its types are the small one and the wide one

_WIDE = (F32, F16, BF16)
_EIGHT, _SIX, _FOUR = ("fp8", "bf8"), ("fp6", "bf6"), ("fp4",)
_BLOCK = 32  # elements that the six-bit forms convert at once


def conversion(
    spelling: str, smalls: Iterable[str], wides: Iterable[Type] = _WIDE
) -> Callable[[Conversion], Conversion]:
    def register(function: Conversion) -> Conversion:
        formats = {
            f"v_cvt_{spelling.format(small=small, wide=wide)}": (small, wide) for small, wide in product(smalls, wides)
        }

        @with_operands(*formats)
        def convert(build: Lifter, operands: Operands) -> None:
            small, wide = formats[operands.instruction.mnemonic]
            function(
                build, operands, conversions.small_float(build, small, SCALED if "scale" in spelling else PLAIN), wide
            )

        return function

    return register


# Widening


@conversion("f32_{small}", _EIGHT, [F32])
def widen_byte(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    """On gfx9, SDWA picks the byte."""
    codes = conversions.unpack(build, operands.read(operands.sources[0], I32), small)
    value = conversions.widen(build, codes, operands.instruction.modifier("byte_sel"), wide)
    operands.give(operands.results[0], Float(build, value))


@conversion("pk_f32_{small}", _EIGHT, [F32])
def widen_pair(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    codes = operands.read(operands.sources[0], IntegerType(16))
    halves = (conversions.widen(build, conversions.unpack(build, codes, small), half, wide) for half in (0, 1))
    operands.write_halves(operands.results[0], *(operands.finished(Float(build, half)) for half in halves))


@conversion("scalef32_{wide}_{small}", _EIGHT, (F32, F16))
def widen_scaled(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    _widen_scaled(build, operands, small, wide)


@conversion("scalef32_pk_{wide}_{small}", _EIGHT + _FOUR)
def widen_scaled_pair(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    _widen_scaled(build, operands, small, VectorType((2,), wide))


@conversion("scalef32_pk32_{wide}_{small}", _SIX)
def widen_scaled_block(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    _widen_scaled(build, operands, small, VectorType((_BLOCK,), wide))


def _widen_scaled(build: Lifter, operands: Operands, small: Type, type: Type) -> None:
    source, scale = operands.sources
    codes = conversions.unpack(build, operands.read(source, words(build.width_of(source) // WORD)), small)
    groups = codes.shape[0] * width_of(type) // bit_size(type)
    index = operands.instruction.modifier("op_sel") % groups
    operands.write(operands.results[0], conversions.widen(build, codes, index, type, operands.read(scale, F32)))


# Narrowing


@conversion("pk_{small}_f32", _EIGHT, [F32])
def narrow_pair(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    pair = conversions.join(build, *(operands.read(source, wide) for source in operands.sources))
    _place(build, operands, conversions.narrow(build, pair, small))


@conversion("sr_{small}_f32", _EIGHT, [F32])
def narrow_stochastically(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    value, seed = map(operands.read, operands.sources, (wide, I32))
    _place(build, operands, conversions.narrow(build, conversions.join(build, value), small, seed=seed))


@with_operands("v_cvt_sr_f16_f32", "v_cvt_sr_bf16_f32")
def halve_stochastically(build: Lifter, operands: Operands) -> None:
    narrow_stochastically(build, operands, FloatType(operands.results[0].type), F32)


@conversion("scalef32_pk_{small}_{wide}", _EIGHT + _FOUR)
def narrow_scaled_pair(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    """Two f32 are two sources; narrower ones come packed in one."""
    *sources, scale = operands.sources
    type = wide if wide == F32 else VectorType((2,), wide)
    pair = conversions.join(build, *(operands.read(source, type) for source in sources))
    _place(build, operands, conversions.narrow(build, pair, small, operands.read(scale, F32)))


@conversion("scalef32_sr_{small}_{wide}", _EIGHT)
@conversion("scalef32_sr_pk_{small}_{wide}", _FOUR)
@conversion("scalef32_sr_pk32_{small}_{wide}", _SIX)
def narrow_scaled_stochastically(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    type = VectorType((build.width_of(operands.sources[0]) // width_of(wide),), wide)
    values, seed, scale = map(operands.read, operands.sources, (type, I32, F32))
    _place(build, operands, conversions.narrow(build, values, small, scale, seed))


@conversion("scalef32_pk32_{small}_{wide}", _SIX, (F16, BF16))
def narrow_scaled_block(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    values, scale = map(operands.read, operands.sources, (VectorType((_BLOCK,), wide), F32))
    _place(build, operands, conversions.narrow(build, values, small, scale))


@conversion("scalef32_2xpk16_{small}_f32", _SIX, [F32])
def narrow_scaled_interleaving(build: Lifter, operands: Operands, small: Type, wide: Type) -> None:
    type = VectorType((_BLOCK // 2,), wide)
    a, b, scale = map(operands.read, operands.sources, (type, type, F32))
    _place(build, operands, conversions.narrow(build, indices.interleave(build, a, b), small, scale))


def _place(build: Lifter, operands: Operands, codes: Value) -> None:
    """Bits 3:2 of `op_sel` name a byte, so bit 3 names a half."""
    (result,), size = operands.results, bit_size(codes.type)
    byte = operands.instruction.modifier("byte_sel", operands.instruction.modifier("op_sel") >> 2)
    if size > WORD:
        operands.write(result, build.repack(codes, words(size // WORD)))
    elif size == I16.width:
        operands.write(
            replace(result, half=byte // 2 if result.half is None else result.half), build.repack(codes, I16)
        )
    else:
        operands.write(
            result, conversions.place(build, build.read(result, I32), build.repack(codes, VectorType((1,), I8)), byte)
        )
