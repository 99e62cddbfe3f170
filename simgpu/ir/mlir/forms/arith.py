"""arith, math, index, complex and ub."""

from simgpu.ir.attributes import Opaque
from simgpu.ir.enumerations import FLOAT_PREDICATES, INTEGER_PREDICATES
from simgpu.ir.mlir.elements import Draft
from simgpu.ir.mlir.form import TYPE_FUNCTIONS, form
from simgpu.ir.mlir.kinds import ANY, BOOL, SIZE, angled, flag, keyword, numbered, stripped
from simgpu.ir.mlir.parser import Parser
from simgpu.program.types import I1, I32, I64, Type

FAST = angled("arith.fastmath", ",").defaults_to("none")
OVERFLOW = angled("arith.overflow").defaults_to("none")
ROUNDING = numbered("to_nearest_even downward upward toward_zero to_nearest_away", I32)

ONE, TWO, THREE, CAST = "a:T -> T", "a:T b:T -> T", "a:T b:T c:T -> T", "a -> R"
_FLAGS = "`fastmath$fastmath` {}"
_CAST_FAST = angled("arith.fastmath", ",")


def type_of_value(draft: Draft) -> None:
    value = draft.attributes["value"]
    implied = I1 if isinstance(value, bool) else I64 if isinstance(value, int) else None
    draft.types.setdefault("R", getattr(value, "type", implied))


def _complex_part(type: Type) -> Type:
    if not str(type).startswith("complex<"):
        raise ValueError(f"expected a complex type, found {type}")
    return Parser(str(type).removeprefix("complex<")).type()


TYPE_FUNCTIONS["part"] = _complex_part

# fmt: off
form("arith.constant", "{} $value", "-> R", type_of_value, value=ANY)
form("arith.addi subi muli shli", "%a, %b `overflow$overflowFlags` {} : T", TWO, overflowFlags=OVERFLOW)
form("arith.divsi divui shrsi shrui", "%a, %b `$isExact` {} : T", TWO, isExact=flag("exact"))
form("arith.andi ori xori ceildivsi ceildivui floordivsi remsi remui maxsi maxui minsi minui", "%a, %b {} : T", TWO)
form("arith.addui_extended subui_extended", "%a, %b {} : T, C", "a:T b:T -> T C")
form("arith.mulsi_extended mului_extended", "%a, %b {} : T", "a:T b:T -> T T")
form("arith.addf subf mulf divf", f"%a, %b `$roundingmode` {_FLAGS} : T", TWO, roundingmode=ROUNDING, fastmath=FAST)
form("arith.remf maximumf minimumf maxnumf minnumf maximumnumf minimumnumf", f"%a, %b {_FLAGS} : T", TWO, fastmath=FAST)
form("arith.negf flush_denormals", f"%a {_FLAGS} : T", ONE, fastmath=FAST)
form("arith.cmpi", "$predicate, %a, %b {} : T", "a:T b:T -> bool(T)", predicate=numbered(" ".join(INTEGER_PREDICATES)))
form("arith.cmpf", f"$predicate, %a, %b {_FLAGS} : T", "a:T b:T -> bool(T)",
     predicate=numbered(" ".join(FLOAT_PREDICATES)), fastmath=FAST)
form("arith.select", "%c, %a, %b {} : T", "c:i1 a:T b:T -> T")
form("arith.select", "%c, %a, %b {} : C, T", "c a:T b:T -> T")
form("arith.bitcast extsi fptosi fptoui index_cast sitofp", "%a {} : A to R", CAST)
form("arith.extui index_castui uitofp", "%a `$nonNeg` {} : A to R", CAST, nonNeg=flag("nneg"))
form("arith.trunci", "%a `overflow$overflowFlags` {} : A to R", CAST, overflowFlags=OVERFLOW)
form("arith.extf", f"%a {_FLAGS} : A to R", CAST, fastmath=_CAST_FAST)
form("arith.truncf convertf", f"%a `$roundingmode` {_FLAGS} : A to R", CAST, roundingmode=ROUNDING, fastmath=_CAST_FAST)
form("arith.scaling_extf", f"%a, %b {_FLAGS} : A, B to R", "a b -> R", fastmath=_CAST_FAST)
form("arith.scaling_truncf", f"%a, %b `$roundingmode` {_FLAGS} : A, B to R", "a b -> R",
     roundingmode=ROUNDING, fastmath=_CAST_FAST)

form("math.absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2 "
     "round roundeven rsqrt sin sinh sqrt tan tanh trunc", f"%a {_FLAGS} : T", ONE, fastmath=FAST)
form("math.isfinite isinf isnan isnormal", f"%a {_FLAGS} : T", "a:T -> bool(T)", fastmath=FAST)
form("math.sincos", f"%a {_FLAGS} : T", "a:T -> T T", fastmath=FAST)
form("math.absi ctlz cttz ctpop", "%a {} : T", ONE)
form("math.atan2 copysign powf", f"%a, %b {_FLAGS} : T", TWO, fastmath=FAST)
form("math.fpowi", f"%a, %b {_FLAGS} : A, B", "a b -> A", fastmath=FAST)
form("math.ipowi", "%a, %b {} : T", TWO)
form("math.clampf", f"%a to [%b, %c] {_FLAGS} : T", THREE, fastmath=FAST)
form("math.fma", f"%a, %b, %c `$roundingmode` {_FLAGS} : T", THREE, roundingmode=ROUNDING, fastmath=FAST)

form("index.add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu shl shrs shru and or xor",
     "%a, %b {}", "a:index b:index -> index")
form("index.casts castu", "%a {} : A to R", CAST)
form("index.cmp", "$pred(%a, %b) {}", "a:index b:index -> i1", pred=keyword("index.cmp_predicate"))
form("index.constant", "{} $value", "-> index", value=SIZE)
form("index.bool.constant", "{} $value", "-> i1", value=BOOL)
form("index.sizeof", "{}", "-> index")

form("complex.add sub mul div pow atan2", f"%a, %b {_FLAGS} : T", TWO, fastmath=FAST)
form("complex.conj cos exp expm1 log log1p neg rsqrt sign sin sqrt tan tanh", f"%a {_FLAGS} : T", ONE, fastmath=FAST)
form("complex.abs angle im re", f"%a {_FLAGS} : T", "a:T -> part(T)", fastmath=FAST)
form("complex.eq neq", "%a, %b {} : T", "a:T b:T -> i1")
form("complex.create", "%a, %b {} : R", "a:part(R) b:part(R) -> R")
form("complex.powi", f"%a, %b {_FLAGS} : A, B", "a b -> A", fastmath=_CAST_FAST)
form("complex.bitcast", "%a {} : A to R", CAST)
form("complex.constant", "$value {} : R", "-> R", value=ANY)

form("ub.poison", "{} `$value` : R", "-> R", value=stripped("ub.poison").defaults_to(Opaque("ub.poison")))
form("ub.unreachable", "{}")
