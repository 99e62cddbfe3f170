"""vector."""

from __future__ import annotations

import math
from dataclasses import replace

from simgpu.ir.affine import AffineMap, Dim
from simgpu.ir.attributes import Attribute
from simgpu.ir.core import Op
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.arith import FAST
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.kinds import ANY, ARRAY64, BOOL, INT64, STRING, angled, keyword, list_of
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.types import TensorType
from simgpu.program.types import Shaped, Type, VectorType, element_of, shape_of

KIND = angled("vector.kind")
_ADD = KIND.defaults_to("add")


def _vector(type: Type) -> VectorType:
    if not isinstance(type, VectorType):
        raise ValueError(f"expected a vector, found {type}")
    return type


def _transfer_defaults(memory: Type, vector: Type) -> dict[str, Attribute]:
    """The vector lies along the last dimensions, and may go out of bounds."""
    if not isinstance(memory, Shaped):
        raise ValueError(f"expected a memref or a tensor, found {memory}")
    rank, vector_rank = len(memory.shape), len(_vector(vector).shape) - len(shape_of(memory.element))
    along = tuple(map(Dim, range(rank - vector_rank, rank))) if rank >= vector_rank else (0,) * vector_rank
    return {"permutation_map": AffineMap(rank, 0, along), "in_bounds": (False,) * vector_rank}


def _finish_transfer(draft: Draft) -> None:
    memory = draft.types["BASE"]
    draft.attributes = _transfer_defaults(memory, draft.types["V"]) | draft.attributes
    if isinstance(memory, TensorType):
        draft.types["R"] = memory


def _prepare_transfer(sheet: Sheet) -> None:
    for name, default in _transfer_defaults(sheet.types["BASE"], sheet.types["V"]).items():
        if sheet.attributes.get(name) == default:
            del sheet.attributes[name]


def _show_kind(sheet: Sheet) -> None:
    sheet.attributes.setdefault("kind", _ADD.default)


def _show_kind_if_accumulating(sheet: Sheet) -> None:
    if sheet.groups["acc"]:
        _show_kind(sheet)


def _finish_outer_product(draft: Draft) -> None:
    left = _vector(draft.types["A"])
    draft.types["R"] = replace(left, shape=left.shape + shape_of(draft.types["B"]))


def _finish_shuffle(draft: Draft) -> None:
    left = _vector(draft.types["A"])
    draft.types["R"] = replace(left, shape=(len(draft.attributes["mask"]), *left.shape[1:]))


def _finish_to_elements(draft: Draft) -> None:
    count = math.prod(_vector(draft.types["SRC"]).shape)
    if count > 100_000:
        raise ValueError("it has more than 100000 results")
    draft.types["R"] = [element_of(draft.types["SRC"])] * count


def _finish_extract(draft: Draft) -> None:
    source = _vector(draft.types["SRC"])
    shape = source.shape[len(draft.attributes["static_position"]) :]
    draft.types["R"] = replace(source, shape=shape) if shape else source.element


@directive
class Masked(Element):
    """`{ operation }`, whose results are yielded without saying so."""

    def read(self, reader: Reader, draft: Draft) -> None:
        region = reader.region(draft.name)
        ops = region.blocks[0].ops if region.blocks else []
        masked: list[Op] = ops[-1:]
        reader.terminate(region, "vector.yield")
        if masked and masked[0].name != "vector.yield":
            ops[-1].operands = list(masked[0].results)
        draft.regions.append(region)

    def write(self, sheet: Sheet) -> str:
        masked, terminator = sheet.op.body.ops
        if terminator.operands != masked.results:
            raise ValueError("it yields something else")
        text = sheet.printer.operation(masked, sheet.op.name)
        return f"{{ {text.partition(' = ')[2] if masked.results else text} }}"


_AT = "[@Mixed(static_position,at)]"
_ALIGNED = {"alignment": INT64}

# fmt: off
form("vector.broadcast shape_cast bitcast type_cast", "%src {} : SRC to R", "src -> R")
old_form("vector.splat", "%src {} : R", "src -> R")
form("vector.step", "{} : R", "-> R")
form("vector.vscale", "{}", "-> index")
form("vector.create_mask", "%sizes {} : R", "sizes*:index -> R")
form("vector.constant_mask", "$mask_dim_sizes {} : R", "-> R", mask_dim_sizes=ARRAY64)
form("vector.from_elements", "%values {} : R", "values* -> R")
form("vector.to_elements", "%src {} : SRC", "src -> R*", _finish_to_elements)
form("vector.extract", f"%src{_AT} {{}} : R from SRC", "src at*:index -> R", static_position=ARRAY64)
old_form("vector.extract", f"%src{_AT} {{}} : SRC", "", _finish_extract)
form("vector.insert", f"%value, %dst {_AT} {{}} : VALUE into DST", "value dst at*:index -> DST",
     static_position=ARRAY64)
old_form("vector.extractelement", "%src[`%at : AT`] {} : SRC", "src at? -> element(SRC)")
old_form("vector.insertelement", "%value, %dst[`%at : AT`] {} : DST", "value:element(DST) dst at? -> DST")
form("vector.extract_strided_slice", "%src offsets = $offsets, sizes = $sizes, strides = $strides {} : SRC to R",
     "src -> R", offsets=ANY, sizes=ANY, strides=ANY)
old_form("vector.extract_strided_slice", "%src {} : SRC to R")
form("vector.insert_strided_slice", "%value, %dst offsets = $offsets, strides = $strides {} : VALUE into DST",
     "value dst -> DST", offsets=ANY, strides=ANY)
old_form("vector.insert_strided_slice", "%value, %dst {} : VALUE into DST")
form("vector.scalable.extract", "%src[$pos] {} : R from SRC", "src -> R", pos=INT64)
form("vector.scalable.insert", "%value, %dst[$pos] {} : VALUE into DST", "value dst -> DST", pos=INT64)
form("vector.shuffle", "%a, %b $mask {} : A, B", "a b -> R", _finish_shuffle, mask=ARRAY64)
form("vector.interleave", "%a, %b {} : T -> R", "a:T b:T -> R")
form("vector.deinterleave", "%src {} : SRC -> R", "src -> R R")
form("vector.transpose", "%src, $permutation {} : SRC to R", "src -> R", permutation=ARRAY64)

form("vector.fma", "%a, %b, %c {} : T", "a:T b:T c:T -> T")
form("vector.reduction", "$kind, %src`, %acc` `fastmath$fastmath` {} : SRC into R", "src acc?:R -> R",
     kind=KIND, fastmath=FAST)
form("vector.multi_reduction", "$kind, %src, %acc `fastmath$fastmath` {} $reduction_dims : SRC to R", "src acc:R -> R",
     kind=KIND, fastmath=FAST, reduction_dims=ARRAY64)
form("vector.scan", "$kind, %src, %init reduction_dim = $reduction_dim, inclusive = $inclusive {} : SRC, INIT",
     "src init -> SRC INIT", kind=KIND, reduction_dim=INT64, inclusive=BOOL)
old_form("vector.scan", "$kind, %src, %init {=} : SRC, INIT")
form("vector.outerproduct", "%a, %b`, %acc` {} : A, B", "a b acc?:R -> R", _finish_outer_product,
     _show_kind_if_accumulating, kind=_ADD)
form("vector.contract", "@Traits %a, %b, %acc {} : A, B`, ACC` into R", "a b acc:R -> R", None, _show_kind,
     kind=_ADD, fastmath=FAST, iterator_types=list_of(keyword("vector.iterator_type")))

form("vector.load", "%base[%at] {=} : BASE, R", "base at*:index -> R", alignment=INT64, nontemporal=BOOL)
form("vector.store", "%value, %base[%at] {=} : BASE, VALUE", "value base at*:index", alignment=INT64, nontemporal=BOOL)
form("vector.maskedload expandload", "%base[%at], %mask, %else {=} : BASE, MASK, ELSE into R",
     "base at*:index mask else -> R", **_ALIGNED)
form("vector.maskedstore compressstore", "%base[%at], %mask, %value {=} : BASE, MASK, VALUE",
     "base at*:index mask value", **_ALIGNED)
form("vector.gather", "%base[%at] [%offsets], %mask, %else {=} : BASE, OFFSETS, MASK, ELSE into R",
     "base at*:index offsets mask else -> R", **_ALIGNED)
form("vector.scatter", "%base[%at] [%offsets], %mask, %value {=} : BASE, OFFSETS, MASK, VALUE `-> R`",
     "base at*:index offsets mask value -> R?", **_ALIGNED)
form("vector.transfer_read", "%base[%at], %padding`, %mask` {} : BASE, V",
     "base at*:index padding:element(BASE) mask? -> V", _finish_transfer, _prepare_transfer)
form("vector.transfer_write", "%value, %base[%at]`, %mask` {} : V, BASE",
     "value:V base at*:index mask? -> R?", _finish_transfer, _prepare_transfer)
form("vector.mask", "%mask`, %else` @Masked {} : MASK `-> @Results`", "mask else? -> R*")
form("vector.yield", *RETURN)
form("vector.print", "`%value : VALUE` `str $stringLiteral` `punctuation $punctuation` {}", "value?",
     stringLiteral=STRING, punctuation=angled("vector.punctuation").defaults_to("newline"))
