"""Chooses what the backend makes of a function or a division, by its type, its flags and the denormal mode."""

from collections.abc import Callable
from functools import partial

from simgpu.fidelity import Level
from simgpu.frontends.mlir.flags import fast_math
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.fusions import is_widened_half, note_fusions
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import flushing
from simgpu.ir.core import Op
from simgpu.machine.transcendentals import is_measured
from simgpu.numerics import expansions
from simgpu.numerics.transcendentals import evaluate
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, F64

# By function: the instruction at its heart, and what is built around that.
_FUNCTIONS: dict[str, tuple[str, Callable[..., Compute]]] = {
    "exp2": ("exp2", lambda flushes, fast: partial(expansions.exp2, flushes=flushes)),
    "exp": ("exp2", partial(partial, expansions.exp, base="e")),
    "exp10": ("exp2", partial(partial, expansions.exp, base="10")),
    "log2": ("log", partial(partial, expansions.log, base="2")),
    "log": ("log", partial(partial, expansions.log, base="e")),
    "log10": ("log", partial(partial, expansions.log, base="10")),
    "sin": ("sin", lambda flushes, fast: partial(expansions.periodic, instruction="sin", flushes=flushes)),
    "cos": ("cos", lambda flushes, fast: partial(expansions.periodic, instruction="cos", flushes=flushes)),
}
_PERIODIC = ("sin", "cos")
_SETTLED = ("exp2", "log2", *_PERIODIC)  # the others have sums and products that a backend may fuse or rearrange


def function(op: Op, build: Translator, name: str, value: Value) -> Value | None:
    """None if it is not known. A compiler folds a constant in a way of its own.

    MLIR's operations usually become the device library's functions, which are LLVM's but for the sine and cosine.
    """
    is_intrinsic = build.op.name.startswith("llvm.intr.")
    if name not in _FUNCTIONS or value.element not in (F16, F32) or value.literal:
        return None
    if name in _PERIODIC and (value.element == F16 or not is_intrinsic):
        return None
    (instruction, expansion), flushes = _FUNCTIONS[name], _flushes(build, value)
    if name == "exp2" and value.element == F32 and not flushes:
        note_fusions(build, value)  # into the sum that scales it
    # The backend takes it that nothing subnormal comes of a widened f16, and may leave out the scaling.
    is_doubtful = name == "exp2" and not flushes and is_widened_half(value)
    if not is_intrinsic or is_doubtful or fast_math(op, "afn", "reassoc"):
        build.inexact(Level.APPROXIMATE)
    elif name not in _SETTLED or not is_measured(build.target, instruction, str(value.element)):
        build.inexact(Level.ASSUMED)
    compute = expansion(flushes=flushes, fast=is_intrinsic and fast_math(op, "afn"))
    return float_step(op, build, Opcode.EXPANSION, value, immediate=compute)


def square_root(op: Op, build: Translator, value: Value) -> Value | None:
    """None if it is rounded correctly."""
    if value.element != F32 or value.literal:
        return None
    if fast_math(op, "afn") or (_flushes(build, value) and _allowed_ulps(op) >= 1):
        return float_step(op, build, Opcode.EXPANSION, value, immediate=partial(evaluate, "sqrt"))
    if _allowed_ulps(op) >= 2:
        return float_step(op, build, Opcode.EXPANSION, value, immediate=expansions.scaled_root)
    return None


def quotient(op: Op, build: Translator, n: Value, d: Value) -> Value | None:
    """None if it is rounded correctly."""
    flushes, ulps = _flushes(build, d), _allowed_ulps(op) if d.element == F32 else 0
    is_reciprocal = fast_math(op, "arcp") or (n.literal and n.constant is not None and (abs(n.constant) == 1).all())
    compute: Compute
    if d.element not in (F16, F32, F64) or (d.literal and n.literal):
        return None
    if d.literal:
        if not fast_math(op, "arcp", "afn"):
            return None
        return float_step(op, build, Opcode.FMUL, n, float_step(op, build, Opcode.FDIV, build.constant(1.0, d.type), d))
    if (
        fast_math(op, "afn")
        or (d.element == F16 and fast_math(op, "arcp"))
        or (ulps >= 1 and flushes and is_reciprocal)
    ):
        compute = partial(expansions.times_reciprocal, flushes=flushes)
    elif ulps < 1:
        return None
    elif is_reciprocal:
        compute = expansions.times_scaled_reciprocal
    else:
        compute = expansions.flushed_quotient if flushes and ulps >= 2.5 else expansions.quotient_of_significands
    return float_step(op, build, Opcode.EXPANSION, n, d, immediate=compute)


def _flushes(build: Translator, value: Value) -> bool:
    return flushing(build, value.element).operands


def _allowed_ulps(op: Op) -> float:
    """By LLVM's `!fpmath`."""
    return float(op.attributes.get("simgpu.fpmath", 0))
