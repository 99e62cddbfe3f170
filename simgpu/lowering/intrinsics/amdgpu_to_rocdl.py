"""convert-amdgpu-to-rocdl: matrix operations, fp8 conversions, DPP and the LDS barrier become intrinsics.

Operations on memrefs stay as they are, since memrefs do.
"""

from collections.abc import Callable
from functools import partial

from simgpu.errors import InputError
from simgpu.ir.attributes import Attribute, Opaque
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, i32, length_of
from simgpu.lowering.config import choose_target
from simgpu.lowering.intrinsics.arith_to_amdgpu import converts
from simgpu.lowering.intrinsics.gpu_to_rocdl import barrier
from simgpu.lowering.intrinsics.words import by_words
from simgpu.lowering.rewriter import Replacement, functions, rewrite
from simgpu.machine.lanes import Dpp
from simgpu.machine.matrix import MatrixInstruction, select_instruction, type_bits
from simgpu.machine.targets import Target, all_targets
from simgpu.program.types import F32, I32, FloatType, IntegerType, Type, VectorType, element_of, width_of

FORMATS = {  # in the order of their numbers
    "f8E4M3FN": "fp8_e4m3", "f8E5M2": "fp8_e5m2",
    "f6E2M3FN": "fp6_e2m3", "f6E3M2FN": "fp6_e3m2", "f4E2M1FN": "fp4_e2m1",
}  # fmt: skip


def convert_amdgpu_to_rocdl(module: Op, *, chipset: str = "") -> None:
    for function in functions(module):
        target = choose_target(function, chipset)
        rewrite(function, {name: partial(pattern, target=target) for name, pattern in PATTERNS.items()})


def _select(op: Op, family: str, target: Target) -> MatrixInstruction:
    """By shape and types. As in MLIR, an older chip's MFMA is selected too: the launch says whether it can run."""
    a, b, c = (str(element_of(value.type)).lstrip("su") for value in op.operands[:3])
    if op.attributes.get("reducePrecision"):
        a = b = "xf32"
    m, n, k = (op.attributes.get(name, 16) for name in "mnk")
    older = [
        chip
        for chip in all_targets()
        if chip.measured and chip.has("mfma") and target.has("mfma") and chip.generation < target.generation
        if not converts(chip, op.operands[0].type)  # the same intrinsic would read another fp8 here
    ]
    refusals = []
    for chip in (target, *reversed(older)):
        try:
            blocks, scaled = op.attributes.get("blocks", 1), op.name == "amdgpu.scaled_mfma"
            return select_instruction(family, (m, n, k), (a, b, c), chip, blocks=blocks, scaled=scaled)
        except InputError as error:
            refusals.append(error.cause)
    raise op.error(refusals[0])


def _registers(build: Builder, op: Op, instruction: MatrixInstruction) -> list[Value]:
    """A, B and C in the types that the intrinsic takes. Their lengths tell the wave size."""
    lengths = [length_of(value) for value in op.operands[:3]]
    for wave in instruction.target.wave_sizes:
        if lengths == [instruction.layout(name, wave).slot_count for name in "ABC"]:
            types = (_register_type(*instruction.registers(name, wave)) for name in "ABC")
            return [_fill(build, value, type) for value, type in zip(op.operands, types)]
    wanted = ", ".join(str(instruction.layout(name).slot_count) for name in "ABC")
    raise op.error(f"{instruction} takes {wanted} elements from each lane, not {', '.join(map(str, lengths))}")


def _fill(build: Builder, value: Value, type: Type) -> Value:
    if getattr(element_of(value.type), "signedness", ""):
        signless = VectorType((length_of(value),), IntegerType(width_of(value.type)))
        value = build.value("builtin.unrealized_conversion_cast", [value], signless)
    return build.reinterpret(value, type)


def _register_type(length: int, name: str) -> Type:
    element = IntegerType(type_bits(name)) if name.startswith("i") else FloatType(name)
    return VectorType((length,), element) if length > 1 else element


def mfma(op: Op, build: Builder, target: Target) -> Value:
    instruction = _select(op, "mfma", target)
    operands = _registers(build, op, instruction)
    if instruction.formats:
        return _f8f6f4(op, build, instruction, operands)
    blgp = Opaque("rocdl.mfma_perm_b", (op.flags("blgp") or ["none"])[0])
    if instruction.a == "f64":
        negated = "".join(name.lower() for name in "ABC" if op.attributes.get(f"negate{name}"))
        blgp = Opaque("rocdl.mfma_neg_modifier", "|".join(f"neg_{name}" for name in negated) or "none")
    modifiers = {name: i32(op.attributes.get(name, 0)) for name in ("abid", "cbsz")}
    return build.value(instruction.rocdl_name, operands, op.result.type, blgp=blgp, **modifiers)


def _f8f6f4(op: Op, build: Builder, instruction: MatrixInstruction, operands: list[Value]) -> Value:
    """One intrinsic serves with and without scales: a constant 0 for both means that there are none."""
    scales = [_word(build, scale) for scale in op.operands[3:]] or [build.constant(0, I32)] * 2
    return build.value(
        instruction.rocdl_name,
        operands + scales,
        op.result.type,
        cbsz=Opaque("rocdl.matrix_format", FORMATS[instruction.a]),
        blgp=Opaque("rocdl.matrix_format", FORMATS[instruction.b]),
        opselA=i32(op.attributes.get("scalesIdxA", 0)),
        opselB=i32(op.attributes.get("scalesIdxB", 0)),
    )


def wmma(op: Op, build: Builder, target: Target) -> Value:
    instruction = _select(op, "wmma", target)
    operands = _registers(build, op, instruction)
    modifiers: dict[str, Attribute] = {}
    if type_bits(instruction.c) == 16:
        modifiers["opsel"] = bool(op.attributes.get("subwordOffset"))
    if "signedness" in instruction.modifiers:
        modifiers["clamp"] = bool(op.attributes.get("clamp"))
        for name, value in zip("AB", op.operands):
            stated = getattr(element_of(value.type), "signedness", "")
            modifiers[f"sign{name}"] = stated == "s" if stated else not op.attributes.get(f"unsigned{name}")
    result = build.value(instruction.rocdl_name, operands, operands[2].type, **modifiers)
    return build.reinterpret(result, op.result.type)


def _word(build: Builder, packed: Value) -> Value:
    """Up to four bytes, from the low end of an i32."""
    if isinstance(packed.type, VectorType) and length_of(packed) < 4:
        packed = build.shuffle(packed, [min(byte, length_of(packed) - 1) for byte in range(4)])
    return build.resize(build.reinterpret(packed, IntegerType(8 * length_of(packed))), I32)


def _fp8_name(op: Op, type: Type, target: Target) -> str:
    if not converts(target, type):
        own = f"its fp8 and bf8 are {target.fp8} and {target.bf8}" if target.fp8 else "it has no fp8"
        raise op.error(f"{target} does not convert {element_of(type)}: {own}")
    return "fp8" if str(element_of(type)) == target.fp8 else "bf8"


def ext_packed_fp8(op: Op, build: Builder, target: Target) -> Value:
    (source,), index = op.operands, op.attributes["index"]
    name, word = _fp8_name(op, source.type, target), _word(build, source)
    if isinstance(op.result.type, VectorType):
        return build.value(f"rocdl.cvt.pk.f32.{name}", [word], op.result.type, wordSel=bool(index))
    return build.value(f"rocdl.cvt.f32.{name}", [word], F32, byteSel=i32(index))


def packed_trunc_2xfp8(op: Op, build: Builder, target: Target) -> Value:
    name = _fp8_name(op, op.result.type, target)
    (first,), second, existing = op.segments()
    operands = [
        first,
        second[0] if second else build.value("llvm.mlir.undef", [], F32),
        _word(build, existing[0]) if existing else build.value("llvm.mlir.undef", [], I32),
    ]
    word = build.value(f"rocdl.cvt.pk.{name}.f32", operands, I32, wordSel=bool(op.attributes["wordIndex"]))
    return build.reinterpret(word, op.result.type)


def dpp(op: Op, build: Builder, target: Target) -> Value:
    kind, argument = op.flags("kind")[0], op.attributes.get("permArgument")
    if kind == "quad_perm":
        control = sum(lane << 2 * place for place, lane in enumerate(argument or ()))
    else:
        control = Dpp(kind, argument if isinstance(argument, int) else 0).control
    attributes = {
        "dppCtrl": i32(control),
        "rowMask": i32(op.attributes.get("row_mask", 15)),
        "bankMask": i32(op.attributes.get("bank_mask", 15)),
        "boundCtrl": bool(op.attributes.get("bound_ctrl")),
    }
    return by_words(build, lambda *words: build.value("rocdl.update.dpp", words, I32, **attributes), *op.operands)


def lds_barrier(op: Op, build: Builder, target: Target) -> list[Value]:
    barrier(build, target)
    return []


PATTERNS: dict[str, Callable[..., Replacement]] = {
    "amdgpu.mfma": mfma,
    "amdgpu.scaled_mfma": mfma,
    "amdgpu.wmma": wmma,
    "amdgpu.ext_packed_fp8": ext_packed_fp8,
    "amdgpu.packed_trunc_2xfp8": packed_trunc_2xfp8,
    "amdgpu.dpp": dpp,
    "amdgpu.lds_barrier": lds_barrier,
}
