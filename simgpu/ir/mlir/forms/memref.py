"""memref, tensor and bufferization."""

from __future__ import annotations

from dataclasses import replace

from simgpu.ir.attributes import UNIT
from simgpu.ir.mlir import atomic_kinds
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import TYPE_FUNCTIONS, form, old_form
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.kinds import (
    ANY,
    ARRAY64,
    BOOL,
    INT32,
    INT64,
    NAME,
    PRESENT,
    STRING,
    SYMBOL,
    TYPE,
    Kind,
    flag,
    numbered,
)
from simgpu.ir.mlir.maps import map_text, read_map
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.spelling import attribute_text
from simgpu.ir.types import MemRefType, TensorType
from simgpu.program.types import Type

OFFSETS, SIZES, STRIDES = (f"[@Mixed(static_{group},{group})]" for group in ("offsets", "sizes", "strides"))
SLICE = f"{OFFSETS} {SIZES} {STRIDES}"
SLICED = "offsets*:index sizes*:index strides*:index"
STATIC = {"static_offsets": ARRAY64, "static_sizes": ARRAY64, "static_strides": ARRAY64}

PREFETCH = {
    "isWrite": replace(numbered("read write"), normal=BOOL.normal),
    "localityHint": INT32,
    "isDataCache": replace(numbered("instr data"), normal=BOOL.normal),
}


def _tensor_like(type: Type) -> Type:
    if not isinstance(type, MemRefType):
        raise ValueError(f"expected a memref, found {type}")
    return TensorType(type.shape, type.element)


TYPE_FUNCTIONS["tensor"] = _tensor_like


@directive
class InitialValue(Element):
    """`uninitialized`, or elements that leave out their type."""

    def read(self, reader: Reader, draft: Draft) -> None:
        if reader.accept_word("uninitialized"):
            draft.attributes["initial_value"] = UNIT
            return
        start = reader.position
        text = f"{reader.word()}<{reader.group('<')}>"

        def elements() -> object:
            parser = Parser(f"{text} : {_tensor_like(draft.attributes['type'])}")
            parser.resources = reader.resources
            return parser.attribute()

        draft.attributes["initial_value"] = reader.within(start, elements)

    def write(self, sheet: Sheet) -> str:
        value = sheet.attributes.pop("initial_value")
        return "uninitialized" if value == UNIT else attribute_text(value).rpartition(" : ")[0]

    def is_present(self, sheet: Sheet) -> bool:
        return "initial_value" in sheet.attributes


def _read_bare_map(parser: Parser) -> object:
    start = parser.position
    parser.group("(")
    parser.expect("->")
    parser.group("(")
    return parser.within(start, lambda: read_map(parser.text[start : parser.end]))


_EXPAND = "%src $reassociation output_shape [@Mixed(static_output_shape,sizes)] {} : SRC into R"

# fmt: off
form("memref.alloc alloca", "(%sizes)`[%symbols]` {=} : R", "sizes*:index symbols*:index -> R", alignment=INT64)
form("memref.realloc", "%src`(%size)` {=} : SRC to R", "src size?:index -> R", alignment=INT64)
form("memref.dealloc", "%src {} : SRC", "src")
form("memref.alloca_scope", "`-> @Results(always)` @Body(memref.alloca_scope.return) {}", "-> R*")
form("memref.alloca_scope.return", *RETURN)
form("memref.global", "`$sym_visibility` `$constant` $sym_name : $type `= @InitialValue` {=}",
     sym_visibility=STRING, constant=flag("constant"), sym_name=NAME, type=TYPE, alignment=INT64)
form("memref.get_global", "$name : R {}", "-> R", name=SYMBOL)
form("memref.load", "%src[%at] {()} : SRC", "src at*:index -> element(SRC)",
     alignment=INT64, nontemporal=BOOL, invariant=BOOL)
form("memref.store", "%value, %dst[%at] {()} : DST", "value:element(DST) dst at*:index", alignment=INT64,
     nontemporal=BOOL)
form("memref.atomic_rmw", "$kind %value, %dst[%at] {} : (VALUE, DST) -> R", "value dst at*:index -> R",
     kind=atomic_kinds.KIND)
form("memref.generic_atomic_rmw", "%dst[%at] : DST @Body {}", "dst at*:index -> element(DST)")
form("memref.atomic_yield tensor.yield", "%value {} : VALUE", "value")
form("memref.prefetch", "%src[%at], $isWrite, locality<$localityHint>, $isDataCache {} : SRC", "src at*:index",
     **PREFETCH)
form("memref.dma_wait", "%tag[%at], %count {} : TAG", "tag at*:index count:index")
form("memref.copy", "%src, %dst {} : SRC to DST", "src dst")
form("memref.assume_alignment", "%src, $alignment {} : SRC", "src -> SRC", alignment=INT32)
form("memref.distinct_objects", "%values {} : R*", "values*:R -> R*")
form("memref.cast memory_space_cast tensor.cast tensor.bitcast bufferization.clone", "%src {} : SRC to R", "src -> R")
form("memref.dim tensor.dim", "{} %src, %axis : SRC", "src axis:index -> index")
form("memref.rank tensor.rank", "%src {} : SRC", "src -> index")
form("memref.extract_aligned_pointer_as_index", "%src : SRC -> R {}", "src -> R")
form("memref.extract_strided_metadata", "%src : SRC -> R* {}", "src -> R*")
form("memref.collapse_shape tensor.collapse_shape", "%src $reassociation {} : SRC into R", "src -> R",
     reassociation=ANY)
form("memref.expand_shape tensor.expand_shape", _EXPAND, "src sizes*:index -> R",
     reassociation=ANY, static_output_shape=ARRAY64)
old_form("memref.expand_shape tensor.expand_shape", "%src $reassociation {} : SRC into R")
form("memref.reshape tensor.reshape", "%src(%shape) {} : (SRC, SHAPE) -> R", "src shape -> R")
form("memref.subview tensor.extract_slice", f"%src{SLICE} {{}} : SRC to R", f"src {SLICED} -> R", **STATIC)
form("memref.reinterpret_cast", f"%src to offset: {OFFSETS}, sizes: {SIZES}, strides: {STRIDES} {{}} : SRC to R",
     f"src {SLICED} -> R", **STATIC)
form("memref.transpose", "%src $permutation {} : SRC to R", "src -> R", permutation=Kind(_read_bare_map, map_text))
form("memref.view", "%src[%shift][%sizes] {} : SRC to R", "src shift:index sizes*:index -> R")

form("tensor.empty", "(%sizes) {} : R", "sizes*:index -> R")
form("tensor.extract", "%src[%at] {} : SRC", "src at*:index -> element(SRC)")
form("tensor.insert", "%value into %dst[%at] {} : DST", "value:element(DST) dst at*:index -> DST")
form("tensor.insert_slice", f"%src into %dst{SLICE} {{}} : SRC into DST", f"src dst {SLICED} -> DST", **STATIC)
form("tensor.parallel_insert_slice", f"%src into %dst{SLICE} {{}} : SRC into DST", f"src dst {SLICED}", **STATIC)
form("tensor.from_elements", "%values {} : R", "values*:element(R) -> R")
form("tensor.splat", "%value`[%sizes]` {} : R", "value:element(R) sizes*:index -> R")
form("tensor.generate", "%sizes @Body {} : R", "sizes*:index -> R")
form("tensor.concat", "dim($dim) %values {} : (VALUES*) -> R", "values* -> R", dim=INT64)
form("tensor.pad", "%src `$nofold` low[@Mixed(static_low,low)] high[@Mixed(static_high,high)] @Body {} : SRC to R",
     "src low*:index high*:index -> R", nofold=flag("nofold"), static_low=ARRAY64, static_high=ARRAY64)
form("tensor.gather", "%src[%at] gather_dims($gather_dims) {()} : (SRC, AT) -> R", "src at -> R",
     gather_dims=ARRAY64, unique=PRESENT)
form("tensor.scatter", "%src into %dst[%at] scatter_dims($scatter_dims) {()} : (SRC, DST, AT) -> R", "src dst at -> R",
     scatter_dims=ARRAY64, unique=PRESENT)

form("bufferization.alloc_tensor", "(%sizes) `copy(%copy)` `size_hint=%hint` {<{}>} : R",
     "sizes*:index copy?:R hint?:index -> R", memory_space=ANY)
form("bufferization.dealloc_tensor", "%src {} : SRC", "src")
form("bufferization.to_tensor", "%src {()} : SRC to R", "src -> R", restrict=PRESENT, writable=PRESENT)
old_form("bufferization.to_tensor", "%src {()} : SRC", "src -> tensor(SRC)")
form("bufferization.to_buffer to_memref", "%src {()} : SRC to R", "src -> R", read_only=PRESENT)
old_form("bufferization.to_memref", "%src {()} : R", "src:tensor(R) -> R")
form("bufferization.materialize_in_destination", "%src in `$restrict` `$writable` %dst {} : (SRC, DST) -> @Results",
     "src dst -> R*", restrict=flag("restrict"), writable=flag("writable"))
