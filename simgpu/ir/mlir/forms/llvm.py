"""llvm. Many intrinsics have no custom form, and are not listed."""

from __future__ import annotations

from dataclasses import replace

from simgpu.ir.attributes import DenseArray
from simgpu.ir.enumerations import EXCEPTION_BEHAVIORS, FLOAT_PREDICATES, INTEGER_PREDICATES, ROUNDING_MODES
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, generic_only, old_form
from simgpu.ir.mlir.forms.arith import CAST, ONE, TWO
from simgpu.ir.mlir.forms.func import BRANCH, CONDITIONAL, with_region
from simgpu.ir.mlir.kinds import (
    ANY,
    ARRAY32,
    ARRAY64,
    BOOL,
    INT32,
    INT64,
    NAME,
    PRESENT,
    STRING,
    SYMBOL,
    TYPE,
    ZERO32,
    Kind,
    angled,
    bits,
    flag,
    keyword,
    numbered,
    read_words,
    stripped,
)
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name
from simgpu.ir.mlir.spelling import quoted
from simgpu.ir.types import ArrayType, StructType
from simgpu.program.types import I1, I8, I32, Type, VectorType


def _listed(name: str, cases: str) -> Kind:
    """One of these words, and no other, held as `#name<word>`."""
    words = numbered(cases)
    return replace(keyword(name), read=lambda parser: cases.split()[words.read(parser)])


_FAST = angled("llvm.fastmath").defaults_to("none")
_OVERFLOW = bits(
    {"none": 0, "nsw": 1, "nuw": 2}, lambda words: f"<{', '.join(words)}>", lambda parser: parser.group("<")
).defaults_to(0)
_NO_WRAP = bits({"none": 0, "inbounds": 3, "nusw": 2, "nuw": 4}, "|".join, read_words).defaults_to(0)
_ORDERING = numbered("not_atomic unordered monotonic _ acquire release acq_rel seq_cst")
_RMW = numbered(
    "xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin uinc_wrap udec_wrap usub_cond usub_sat "
    "fmaximum fminimum fmaximumnum fminimumnum"
)
_LINKAGE = _listed(
    "llvm.linkage",
    "external available_externally linkonce linkonce_odr weak weak_odr appending internal private extern_weak common",
).defaults_to("external")
_CONVENTION = _listed("llvm.cconv", "ccc fastcc coldcc amdgpu_kernelcc amdgpu_gfxcc spir_funccc spir_kernelcc")
_TAIL = _listed("llvm.tailcallkind", "none tail musttail notail").defaults_to("none")
_SYMBOL = {
    "linkage": _LINKAGE,
    "visibility_": numbered("_ hidden protected").defaults_to(0),
    "unnamed_addr": numbered("_ local_unnamed_addr unnamed_addr").defaults_to(0),
    "sym_name": NAME,
    "comdat": SYMBOL,
}
_ALIASING = dict.fromkeys(("access_groups", "alias_scopes", "noalias_scopes", "tbaa"), ANY)
_ACCESS = {"volatile_": flag("volatile"), "syncscope": STRING, "alignment": INT64}
_RANGE = stripped("llvm.constant_range")
_LLVM_TYPE = replace(TYPE, read=Parser.llvm_type)


@directive
class Bundles(Element):
    """`["align"(%pointer, %bytes : !llvm.ptr, i64)]`."""

    places = ("op_bundle_sizes", "op_bundle_tags")

    def read(self, reader: Reader, draft: Draft) -> None:
        def bundle() -> tuple[str, list[Name], list[Type]]:
            tag = reader.string()
            reader.expect("(")
            names, types = reader.typed_uses()
            reader.expect(")")
            return tag, names, types

        bundles = reader.enclosed("[", bundle) if reader.at("[") else []
        draft.groups["bundled"] = [name for _, names, _ in bundles for name in names]
        draft.types["BUNDLED"] = [type for _, _, types in bundles for type in types]
        draft.attributes["op_bundle_sizes"] = DenseArray([len(names) for _, names, _ in bundles], I32)
        if bundles:
            draft.attributes["op_bundle_tags"] = tuple(tag for tag, _, _ in bundles)

    def write(self, sheet: Sheet) -> str:
        operands, bundles = sheet.groups["bundled"], []
        for tag, size in zip(sheet.attributes.pop("op_bundle_tags", ()), sheet.attributes.pop("op_bundle_sizes", ())):
            bundles.append(f"{quoted(tag)}({sheet.printer.typed(operands[:size])})")
            operands = operands[size:]
        return f"[{', '.join(bundles)}]" if bundles else ""


@directive
class Callee(Element):
    """The pointer that an indirect call goes through."""

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.groups["callee"] = [reader.use()]


def _finish_member(draft: Draft) -> None:
    type = draft.types["WHOLE"]
    for index in draft.attributes["position"]:
        if isinstance(type, ArrayType) and 0 <= index < type.count:
            type = type.element
        elif isinstance(type, StructType) and 0 <= index < len(type.fields):
            type = type.fields[index]
        else:
            raise ValueError(f"{type} has no member {index}")
    draft.types["PART"] = type


def _finish_shuffle(draft: Draft) -> None:
    if not isinstance(draft.types["T"], VectorType):
        raise ValueError(f"expected a vector, found {draft.types['T']}")
    draft.types["R"] = replace(draft.types["T"], shape=(len(draft.attributes["mask"]),))


def _finish_exchange(draft: Draft) -> None:
    draft.types["R"] = StructType((draft.types["T"], I1))


def _finish_global(draft: Draft) -> None:
    if "global_type" not in draft.attributes:
        if not isinstance(text := draft.attributes.get("value"), str):
            raise ValueError("its type is missing")
        draft.attributes["global_type"] = ArrayType(len(text.encode(errors="surrogateescape")), I8)
    with_region(draft)


def _prepare_global(sheet: Sheet) -> None:
    sheet.attributes.setdefault("addr_space", ZERO32.default)
    if isinstance(sheet.attributes.get("value"), str):
        del sheet.attributes["global_type"]


def _finish_indirect_call(draft: Draft) -> None:
    draft.groups["args"] = draft.groups["callee"] + draft.groups["args"]
    draft.types["ARGS"] = [draft.types["PTR"], *draft.types["ARGS"]]


_FLAGS = "`fastmath$fastmathFlags` {}"
_WRAP = "`overflow$overflowFlags` {}"
_INTRINSIC = "(ARGS*) -> R"
_SCOPE = "`syncscope($syncscope)`"
_ATOMIC = "`atomic syncscope($syncscope) $ordering` `atomic $ordering`"
_PLAIN = {
    **_ACCESS,
    "ordering": _ORDERING.defaults_to(0),
    "invariantGroup": flag("invariant_group"),
    "nontemporal": PRESENT,
}
_CALL = {
    "CConv": _CONVENTION.defaults_to("ccc"),
    "TailCallKind": _TAIL,
    "fastmathFlags": _FAST,
    "var_callee_type": TYPE,
}

# fmt: off
form("llvm.add sub mul shl", f"%a, %b {_WRAP} : T", TWO, overflowFlags=_OVERFLOW)
form("llvm.udiv sdiv lshr ashr", "`$isExact` %a, %b {} : T", TWO, isExact=flag("exact"))
form("llvm.urem srem and xor", "%a, %b {} : T", TWO)
form("llvm.or", "`$isDisjoint` %a, %b {} : T", TWO, isDisjoint=flag("disjoint"))
form("llvm.fadd fsub fmul fdiv frem", f"%a, %b {_FLAGS} : T", TWO, fastmathFlags=_FAST)
form("llvm.fneg", f"%a {_FLAGS} : T", ONE, fastmathFlags=_FAST)
form("llvm.icmp", "$predicate %a, %b {} : T", "a:T b:T -> bool(T)",
     predicate=numbered(" ".join(INTEGER_PREDICATES), quotes=True))
form("llvm.fcmp", f"$predicate %a, %b {_FLAGS} : T", "a:T b:T -> bool(T)",
     predicate=numbered(" ".join(("_false", *FLOAT_PREDICATES[1:-1], "_true")), quotes=True), fastmathFlags=_FAST)
form("llvm.select", f"%c, %a, %b {_FLAGS} : C, T", "c a:T b:T -> T", fastmathFlags=_FAST)
form("llvm.freeze", "%a {} : T", ONE)
form("llvm.addrspacecast bitcast fptosi fptoui ptrtoaddr ptrtoint sext sitofp", "%a {} : A to R", CAST)
form("llvm.inttoptr", "%a `dereferenceable$dereferenceable` {} : A to R", CAST,
     dereferenceable=stripped("llvm.dereferenceable"))
form("llvm.trunc", f"%a {_WRAP} : A to R", CAST, overflowFlags=_OVERFLOW)
form("llvm.zext uitofp", "`$nonNeg` %a {} : A to R", CAST, nonNeg=flag("nneg"))
form("llvm.fpext fptrunc", f"%a {_FLAGS} : A to R", CAST, fastmathFlags=_FAST)

form("llvm.mlir.constant", "($value) {} : R", "-> R", value=ANY)
form("llvm.mlir.poison mlir.undef mlir.zero mlir.none intr.stepvector intr.stacksave", "{} : R", "-> R")
form("llvm.mlir.addressof", "$global_name {} : R", "-> R", global_name=SYMBOL)
form("llvm.extractelement", "%src[%at : AT] {} : SRC", "src at -> element(SRC)")
form("llvm.insertelement", "%value, %dst[%at : AT] {} : DST", "dst value:element(DST) at -> DST")
form("llvm.shufflevector", "%a, %b $mask {} : T", "a:T b:T -> R", _finish_shuffle, mask=ARRAY32)
form("llvm.extractvalue", "%whole$position {} : WHOLE", "whole -> PART", _finish_member, position=ARRAY64)
form("llvm.insertvalue", "%part, %whole$position {} : WHOLE", "whole part -> WHOLE", _finish_member, position=ARRAY64)

form("llvm.getelementptr",
     "`$noWrapFlags` `inrange $inrange` %base[@Mixed(rawConstantIndices,at,-2147483648)] {} : (BASE`, AT*`) -> R, "
     "$elem_type", "base at* -> R", noWrapFlags=_NO_WRAP, inrange=_RANGE, rawConstantIndices=ARRAY32,
     elem_type=_LLVM_TYPE)
form("llvm.alloca", "`$inalloca` %count x $elem_type {} : (COUNT) -> R", "count -> R",
     inalloca=flag("inalloca"), elem_type=_LLVM_TYPE, alignment=INT64)
form("llvm.load", f"`$volatile_` %src {_ATOMIC} `$invariant` `$invariantGroup` `dereferenceable$dereferenceable` "
     "`$noundef` `range$range` {<>} : SRC -> R", "src -> R", **_PLAIN, **_ALIASING, invariant=flag("invariant"),
     noundef=flag("noundef"), range=_RANGE, dereferenceable=stripped("llvm.dereferenceable"))
form("llvm.store", f"`$volatile_` %value, %dst {_ATOMIC} `$invariantGroup` {{<>}} : VALUE, DST", "value dst",
     **_PLAIN, **_ALIASING)
form("llvm.atomicrmw", f"`$volatile_` $bin_op %dst, %value {_SCOPE} $ordering {{<>}} : DST, VALUE",
     "dst value -> VALUE", **_ACCESS, **_ALIASING, bin_op=_RMW, ignore_denormal_mode=PRESENT, ordering=_ORDERING)
form("llvm.cmpxchg",
     f"`$weak` `$volatile_` %dst, %old, %new {_SCOPE} $success_ordering $failure_ordering {{<>}} : DST, T",
     "dst old:T new:T -> R", _finish_exchange, **_ACCESS, **_ALIASING, weak=flag("weak"), success_ordering=_ORDERING,
     failure_ordering=_ORDERING)
form("llvm.fence", f"{_SCOPE} $ordering {{}}", syncscope=STRING, ordering=_ORDERING)

form("llvm.func",
     "`$linkage` `$visibility_` `$unnamed_addr` `$CConv` $sym_name@Signature `comdat($comdat)` {attributes} "
     "`@Body`", "", with_region, **_SYMBOL, CConv=_CONVENTION.defaults_to("ccc"))
form("llvm.mlir.global", "$linkage `$visibility_` `$thread_local_` `$unnamed_addr` `$constant` $sym_name(`$value`) "
     "`comdat($comdat)` {} `: $global_type` `@Body`", "", _finish_global, _prepare_global, **_SYMBOL,
     thread_local_=flag("thread_local"), tls_mode=INT64.defaults_to(0), constant=flag("constant"), value=ANY,
     global_type=TYPE, addr_space=ZERO32, alignment=INT64)
old_form("llvm.mlir.global",
         "`$visibility_` `$unnamed_addr` `$constant` $sym_name(`$value`) {} `: $global_type` `@Body`")
form("llvm.return", "{} `%value : VALUE`", "value?")
form("llvm.unreachable intr.trap intr.debugtrap", "{}")
form("llvm.br", *BRANCH, loop_annotation=ANY)
form("llvm.cond_br", *CONDITIONAL, branch_weights=ARRAY32, loop_annotation=ANY)
form("llvm.switch", "%flag : FLAG, @Successor(default) [@Cases] {}", "flag default* cases*")
form("llvm.call", "`$CConv` `$TailCallKind` $callee(%args) `vararg($var_callee_type)` @Bundles {} : @Signature(call)",
     "args* bundled* -> R*", callee=SYMBOL, **_CALL)
old_form("llvm.call",
         "`$CConv` `$TailCallKind` @Callee(%args) `vararg($var_callee_type)` @Bundles {} : PTR, @Signature(call)", "",
         _finish_indirect_call)
form("llvm.call_intrinsic", "$intrin(%args) @Bundles {<>} : @Signature(call)", "args* bundled* -> R*",
     intrin=STRING, fastmathFlags=_FAST)
form("llvm.inline_asm", "`$has_side_effects` `$is_align_stack` `tail_call_kind = $tail_call_kind` `$convergent` "
     "`asm_dialect = $asm_dialect` `operand_attrs = $operand_attrs` {} $asm_string, $constraints %args : "
     "(ARGS*) -> @Results", "args* -> R*",
     **{name: flag(name) for name in ("has_side_effects", "is_align_stack", "convergent")},
     tail_call_kind=angled("llvm.tailcallkind").defaults_to("none"), asm_dialect=numbered("att intel"),
     operand_attrs=ANY, asm_string=STRING, constraints=STRING)

form("llvm.intr.acos intr.asin intr.atan intr.atan2 intr.ceil intr.copysign intr.cos intr.cosh intr.exp intr.exp10 "
     "intr.exp2 intr.fabs intr.floor intr.fma intr.fmuladd intr.frexp intr.ldexp intr.log intr.log10 intr.log2 "
     "intr.maximum intr.maximumnum intr.maxnum intr.minimum intr.minimumnum intr.minnum intr.modf intr.nearbyint "
     "intr.pow intr.powi intr.rint intr.round intr.roundeven intr.sin intr.sincos intr.sinh intr.sqrt intr.tan "
     "intr.tanh "
     "intr.trunc intr.vector.reduce.fadd intr.vector.reduce.fmul intr.vector.reduce.fmax intr.vector.reduce.fmin "
     "intr.vector.reduce.fmaximum intr.vector.reduce.fminimum intr.vector.reduce.fmaximumnum "
     "intr.vector.reduce.fminimumnum", f"(%args) {_FLAGS} : {_INTRINSIC}", "args* -> R", fastmathFlags=_FAST)
form("llvm.intr.bitreverse intr.bswap intr.ctpop intr.smax intr.smin intr.umax intr.umin intr.sadd.sat intr.ssub.sat "
     "intr.uadd.sat intr.usub.sat intr.sshl.sat intr.ushl.sat intr.scmp intr.ucmp intr.fshl intr.fshr intr.lrint "
     "intr.llrint intr.lround intr.llround intr.clmul intr.pdep intr.pext intr.smulh intr.umulh "
     "intr.arithmetic.fence intr.vector.repeat",
     f"(%args) {{}} : {_INTRINSIC}", "args* -> R")
_CONSTRAINTS = {"roundingmode": numbered(" ".join(ROUNDING_MODES)),
                "fpExceptionBehavior": numbered(" ".join(EXCEPTION_BEHAVIORS))}
form("llvm.intr.experimental.constrained.fadd intr.experimental.constrained.fsub intr.experimental.constrained.fmul",
     "%a, %b $roundingmode $fpExceptionBehavior {} : T", TWO, **_CONSTRAINTS)
form("llvm.intr.experimental.constrained.fma", "%a, %b, %c $roundingmode $fpExceptionBehavior {} : T",
     "a:T b:T c:T -> T", **_CONSTRAINTS)
form("llvm.intr.assume", "%if @Bundles {} : IF", "if bundled*")
form("llvm.intr.expect", "%a, %b {} : T", TWO)
form("llvm.intr.ptrmask", "%a, %b {} : (A, B) -> R", "a b -> R")
form("llvm.intr.lifetime.start intr.lifetime.end intr.stackrestore intr.vastart intr.vaend resume",
     "%pointer {} : POINTER", "pointer")
form("llvm.intr.launder.invariant.group intr.strip.invariant.group intr.ssa.copy", "%a {} : T", ONE)
form("llvm.intr.invariant.start", "$size, %pointer {} : POINTER", "pointer -> !llvm.ptr", size=INT64)
form("llvm.intr.invariant.end", "%start, $size, %pointer {} : POINTER", "start:!llvm.ptr pointer", size=INT64)
form("llvm.intr.fake.use", "%args {} : ARGS*", "args*")
form("llvm.intr.vacopy", "%src to %dst {} : SRC, DST", "dst src")
form("llvm.va_arg intr.eh.typeid.for", "%a {} : (A) -> R", CAST)
form("llvm.intr.expect.with.probability", "%a, %b, $prob {} : T", TWO, prob=ANY)
form("llvm.intr.dbg.value intr.dbg.declare", "$varInfo `$locationExpr` = %value {} : VALUE", "value",
     varInfo=ANY, locationExpr=ANY)
form("llvm.intr.dbg.label", "$label {}", label=ANY)
old_form("llvm.intr.lifetime.start intr.lifetime.end", "$size, %pointer {} : POINTER", size=INT64)
form("llvm.intr.experimental.noalias.scope.decl", "$scope {}", scope=stripped("llvm.alias_scope"))
form("llvm.intr.get.active.lane.mask", "%a, %b {} : A, B to R", "a b -> R")
form("llvm.intr.vector.extract", "%src[$pos] {} : R from SRC", "src -> R", pos=INT64)
form("llvm.intr.vector.insert", "%value, %dst[$pos] {} : VALUE into DST", "dst value -> DST", pos=INT64)
form("llvm.intr.masked.load intr.masked.gather", f"(%args), alignment($alignment) {{<>}} : {_INTRINSIC}", "args* -> R",
     alignment=INT64, nontemporal=PRESENT, **_ALIASING)
old_form("llvm.intr.masked.load intr.masked.gather", f"%args {{}} : {_INTRINSIC}")
form("llvm.intr.masked.store intr.masked.scatter",
     "(%value, %dst, %mask), alignment($alignment) {<>} : VALUE, MASK into DST", "value dst mask", alignment=INT64,
     nontemporal=PRESENT, **_ALIASING)
old_form("llvm.intr.masked.store intr.masked.scatter", "%value, %dst, %mask {} : VALUE, MASK into DST")
generic_only("llvm.intr.abs", is_int_min_poison=BOOL)
generic_only("llvm.intr.ctlz intr.cttz", is_zero_poison=BOOL)
generic_only("llvm.intr.is.fpclass", bit=INT32)
generic_only("llvm.intr.memcpy intr.memcpy.inline intr.memmove intr.memset intr.memset.inline", isVolatile=BOOL)
