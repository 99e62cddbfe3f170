"""convert-arith-to-amdgpu: uses the packed conversions for fp8, and for f16 where rounding to zero is allowed."""

import math
from collections.abc import Callable
from functools import partial

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, i32, length_of, segments
from simgpu.lowering.combiners import rounds_its_own_way
from simgpu.lowering.config import named_target
from simgpu.lowering.rewriter import functions, rewrite
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import FLOAT_DTYPES, finfo
from simgpu.program.types import F16, F32, FloatType, Type, VectorType, element_of

_FP8 = ("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ")


def convert_arith_to_amdgpu(
    module: Op, *, chipset: str = "", saturate_fp8_truncf: bool = False, allow_packed_f16_round_to_zero: bool = False
) -> None:
    for function in functions(module):
        target = named_target(function, chipset)
        truncate = partial(
            _truncate, target=target, saturate=saturate_fp8_truncf, to_zero=allow_packed_f16_round_to_zero
        )
        rewrite(function, {"arith.extf": partial(_extend, target=target), "arith.truncf": truncate})


def converts(target: Target | None, type: Type) -> bool:
    """The same instructions mean FNUZ on one chip and OCP on another, so the other family's types must not use them."""
    return target is not None and str(element_of(type)) in (target.fp8, target.bf8)


def _in_registers(op: Op) -> bool:
    return isinstance(op.result.type, FloatType | VectorType)


def _extend(op: Op, build: Builder, target: Target | None) -> Value | None:
    (source,) = op.operands
    if not _in_registers(op) or not converts(target, source.type):
        return None

    if not isinstance(source.type, VectorType):
        wide = build.value("amdgpu.ext_packed_fp8", [source], F32, index=i32(0))
        return build.resize(wide, op.result.type)
    flat, count, parts = build.reshape(source, length_of(source)), length_of(source), []
    for start in range(0, count, 4):
        word = build.slice(flat, start, min(4, count - start))
        for byte in range(0, length_of(word), 2):
            if byte + 1 < length_of(word):
                parts.append(build.value("amdgpu.ext_packed_fp8", [word], VectorType((2,), F32), index=i32(byte // 2)))
            else:
                parts.append(build.broadcast(build.value("amdgpu.ext_packed_fp8", [word], F32, index=i32(byte)), 1))
    return build.resize(build.reshape(build.concatenate(parts), *source.type.shape), element_of(op.result.type))


def _truncate(op: Op, build: Builder, target: Target | None, saturate: bool, to_zero: bool) -> Value | None:
    (source,) = op.operands
    element = element_of(op.result.type)
    if not _in_registers(op) or rounds_its_own_way(op):
        return None
    if to_zero and (element_of(source.type), element) == (F32, F16):
        return _by_elements(build, source, 2, partial(_pack_f16, build))
    if saturate and str(element) in _FP8:
        source = _saturate(build, source, element)
    if converts(target, element):
        return _by_elements(build, build.resize(source, F32), 4, partial(_pack_fp8, build, element))
    return None if source is op.operands[0] else build.value(op.name, [source], op.result.type, **op.attributes)


def _by_elements(build: Builder, source: Value, size: int, pack: Callable[[list[Value]], Value]) -> Value:
    """Packs a scalar, or a vector of any shape, `size` elements at a time."""
    if not isinstance(source.type, VectorType):
        return build.extract(pack([source]), 0)
    flat, count = build.reshape(source, length_of(source)), length_of(source)

    def chunk(start: int) -> Value:
        elements = [build.extract(flat, index) for index in range(start, min(start + size, count))]
        return build.slice(pack(elements), 0, len(elements))

    whole = chunk(0)
    if count > size:
        whole = build.insert_slice(whole, build.constant(0, VectorType((count,), element_of(whole.type))), 0)
    for start in range(size, count, size):
        whole = build.insert_slice(chunk(start), whole, start)
    return build.reshape(whole, *source.type.shape)


def _pack_f16(build: Builder, elements: list[Value]) -> Value:
    pair = elements if len(elements) == 2 else [*elements, build.value("llvm.mlir.poison", [], F32)]
    return build.value("rocdl.cvt.pkrtz", pair, VectorType((2,), F16))


def _pack_fp8(build: Builder, element: Type, elements: list[Value]) -> Value:
    word: list[Value] = []
    for half, start in enumerate(range(0, len(elements), 2)):
        pair = elements[start : start + 2]
        sizes = segments(1, len(pair) - 1, len(word))
        type = VectorType((4,), element)
        word = [
            build.value("amdgpu.packed_trunc_2xfp8", pair + word, type, operandSegmentSizes=sizes, wordIndex=i32(half))
        ]
    return word[0]


def _saturate(build: Builder, source: Value, narrow: Type) -> Value:
    """Clamps a finite value to the narrow type's range. Inf and NaN go on as they are."""
    type = source.type
    largest = float(finfo(FLOAT_DTYPES[str(narrow)]).max)
    infinity = build.constant(math.inf, type)
    finite = build.compare("olt", build.value("math.absf", [source], type), infinity)
    clamped = build.binary("arith.maximumf", source, build.constant(-largest, type))
    return build.select(finite, build.binary("arith.minimumf", clamped, build.constant(largest, type)), source)
