"""The packed, stochastic and scaled conversions of amdgpu and rocdl.

Each picks elements, converts them one by one and puts them in place, in separate steps, so that an undefined source or
`old` word spoils only the elements that come from it.
"""

from functools import partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.arith_float import narrowing_fidelity
from simgpu.frontends.mlir.dialects.float_rules import float_step
from simgpu.frontends.mlir.dialects.instructions import flavour_of, immediates, small_float
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import saturates
from simgpu.ir.core import Op
from simgpu.numerics.convert import convert, scale_down, scale_up, seed_sequence
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.rounding import Rounding
from simgpu.ops.registry import operation
from simgpu.program.indices import spread
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import (
    BF16,
    F16,
    F32,
    FloatType,
    Type,
    VectorType,
    dtype_of,
    element_of,
    shape_of,
    vector_of,
    width_of,
)
from simgpu.program.values import THREAD_AXES

_PLAIN, _SCALED = "fp8_conversions", "scaled_conversions"
_WIDE = {"f32": F32, "f16": F16, "bf16": BF16}
_HUGE = 2.0**256  # finite, and too large for any format at any scale
_EIGHT_BITS = ("fp8", "bf8")
_FEWER_BITS = {"fp6": FloatType("f6E2M3FN"), "bf6": FloatType("f6E3M2FN"), "fp4": FloatType("f4E2M1FN")}

# By name: the small format.
_SMALL: dict[str, str] = {}


def _family(spelling: str, smalls: tuple[str, ...], wides: tuple[str, ...] = tuple(_WIDE)) -> list[str]:
    names = {f"rocdl.cvt.{spelling.format(small=small, wide=wide)}": small for small in smalls for wide in wides}
    _SMALL.update(names)
    return list(names)


@operation("rocdl.cvt.pkrtz")
def pack_toward_zero(op: Op, build: Translator, a: Value, b: Value) -> Value:
    compute = partial(convert, dtype=np.float16, rounding=Rounding.TOWARD_ZERO)
    return build.repack(float_step(op, build, compute, _join(build, a, b), type=VectorType((2,), F16)), op.result.type)


@operation(*_family("f32.{small}", _EIGHT_BITS), *_family("pk.f32.{small}", _EIGHT_BITS))
def widen_bytes(op: Op, build: Translator, word: Value, *trailing: Value) -> Value:
    (index,) = immediates(op, trailing, "wordSel" if shape_of(op.result.type) else "byteSel")
    return _widen(build, _unpack(build, word, _small(op, build, _PLAIN)), index, op.result.type)


@operation(*_family("pk.{small}.f32", _EIGHT_BITS))
def narrow_pair(op: Op, build: Translator, a: Value, b: Value, old: Value, *trailing: Value) -> Value:
    pair = _narrow(build, _join(build, a, b), _small(op, build, _PLAIN))
    return _place(build, old, pair, *immediates(op, trailing, "wordSel"))


@operation(*_family("sr.{small}.f32", _EIGHT_BITS))
def narrow_stochastically(op: Op, build: Translator, value: Value, seed: Value, old: Value, *trailing: Value) -> Value:
    byte = _narrow(build, _join(build, value), _small(op, build, _PLAIN), seed=seed)
    return _place(build, old, byte, *immediates(op, trailing, "byteSel"))


@operation(*_family("scalef32.f32.{small}", _EIGHT_BITS), *_family("scalef32.pk.{wide}.{small}", (*_EIGHT_BITS, "fp4")))
def widen_scaled(op: Op, build: Translator, word: Value, scale: Value, *trailing: Value) -> Value:
    element = _small(op, build, _SCALED)
    by_word = shape_of(op.result.type) and width_of(element) == 8
    (index,) = immediates(op, trailing, "srcLoHiSel" if by_word else "srcSelIndex")
    return _widen(build, _unpack(build, word, element), index, op.result.type, scale)


@operation(*_family("scalef32.f16.{small}", _EIGHT_BITS))
def widen_scaled_into_half(op: Op, build: Translator, old: Value, word: Value, scale: Value, *trailing: Value) -> Value:
    byte, half = immediates(op, trailing, "srcSelIndex", "dstLoHiSel")
    value = _widen(build, _unpack(build, word, _small(op, build, _SCALED)), byte, VectorType((1,), F16), scale)
    return _place(build, old, value, half)


@operation(*_family("scalef32.pk32.{wide}.{small}", ("fp6", "bf6")))
def widen_scaled_block(op: Op, build: Translator, words: Value, scale: Value) -> Value:
    return _widen(build, _unpack(build, words, _small(op, build, _SCALED)), 0, op.result.type, scale)


@operation(*_family("scalef32.pk.{small}.{wide}", (*_EIGHT_BITS, "fp4")))
def narrow_scaled_pair(op: Op, build: Translator, old: Value, *operands: Value) -> Value:
    """Two f32 come as two operands; narrower sources come packed in one."""
    element, count = _small(op, build, _SCALED), 1 if operands[0].shape else 2
    scale, *trailing = operands[count:]
    (index,) = immediates(op, trailing, "dstLoHiSel" if width_of(element) == 8 else "dstSelIndex")
    return _place(build, old, _narrow(build, _join(build, *operands[:count]), element, scale), index)


@operation(*_family("scalef32.sr.{small}.{wide}", _EIGHT_BITS), *_family("scalef32.sr.pk.{small}.{wide}", ("fp4",)))
def narrow_scaled_stochastically(
    op: Op, build: Translator, old: Value, values: Value, seed: Value, scale: Value, *trailing: Value
) -> Value:
    byte = _narrow(build, _join(build, values), _small(op, build, _SCALED), scale, seed)
    return _place(build, old, byte, *immediates(op, trailing, "dstSelIndex"))


@operation(
    *_family("scalef32.pk32.{small}.{wide}", ("fp6", "bf6"), ("f16", "bf16")),
    *_family("scalef32.sr.pk32.{small}.{wide}", ("fp6", "bf6")),
)
def narrow_scaled_block(op: Op, build: Translator, values: Value, *seed_and_scale: Value) -> Value:
    return build.repack(_narrow(build, values, _small(op, build, _SCALED), *reversed(seed_and_scale)), op.result.type)


@operation(*_family("scalef32.2xpk16.{small}.f32", ("fp6", "bf6")))
def narrow_scaled_interleaving(op: Op, build: Translator, a: Value, b: Value, scale: Value) -> Value:
    def interleave(a: Array, b: Array) -> Array:
        pairs = np.stack(np.broadcast_arrays(a, b), axis=-1)
        return pairs.reshape(*pairs.shape[:THREAD_AXES], -1)

    values = build.move(interleave, a, b, type=VectorType((2 * a.shape[0],), F32))
    return build.repack(_narrow(build, values, _small(op, build, _SCALED), scale), op.result.type)


@operation("amdgpu.ext_packed_fp8", "amdgpu.scaled_ext_packed")
def ext_packed(op: Op, build: Translator, source: Value, scale: Value | None = None) -> Value:
    _check_type(op, build, source.element, _SCALED if scale else _PLAIN)
    word = _padded(build, source, 32 // width_of(source.type))
    return _widen(build, word, op.attributes["index"], op.result.type, scale)


@operation("amdgpu.packed_trunc_2xfp8")
def packed_trunc(op: Op, build: Translator, *operands: Value) -> Value:
    element = _check_type(op, build, element_of(op.result.type), _PLAIN)
    pair = _padded(build, _join(build, *(operand for operand in operands if not operand.shape)), 2)
    existing = _existing(op, build, operands[-1] if operands[-1].shape else None)
    return _place(build, existing, _narrow(build, pair, element), op.attributes["wordIndex"])


@operation("amdgpu.packed_stoch_round_fp8")
def packed_stoch_round(op: Op, build: Translator, value: Value, seed: Value, old: Value | None = None) -> Value:
    byte = _narrow(build, _join(build, value), _check_type(op, build, element_of(op.result.type), _PLAIN), seed=seed)
    return _place(build, _existing(op, build, old), byte, op.attributes["storeIndex"])


@operation("amdgpu.packed_scaled_trunc")
def packed_scaled_trunc(op: Op, build: Translator, values: Value, scale: Value, old: Value | None = None) -> Value:
    pair = _narrow(build, _padded(build, values, 2), _check_type(op, build, element_of(op.result.type), _SCALED), scale)
    return _place(build, _existing(op, build, old), pair, op.attributes["index"])


def _small(op: Op, build: Translator, feature: str) -> Type:
    build.target.require(feature)
    return _FEWER_BITS.get(_SMALL[op.name]) or small_float(op, build, _SMALL[op.name], feature)


def _check_type(op: Op, build: Translator, element: Type, feature: str) -> Type:
    build.target.require(feature)
    if feature == _PLAIN or element != _FEWER_BITS["fp4"]:
        flavour_of(op, build, element)
    return element


def _widen(build: Translator, packed: Value, index: int, type: Type, scale: Value | None = None) -> Value:
    """The `index`th group of as many elements as `type` has."""
    shape, dtype = shape_of(type), dtype_of(type)
    group = _group(build, packed, index, shape[0] if shape else 1)
    picked = build.move(
        lambda values: values[:, :, :, group if shape else index], packed, type=vector_of(shape, packed.element)
    )
    if scale is None:
        return build.elementwise(partial(convert, dtype=dtype), picked, type=type)
    return build.elementwise(partial(scale_up, dtype=dtype), picked, spread(build, scale, shape), type=type)


def _narrow(
    build: Translator, values: Value, element: Type, scale: Value | None = None, seed: Value | None = None
) -> Value:
    shape, dtype, saturate = values.shape, dtype_of(element), saturates(build)
    controls = [] if scale is None else [spread(build, scale, shape)]
    if seed is not None:
        controls.append(spread(build, seed, shape))

    def compute(values: Array, *controls: Array) -> Array:
        rounding = Rounding.NEAREST_EVEN if seed is None else seed_sequence(controls[-1][..., 0], shape[0])
        if scale is None:
            return convert(values, dtype, rounding, saturate)
        if saturate and seed is not None:  # in this form alone, an infinity saturates too
            values = np.clip(convert(values, np.float64), -_HUGE, _HUGE)
        return scale_down(values, controls[0], dtype, rounding, saturate)

    measured = seed is None or build.target.generation == "rdna4"
    build.inexact(narrowing_fidelity(build, FORMATS[dtype]) if measured else Level.ASSUMED)
    return build.elementwise(compute, values, *controls, type=VectorType(shape, element))


def _place(build: Translator, old: Value, elements: Value, index: int) -> Value:
    """`old`, with its `index`th group of that many elements replaced."""
    kept = _unpack(build, old, elements.element)
    group = _group(build, kept, index, elements.shape[0])

    def compute(kept: Array, new: Array) -> Array:
        return _concatenate(kept[:, :, :, : group.start], new, kept[:, :, :, group.stop :])

    return build.repack(build.move(compute, kept, elements, type=kept.type), old.type)


def _group(build: Translator, vector: Value, index: int, size: int) -> slice:
    if not 0 <= index < vector.shape[0] // size:
        raise build.op.error(f"its selector is {index}, but must be below {vector.shape[0] // size}")
    return slice(index * size, (index + 1) * size)


def _unpack(build: Translator, packed: Value, element: Type) -> Value:
    return build.repack(packed, VectorType((bit_size(packed.type) // width_of(element),), element))


def _join(build: Translator, *parts: Value) -> Value:
    """Scalars and vectors, end to end."""
    if len(parts) == 1 and parts[0].shape:
        return parts[0]
    type = VectorType((sum(part.shape[0] if part.shape else 1 for part in parts),), parts[0].element)
    return build.move(_concatenate, *parts, type=type)


def _concatenate(*parts: Array) -> Array:
    threads = np.broadcast_shapes(*(part.shape[:THREAD_AXES] for part in parts))
    vectors = [part if part.ndim > THREAD_AXES else part[..., None] for part in parts]
    return np.concatenate([np.broadcast_to(part, threads + part.shape[THREAD_AXES:]) for part in vectors], THREAD_AXES)


def _padded(build: Translator, values: Value, count: int) -> Value:
    missing = count - (values.shape[0] if values.shape else 1)
    if missing <= 0:
        return values
    return _join(build, values, build.undef(VectorType((missing,), values.element), "no source was given for it"))


def _existing(op: Op, build: Translator, old: Value | None) -> Value:
    return old or build.undef(op.result.type, "the conversion was given no existing value for it")
