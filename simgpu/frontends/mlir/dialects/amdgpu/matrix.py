"""The matrix operations of the amdgpu dialect, which name an instruction by its shape and types."""

from simgpu.frontends.mlir.immediates import flag, number
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.matrix import Modifiers, index_set_of, issue, issue_sparse, mean_no_scaling, select
from simgpu.ir.core import Op
from simgpu.machine.matrix import SCALE_TYPE, select_instruction
from simgpu.numerics.matrix.plans import Mode
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import IntegerType


@operation("amdgpu.mfma")
def mfma(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    types = _types(a, b, c)
    if flag(op, "reducePrecision") and types[0] == "f32" and a.shape == (2,):  # other shapes ignore the flag
        types = ("xf32", "xf32", types[2])
    instruction = select_instruction("mfma", _shape(op), types, build.target, blocks=number(op, "blocks", 1))
    negations = sum(flag(op, f"negate{operand}") << bit for bit, operand in enumerate("ABC"))
    if negations and "negate" not in instruction.modifiers:
        raise op.error(f"{instruction} cannot negate its operands on {build.target}")
    modifiers = Modifiers(number(op, "cbsz"), number(op, "abid"), number(op, "blgp") | negations)
    return issue(build, instruction, a, b, c, modifiers=modifiers)


@operation("amdgpu.scaled_mfma")
def scaled_mfma(op: Op, build: Translator, a: Value, b: Value, c: Value, *scales: Value) -> Value:
    instruction = select_instruction("mfma", _shape(op), _types(a, b, c), build.target, scaled=True)
    if [str(scale.element) for scale in scales] != [SCALE_TYPE] * 2:
        raise op.error(f"it needs two scales of {SCALE_TYPE}")
    if mean_no_scaling(*scales):
        return issue(build, instruction.without_scales(), a, b, c)
    chosen = [_scale(build, scale, number(op, f"scalesIdx{operand}")) for operand, scale in zip("AB", scales)]
    return issue(build, instruction, a, b, c, *chosen)


@operation("amdgpu.wmma")
def wmma(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    types = _types(a, b, c)
    nibbles = types[0] == "i4" and build.target.generation == "rdna4"
    # The old spelling has no shape, and is read as 16x16x16. On RDNA4 a lane's 16 nibbles can only mean a K of 32.
    shape = (16, 16, 32) if nibbles and a.shape == (16,) else _shape(op)
    instruction = select_instruction("wmma", shape, types, build.target)
    signed = [_is_signed(op, operand, each) for operand, each in zip("AB", (a, b))]
    if nibbles and a.shape == b.shape == (4,):
        a, b = (_zero_extended(build, each) for each in (a, b))
    mode = Mode(signed[0], signed[1], flag(op, "clamp")) if types[2] == "i32" else Mode()
    halves = types[2] in ("f16", "bf16")
    return issue(
        build, instruction, a, b, c, modifiers=Modifiers(opsel=halves and flag(op, "subwordOffset"), mode=mode)
    )


@operation("amdgpu.sparse_mfma")
def sparse_mfma(op: Op, build: Translator, a: Value, b: Value, c: Value, index: Value) -> Value:
    instruction = select_instruction("smfmac", _shape(op), _types(a, b, c), build.target)
    index_set = index_set_of(number(op, "cbsz"), number(op, "abid"))
    return issue_sparse(build, instruction, a, b, c, index, index_set=index_set)


@operation("amdgpu.sparse_wmma")
def sparse_wmma(op: Op, build: Translator, a: Value, b: Value, c: Value, index: Value) -> Value:
    instruction = select_instruction("swmmac", _shape(op), _types(a, b, c), build.target)
    mode = Mode(_is_signed(op, "A", a), _is_signed(op, "B", b), flag(op, "clamp")) if instruction.c == "i32" else Mode()
    return issue_sparse(build, instruction, a, b, c, index, mode=mode)


def _shape(op: Op) -> tuple[int, int, int]:
    return int(op.attributes["m"]), int(op.attributes["n"]), int(op.attributes["k"])


def _types(a: Value, b: Value, c: Value) -> tuple[str, str, str]:
    return str(a.element).lstrip("su"), str(b.element).lstrip("su"), str(c.element).lstrip("su")


def _is_signed(op: Op, operand: str, value: Value) -> bool:
    """A type that says it is signed or unsigned overrides the flag."""
    stated = value.element.signedness if isinstance(value.element, IntegerType) else ""
    return stated == "s" if stated else not flag(op, f"unsigned{operand}")


def _zero_extended(build: Translator, nibbles: Value) -> Value:
    """Four nibbles fill half of the register that the instruction reads; MLIR clears the rest."""
    return indices.concatenate(build, nibbles, build.zeros(nibbles.type))


def _scale(build: Translator, scale: Value, index: int) -> Value:
    """A scalar is the low byte of a word that is otherwise clear."""
    if scale.shape:
        return select(build, scale, index, 1)
    return scale if index == 0 else build.zeros(scale.type)
