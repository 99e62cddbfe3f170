"""The packed, stochastic and scaled conversions."""

from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import conversions
from simgpu.hardware.conversions import PLAIN, SCALED
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import BF16, F16, F32, Type, VectorType, shape_of, width_of

_WIDE = {"f32": F32, "f16": F16, "bf16": BF16}
_EIGHT_BITS = ("fp8", "bf8")
# By name: the small format.
_SMALL: dict[str, str] = {}


def _family(spelling: str, smalls: tuple[str, ...], wides: tuple[str, ...] = tuple(_WIDE)) -> list[str]:
    names = {f"rocdl.cvt.{spelling.format(small=small, wide=wide)}": small for small in smalls for wide in wides}
    _SMALL.update(names)
    return list(names)


@operation("rocdl.cvt.pkrtz")
def pack_toward_zero(op: Op, build: Translator, a: Value, b: Value) -> Value:
    return build.repack(conversions.pack_toward_zero(build, a, b), op.result.type)


@operation(*_family("f32.{small}", _EIGHT_BITS), *_family("pk.f32.{small}", _EIGHT_BITS))
def widen_bytes(op: Op, build: Translator, word: Value, *trailing: Value) -> Value:
    (index,) = immediates(op, trailing, "wordSel" if shape_of(op.result.type) else "byteSel")
    return conversions.widen(build, conversions.unpack(build, word, _small(op, build, PLAIN)), index, op.result.type)


@operation(*_family("pk.{small}.f32", _EIGHT_BITS))
def narrow_pair(op: Op, build: Translator, a: Value, b: Value, old: Value, *trailing: Value) -> Value:
    pair = conversions.narrow(build, conversions.join(build, a, b), _small(op, build, PLAIN))
    return conversions.place(build, old, pair, *immediates(op, trailing, "wordSel"))


@operation(*_family("sr.{small}.f32", _EIGHT_BITS))
def narrow_stochastically(op: Op, build: Translator, value: Value, seed: Value, old: Value, *trailing: Value) -> Value:
    byte = conversions.narrow(build, conversions.join(build, value), _small(op, build, PLAIN), seed=seed)
    return conversions.place(build, old, byte, *immediates(op, trailing, "byteSel"))


@operation("rocdl.cvt.sr.f16.f32", "rocdl.cvt.sr.bf16.f32")
def halve_stochastically(op: Op, build: Translator, old: Value, value: Value, seed: Value, half: Value) -> Value:
    build.target.require(SCALED)
    narrowed = conversions.narrow(build, conversions.join(build, value), old.element, seed=seed)
    return conversions.place(build, old, narrowed, *immediates(op, [half], "half"))


@operation(*_family("scalef32.f32.{small}", _EIGHT_BITS), *_family("scalef32.pk.{wide}.{small}", (*_EIGHT_BITS, "fp4")))
def widen_scaled(op: Op, build: Translator, word: Value, scale: Value, *trailing: Value) -> Value:
    element = _small(op, build, SCALED)
    by_word = shape_of(op.result.type) and width_of(element) == 8
    (index,) = immediates(op, trailing, "srcLoHiSel" if by_word else "srcSelIndex")
    return conversions.widen(build, conversions.unpack(build, word, element), index, op.result.type, scale)


@operation(*_family("scalef32.f16.{small}", _EIGHT_BITS))
def widen_scaled_into_half(op: Op, build: Translator, old: Value, word: Value, scale: Value, *trailing: Value) -> Value:
    byte, half = immediates(op, trailing, "srcSelIndex", "dstLoHiSel")
    value = conversions.widen(
        build, conversions.unpack(build, word, _small(op, build, SCALED)), byte, VectorType((1,), F16), scale
    )
    return conversions.place(build, old, value, half)


@operation(*_family("scalef32.pk32.{wide}.{small}", ("fp6", "bf6")))
def widen_scaled_block(op: Op, build: Translator, words: Value, scale: Value) -> Value:
    return conversions.widen(
        build, conversions.unpack(build, words, _small(op, build, SCALED)), 0, op.result.type, scale
    )


@operation(*_family("scalef32.pk.{small}.{wide}", (*_EIGHT_BITS, "fp4")))
def narrow_scaled_pair(op: Op, build: Translator, old: Value, *operands: Value) -> Value:
    """Two f32 come as two operands; narrower sources come packed in one."""
    element, count = _small(op, build, SCALED), 1 if operands[0].shape else 2
    scale, *trailing = operands[count:]
    (index,) = immediates(op, trailing, "dstLoHiSel" if width_of(element) == 8 else "dstSelIndex")
    return conversions.place(
        build, old, conversions.narrow(build, conversions.join(build, *operands[:count]), element, scale), index
    )


@operation(*_family("scalef32.sr.{small}.{wide}", _EIGHT_BITS), *_family("scalef32.sr.pk.{small}.{wide}", ("fp4",)))
def narrow_scaled_stochastically(
    op: Op, build: Translator, old: Value, values: Value, seed: Value, scale: Value, *trailing: Value
) -> Value:
    byte = conversions.narrow(build, conversions.join(build, values), _small(op, build, SCALED), scale, seed)
    return conversions.place(build, old, byte, *immediates(op, trailing, "dstSelIndex"))


@operation(
    *_family("scalef32.pk32.{small}.{wide}", ("fp6", "bf6"), ("f16", "bf16")),
    *_family("scalef32.sr.pk32.{small}.{wide}", ("fp6", "bf6")),
)
def narrow_scaled_block(op: Op, build: Translator, values: Value, *seed_and_scale: Value) -> Value:
    return build.repack(
        conversions.narrow(build, values, _small(op, build, SCALED), *reversed(seed_and_scale)), op.result.type
    )


@operation(*_family("scalef32.2xpk16.{small}.f32", ("fp6", "bf6")))
def narrow_scaled_interleaving(op: Op, build: Translator, a: Value, b: Value, scale: Value) -> Value:
    values = indices.interleave(build, a, b)
    return build.repack(conversions.narrow(build, values, _small(op, build, SCALED), scale), op.result.type)


def _small(op: Op, build: Translator, feature: str) -> Type:
    return conversions.small_float(build, _SMALL[op.name], feature)
