"""The packed, stochastic and scaled conversions of amdgpu and rocdl.

Each picks elements, converts them one by one and puts them in place, in separate steps, so that an undefined source or
`old` word spoils only the elements that come from it.
"""

from functools import partial

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.packing import bit_size
from simgpu.engine.values import THREAD_AXES, Register, dtype_of, vector_of
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import BF16, F16, F32, FloatType, Type, VectorType, element_of, shape_of, width_of
from simgpu.numerics.convert import convert, scale_down, scale_up, seed_sequence
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.rounding import Rounding
from simgpu.ops.arith_float import narrowing_fidelity
from simgpu.ops.float_rules import float_step, saturates
from simgpu.ops.indices import spread
from simgpu.ops.instructions import flavour_of, immediates, small_float
from simgpu.ops.registry import operation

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
def pack_toward_zero(op: Op, code: Code, a: Register, b: Register) -> Register:
    compute = partial(convert, dtype=np.float16, rounding=Rounding.TOWARD_ZERO)
    return code.repack(float_step(op, code, compute, _join(code, a, b), type=VectorType((2,), F16)), op.result.type)


@operation(*_family("f32.{small}", _EIGHT_BITS), *_family("pk.f32.{small}", _EIGHT_BITS))
def widen_bytes(op: Op, code: Code, word: Register, *trailing: Register) -> Register:
    (index,) = immediates(op, trailing, "wordSel" if shape_of(op.result.type) else "byteSel")
    return _widen(code, _unpack(code, word, _small(op, code, _PLAIN)), index, op.result.type)


@operation(*_family("pk.{small}.f32", _EIGHT_BITS))
def narrow_pair(op: Op, code: Code, a: Register, b: Register, old: Register, *trailing: Register) -> Register:
    pair = _narrow(code, _join(code, a, b), _small(op, code, _PLAIN))
    return _place(code, old, pair, *immediates(op, trailing, "wordSel"))


@operation(*_family("sr.{small}.f32", _EIGHT_BITS))
def narrow_stochastically(
    op: Op, code: Code, value: Register, seed: Register, old: Register, *trailing: Register
) -> Register:
    byte = _narrow(code, _join(code, value), _small(op, code, _PLAIN), seed=seed)
    return _place(code, old, byte, *immediates(op, trailing, "byteSel"))


@operation(*_family("scalef32.f32.{small}", _EIGHT_BITS), *_family("scalef32.pk.{wide}.{small}", (*_EIGHT_BITS, "fp4")))
def widen_scaled(op: Op, code: Code, word: Register, scale: Register, *trailing: Register) -> Register:
    element = _small(op, code, _SCALED)
    by_word = shape_of(op.result.type) and width_of(element) == 8
    (index,) = immediates(op, trailing, "srcLoHiSel" if by_word else "srcSelIndex")
    return _widen(code, _unpack(code, word, element), index, op.result.type, scale)


@operation(*_family("scalef32.f16.{small}", _EIGHT_BITS))
def widen_scaled_into_half(
    op: Op, code: Code, old: Register, word: Register, scale: Register, *trailing: Register
) -> Register:
    byte, half = immediates(op, trailing, "srcSelIndex", "dstLoHiSel")
    value = _widen(code, _unpack(code, word, _small(op, code, _SCALED)), byte, VectorType((1,), F16), scale)
    return _place(code, old, value, half)


@operation(*_family("scalef32.pk32.{wide}.{small}", ("fp6", "bf6")))
def widen_scaled_block(op: Op, code: Code, words: Register, scale: Register) -> Register:
    return _widen(code, _unpack(code, words, _small(op, code, _SCALED)), 0, op.result.type, scale)


@operation(*_family("scalef32.pk.{small}.{wide}", (*_EIGHT_BITS, "fp4")))
def narrow_scaled_pair(op: Op, code: Code, old: Register, *operands: Register) -> Register:
    """Two f32 come as two operands; narrower sources come packed in one."""
    element, count = _small(op, code, _SCALED), 1 if operands[0].shape else 2
    scale, *trailing = operands[count:]
    (index,) = immediates(op, trailing, "dstLoHiSel" if width_of(element) == 8 else "dstSelIndex")
    return _place(code, old, _narrow(code, _join(code, *operands[:count]), element, scale), index)


@operation(*_family("scalef32.sr.{small}.{wide}", _EIGHT_BITS), *_family("scalef32.sr.pk.{small}.{wide}", ("fp4",)))
def narrow_scaled_stochastically(
    op: Op, code: Code, old: Register, values: Register, seed: Register, scale: Register, *trailing: Register
) -> Register:
    byte = _narrow(code, _join(code, values), _small(op, code, _SCALED), scale, seed)
    return _place(code, old, byte, *immediates(op, trailing, "dstSelIndex"))


@operation(
    *_family("scalef32.pk32.{small}.{wide}", ("fp6", "bf6"), ("f16", "bf16")),
    *_family("scalef32.sr.pk32.{small}.{wide}", ("fp6", "bf6")),
)
def narrow_scaled_block(op: Op, code: Code, values: Register, *seed_and_scale: Register) -> Register:
    return code.repack(_narrow(code, values, _small(op, code, _SCALED), *reversed(seed_and_scale)), op.result.type)


@operation(*_family("scalef32.2xpk16.{small}.f32", ("fp6", "bf6")))
def narrow_scaled_interleaving(op: Op, code: Code, a: Register, b: Register, scale: Register) -> Register:
    def interleave(a: Array, b: Array) -> Array:
        pairs = np.stack(np.broadcast_arrays(a, b), axis=-1)
        return pairs.reshape(*pairs.shape[:THREAD_AXES], -1)

    values = code.move(interleave, a, b, type=VectorType((2 * a.shape[0],), F32))
    return code.repack(_narrow(code, values, _small(op, code, _SCALED), scale), op.result.type)


@operation("amdgpu.ext_packed_fp8", "amdgpu.scaled_ext_packed")
def ext_packed(op: Op, code: Code, source: Register, scale: Register | None = None) -> Register:
    _check_type(op, code, source.element, _SCALED if scale else _PLAIN)
    word = _padded(code, source, 32 // width_of(source.type))
    return _widen(code, word, op.attributes["index"], op.result.type, scale)


@operation("amdgpu.packed_trunc_2xfp8")
def packed_trunc(op: Op, code: Code, *operands: Register) -> Register:
    element = _check_type(op, code, element_of(op.result.type), _PLAIN)
    pair = _padded(code, _join(code, *(operand for operand in operands if not operand.shape)), 2)
    existing = _existing(op, code, operands[-1] if operands[-1].shape else None)
    return _place(code, existing, _narrow(code, pair, element), op.attributes["wordIndex"])


@operation("amdgpu.packed_stoch_round_fp8")
def packed_stoch_round(op: Op, code: Code, value: Register, seed: Register, old: Register | None = None) -> Register:
    byte = _narrow(code, _join(code, value), _check_type(op, code, element_of(op.result.type), _PLAIN), seed=seed)
    return _place(code, _existing(op, code, old), byte, op.attributes["storeIndex"])


@operation("amdgpu.packed_scaled_trunc")
def packed_scaled_trunc(op: Op, code: Code, values: Register, scale: Register, old: Register | None = None) -> Register:
    pair = _narrow(code, _padded(code, values, 2), _check_type(op, code, element_of(op.result.type), _SCALED), scale)
    return _place(code, _existing(op, code, old), pair, op.attributes["index"])


def _small(op: Op, code: Code, feature: str) -> Type:
    code.target.require(feature)
    return _FEWER_BITS.get(_SMALL[op.name]) or small_float(op, code, _SMALL[op.name], feature)


def _check_type(op: Op, code: Code, element: Type, feature: str) -> Type:
    code.target.require(feature)
    if feature == _PLAIN or element != _FEWER_BITS["fp4"]:
        flavour_of(op, code, element)
    return element


def _widen(code: Code, packed: Register, index: int, type: Type, scale: Register | None = None) -> Register:
    """The `index`th group of as many elements as `type` has."""
    shape, dtype = shape_of(type), dtype_of(type)
    group = _group(code, packed, index, shape[0] if shape else 1)
    picked = code.move(
        lambda values: values[:, :, :, group if shape else index], packed, type=vector_of(shape, packed.element)
    )
    if scale is None:
        return code.elementwise(partial(convert, dtype=dtype), picked, type=type)
    return code.elementwise(partial(scale_up, dtype=dtype), picked, spread(code, scale, shape), type=type)


def _narrow(
    code: Code, values: Register, element: Type, scale: Register | None = None, seed: Register | None = None
) -> Register:
    shape, dtype, saturate = values.shape, dtype_of(element), saturates(code)
    controls = [] if scale is None else [spread(code, scale, shape)]
    if seed is not None:
        controls.append(spread(code, seed, shape))

    def compute(values: Array, *controls: Array) -> Array:
        rounding = Rounding.NEAREST_EVEN if seed is None else seed_sequence(controls[-1][..., 0], shape[0])
        if scale is None:
            return convert(values, dtype, rounding, saturate)
        if saturate and seed is not None:  # in this form alone, an infinity saturates too
            values = np.clip(convert(values, np.float64), -_HUGE, _HUGE)
        return scale_down(values, controls[0], dtype, rounding, saturate)

    measured = seed is None or code.target.generation == "rdna4"
    code.inexact(narrowing_fidelity(code, FORMATS[dtype]) if measured else Level.ASSUMED)
    return code.elementwise(compute, values, *controls, type=VectorType(shape, element))


def _place(code: Code, old: Register, elements: Register, index: int) -> Register:
    """`old`, with its `index`th group of that many elements replaced."""
    kept = _unpack(code, old, elements.element)
    group = _group(code, kept, index, elements.shape[0])

    def compute(kept: Array, new: Array) -> Array:
        return _concatenate(kept[:, :, :, : group.start], new, kept[:, :, :, group.stop :])

    return code.repack(code.move(compute, kept, elements, type=kept.type), old.type)


def _group(code: Code, vector: Register, index: int, size: int) -> slice:
    if not 0 <= index < vector.shape[0] // size:
        raise code.op.error(f"its selector is {index}, but must be below {vector.shape[0] // size}")
    return slice(index * size, (index + 1) * size)


def _unpack(code: Code, packed: Register, element: Type) -> Register:
    return code.repack(packed, VectorType((bit_size(packed.type) // width_of(element),), element))


def _join(code: Code, *parts: Register) -> Register:
    """Scalars and vectors, end to end."""
    if len(parts) == 1 and parts[0].shape:
        return parts[0]
    type = VectorType((sum(part.shape[0] if part.shape else 1 for part in parts),), parts[0].element)
    return code.move(_concatenate, *parts, type=type)


def _concatenate(*parts: Array) -> Array:
    threads = np.broadcast_shapes(*(part.shape[:THREAD_AXES] for part in parts))
    vectors = [part if part.ndim > THREAD_AXES else part[..., None] for part in parts]
    return np.concatenate([np.broadcast_to(part, threads + part.shape[THREAD_AXES:]) for part in vectors], THREAD_AXES)


def _padded(code: Code, values: Register, count: int) -> Register:
    missing = count - (values.shape[0] if values.shape else 1)
    if missing <= 0:
        return values
    return _join(code, values, code.poison(VectorType((missing,), values.element), "no source was given for it"))


def _existing(op: Op, code: Code, old: Register | None) -> Register:
    return old or code.poison(op.result.type, "the conversion was given no existing value for it")
