"""expand-arith: writes out what LLVM lacks of `arith`, and all arithmetic on floats of a byte or less."""

from collections.abc import Callable

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder
from simgpu.lowering.formulas import Term, formula
from simgpu.lowering.intrinsics import narrow_floats
from simgpu.lowering.intrinsics.narrow_floats import is_narrow
from simgpu.lowering.rewriter import Pattern, Replacement, rewrite
from simgpu.machine.matrix import SCALE_TYPE
from simgpu.numerics.dtypes import FLOAT_DTYPES, finfo
from simgpu.program.types import F32, F64, FloatType, IntegerType, Type, element_of, with_element

_MOVES = ("arith.constant", "arith.bitcast", "arith.select")  # which are the same for any bits


def expand_arith(module: Op) -> None:
    names = {op.name for op in module.walk() if op.name.startswith(("arith.", "math.")) and op.name not in _MOVES}
    rewrite(module, dict.fromkeys(names, _in_f32) | PATTERNS)


def _convert(x: Term, element: Type, mode: int | None = None) -> Term:
    """From any float to any other."""
    x = narrow_floats.decode(x) if is_narrow(x.element) else x
    if is_narrow(element):
        return narrow_floats.encode(x.to(F64), element, mode or 0)
    return (narrow_floats.round_to(x.to(F64), element, mode) if mode else x).to(element)


def convert(op: Op, build: Builder) -> Value | None:
    x, element, mode = Term(build, op.operands[0]), element_of(op.result.type), op.attributes.get("roundingmode")
    is_native = op.name != "arith.convertf" and mode is None and not is_narrow(x.element) and not is_narrow(element)
    return None if is_native else _convert(x, element, mode).value


def _in_f32(op: Op, build: Builder) -> Replacement:
    """It holds their every value, and rounding twice changes no sum, product or quotient of them."""
    if op.attributes.get("roundingmode"):
        raise op.error("a rounding mode is compiled only on a conversion")
    if not any(is_narrow(value.type) for value in op.operands + op.results):
        return None
    operands = [_convert(Term(build, each), F32).value if is_narrow(each.type) else each for each in op.operands]
    types = [with_element(each.type, F32) if is_narrow(each.type) else each.type for each in op.results]
    wide = build.op(op.name, operands, types, **op.attributes).results
    return [
        _convert(Term(build, new), element_of(old.type)).value if is_narrow(old.type) else new
        for old, new in zip(op.results, wide)
    ]


def _scaling(apply: Callable[[Term, Term], Term]) -> Pattern:
    def pattern(op: Op, build: Builder) -> Value:
        x, scale = (Term(build, operand) for operand in op.operands)
        element = element_of(op.result.type)
        working = F64 if F64 in (x.element, element) else F32
        power = scale if str(scale.element) == SCALE_TYPE else _convert(scale, FloatType(SCALE_TYPE))
        scaled = apply(_convert(x, working), _convert(power, working))
        return _convert(scaled, element, op.attributes.get("roundingmode")).value

    return pattern


def _quotient(x: Term, y: Term, step: int) -> Term:
    """Rounded up for a step of 1, and down for -1."""
    quotient = x / y
    is_short = ~(quotient * y).equals(x) & ((x ^ y) > -1 if step > 0 else (x ^ y) < 0)
    return is_short.choose(quotient + step, quotient)


def _wide_product(extend: str) -> Pattern:
    def product(x: Term, y: Term) -> list[Term]:
        wide = x.cast(extend, IntegerType(2 * x.width)) * y.cast(extend, IntegerType(2 * x.width))
        return [wide.to(x.element), (wide >> x.width).to(x.element)]

    return formula(product)


def _flush(x: Term) -> Term:
    return (abs(x) < float(finfo(FLOAT_DTYPES[str(x.element)]).smallest_normal)).choose(x * 0, x)


PATTERNS: dict[str, Pattern] = {
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.convertf"), convert),
    "arith.scaling_extf": _scaling(Term.__mul__),
    "arith.scaling_truncf": _scaling(Term.__truediv__),
    "arith.ceildivsi": formula(lambda x, y: _quotient(x, y, 1)),
    "arith.floordivsi": formula(lambda x, y: _quotient(x, y, -1)),
    "arith.ceildivui": formula(lambda x, y: x.equals(0).choose(x, (x - 1).op("arith.divui", y) + 1)),
    "arith.addui_extended": formula(lambda x, y: [x + y, (x + y).compare("ult", x)]),
    "arith.subui_extended": formula(lambda x, y: [x - y, x.compare("ult", y)]),
    "arith.mulsi_extended": _wide_product("extsi"),
    "arith.mului_extended": _wide_product("extui"),
    "arith.flush_denormals": formula(_flush),
}
