"""The packed, stochastic and scaled conversions.

Each picks elements, converts them one by one and puts them in place, in separate steps, so that an undefined source or
`old` word spoils only the elements that come from it.
"""

from functools import partial

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.mode import float_mode, saturates
from simgpu.machine.targets import all_targets, who_has
from simgpu.numerics.convert import convert, scale_down, scale_up, seed_sequence
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import E8M0, FORMATS, Format, Specials
from simgpu.numerics.rounding import Rounding
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.indices import spread
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, FloatType, Type, VectorType, dtype_of, shape_of, width_of

PLAIN, SCALED = "fp8_conversions", "scaled_conversions"
_HUGE = 2.0**256  # finite, and too large for any format at any scale
_FEWER_BITS = {"fp6": FloatType("f6E2M3FN"), "bf6": FloatType("f6E3M2FN"), "fp4": FloatType("f4E2M1FN")}


def small_float(build: Builder, name: str, feature: str) -> Type:
    """The type that an instruction's `fp8`, `bf6` or the like stands for on this target."""
    build.target.require(feature)
    return _FEWER_BITS.get(name) or FloatType(getattr(build.target, name))


def flavour_of(build: Builder, element: Type) -> str:
    """Whether an 8-bit type is the target's `fp8` or its `bf8`."""
    for name in ("fp8", "bf8"):
        if str(element) == getattr(build.target, name):
            return name
    others = [target for target in all_targets() if str(element) in (target.fp8, target.bf8)]
    raise InputError(f"{build.target} does not have {element}; {who_has(others) if others else 'no target does'}")


def check_type(build: Builder, element: Type, feature: str) -> Type:
    build.target.require(feature)
    if feature == PLAIN or element != _FEWER_BITS["fp4"]:
        flavour_of(build, element)
    return element


def narrowing_fidelity(build: Builder, format: Format) -> Level:
    """Below 16 bits, only the OCP 8-bit formats have had their overflow measured, on chips that convert to them."""
    measured = format.name in (build.target.fp8, build.target.bf8) and format.specials is not Specials.UNSIGNED_ZERO
    return Level.EXACT if measured or format.dtype.itemsize > 1 or format is E8M0 else Level.ASSUMED


def pack_toward_zero(build: Builder, a: Value, b: Value) -> Value:
    pair, mode = join(build, a, b), float_mode(build, F32, F16)._replace(rounding=Rounding.TOWARD_ZERO)
    return build.elementwise(Opcode.FCONVERT, pair, type=VectorType((2,), F16), mode=mode)


def widen(build: Builder, packed: Value, index: int, type: Type, scale: Value | None = None) -> Value:
    """The `index`th group of as many elements as `type` has."""
    shape, dtype = shape_of(type), dtype_of(type)
    group = _group(build, packed, index, shape[0] if shape else 1)
    picked = indices.shuffle(build, range(group.start, group.stop), packed, shape=shape)
    if scale is None:
        return build.elementwise(Opcode.FCONVERT, picked, type=type)
    return build.elementwise(partial(scale_up, dtype=dtype), picked, spread(build, scale, shape), type=type)


def narrow(
    build: Builder, values: Value, element: Type, scale: Value | None = None, seed: Value | None = None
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
    if not controls:
        return build.elementwise(Opcode.FCONVERT, values, type=VectorType(shape, element), immediate=saturate)
    return build.elementwise(compute, values, *controls, type=VectorType(shape, element))


def place(build: Builder, old: Value, elements: Value, index: int) -> Value:
    """`old`, with its `index`th group of that many elements replaced."""
    kept = unpack(build, old, elements.element)
    group = _group(build, kept, index, elements.shape[0])
    (count,), (more,) = kept.shape, elements.shape
    order = [*range(group.start), *range(count, count + more), *range(group.stop, count)]
    return build.repack(indices.shuffle(build, order, kept, elements), old.type)


def _group(build: Builder, vector: Value, index: int, size: int) -> slice:
    if not 0 <= index < vector.shape[0] // size:
        raise InputError(f"its selector is {index}, but must be below {vector.shape[0] // size}")
    return slice(index * size, (index + 1) * size)


def unpack(build: Builder, packed: Value, element: Type) -> Value:
    return build.repack(packed, VectorType((bit_size(packed.type) // width_of(element),), element))


def join(build: Builder, *parts: Value) -> Value:
    """Scalars and vectors, end to end."""
    return parts[0] if len(parts) == 1 and parts[0].shape else indices.concatenate(build, *parts)


def padded(build: Builder, values: Value, count: int) -> Value:
    missing = count - (values.shape[0] if values.shape else 1)
    if missing <= 0:
        return values
    return join(build, values, build.undef(VectorType((missing,), values.element), "no source was given for it"))
