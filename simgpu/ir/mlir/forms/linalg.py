"""linalg. A named operation gets the body and the maps that its generic form shows."""

from __future__ import annotations

from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Region
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.kinds import ANY, ARRAY64, INT64, angled, keyword, list_of
from simgpu.ir.mlir.maps import identity_map
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.spelling import entries_text
from simgpu.ir.mlir.structured import SUBSCRIPTS, BodyBuilder, named_body, named_maps
from simgpu.ir.types import TensorType
from simgpu.program.types import Type, element_of

IMPLIED_MAPS = "linalg.memoized_indexing_maps"
ITERATORS = list_of(keyword("linalg.iterator_type"))

_MATMULS = ("matmul", "batch_matmul", "batch_reduce_matmul", "contract")
_UNARY = "exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf"
_OLD_ELEMENTWISE = f"{_UNARY} add sub mul div div_unsigned max min powf select"


def _element_types(draft: Draft) -> list[Type]:
    return [element_of(type) for type in (*draft.types.get("INS", ()), *draft.types.get("OUTS", ()))]


def _rank(type: Type) -> int:
    return len(getattr(type, "shape", ()))


@directive
class NamedBody(Element):
    """Nothing is written for it."""

    def read(self, reader: Reader, draft: Draft) -> None:
        reader.within(reader.end, lambda: self._build(draft, reader.line_at(reader.end)))

    def _build(self, draft: Draft, line: int) -> None:
        name, types, attributes = draft.name.removeprefix("linalg."), _element_types(draft), draft.attributes
        if len(draft.types.get("OUTS", ())) != 1 or len(types) < 2:
            raise ValueError("it needs inputs, and one output")
        whole = identity_map(_rank(draft.types["OUTS"][0]))
        if name in _OLD_ELEMENTWISE.split() or name == "elementwise":
            kind = attributes.setdefault("kind", {"max": "max_signed", "min": "min_signed"}.get(name, name))
            draft.name, builder = "linalg.elementwise", BodyBuilder(types, line)
            block = builder.yielding(builder.apply(str(getattr(kind, "body", kind)), *builder.block.arguments[:-1]))
            attributes.setdefault("indexing_maps", (whole,) * len(types))
        elif name in ("transpose", "broadcast"):
            builder = BodyBuilder(types, line)
            block = builder.yielding(builder.block.arguments[0])
        else:
            if name in SUBSCRIPTS:
                maps = named_maps(name, attributes)
            else:
                maps = attributes.get("indexing_maps", ()) if name == "contract" else (whole, whole)
            if not isinstance(maps, tuple) or len(maps) != len(types):
                raise ValueError(f"it has {len(types)} operands, which is not one for each indexing map")
            if "_transpose_" in name:
                name = name.partition("_transpose_")[0]
                draft.name = f"linalg.{name}"
            if name in SUBSCRIPTS:
                attributes.setdefault("indexing_maps" if name in _MATMULS else IMPLIED_MAPS, maps)
            cast = attributes.get("cast")
            block = named_body(name, types, isinstance(cast, Opaque) and "cast_unsigned" in cast.words, line)
        draft.regions.append(Region([block]))

    def write(self, sheet: Sheet) -> str:
        return ""


@directive
class ShortBody(Element):
    """`{ arith.addf }`: the one operation of a map's or a reduction's body. It is read, but never written."""

    def read(self, reader: Reader, draft: Draft) -> None:
        reader.expect("{")
        draft.types["payload"] = (
            reader.word(),
            reader.dictionary() if reader.at("{") else {},
            reader.line_at(reader.end),
        )
        reader.expect("}")


def _finish_short_body(draft: Draft) -> None:
    name, attributes, line = draft.types["payload"]
    _tensor_results(draft)
    builder = BodyBuilder(_element_types(draft), line)
    if not builder.block.arguments:
        raise ValueError("it needs an output")
    *inputs, output = builder.block.arguments
    operands = inputs if draft.name == "linalg.map" else [output, *inputs]
    draft.regions.append(Region([builder.yielding(builder.op(name, operands, output.type, **attributes).result)]))


@directive
class MoreAttributes(Element):
    """The dictionary after `attrs =`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.attributes |= reader.dictionary()

    def write(self, sheet: Sheet) -> str:
        text = f" {{{entries_text(sheet.attributes)}}}"
        sheet.attributes.clear()
        return text

    def is_present(self, sheet: Sheet) -> bool:
        return bool(sheet.attributes)


def _tensor_results(draft: Draft) -> None:
    draft.types["R"] = [type for type in draft.types.get("OUTS", ()) if isinstance(type, TensorType)]


def _tensor_result(draft: Draft) -> None:
    if isinstance(draft.types["DST"], TensorType):
        draft.types["R"] = draft.types["DST"]


def _hide_implied_maps(sheet: Sheet) -> None:
    name, maps = sheet.op.name.removeprefix("linalg."), sheet.attributes.get("indexing_maps", ())
    sheet.attributes.pop(IMPLIED_MAPS, None)
    if name == "elementwise":
        implied = (identity_map(_rank(sheet.op.operands[-1].type)),) * len(sheet.op.operands)
    else:
        implied = named_maps(name, {}) if name in SUBSCRIPTS else ()
    if maps and tuple(maps) == implied:
        del sheet.attributes["indexing_maps"]


OPERANDS = "`ins(%ins : INS*)` `outs(%outs : OUTS*)`"
_NAMED = f"{{}} {OPERANDS} {{}}@NamedBody `-> @Results`"
_STRUCTURED, _EVEN, _ONE_OUTPUT = "ins* outs* -> R*", "ins* outs* -> R* EVEN", "ins* outs -> R*"
_OTHERS = " ".join(name for name in SUBSCRIPTS if name not in _MATMULS and "_transpose_" not in name)
_TILES = "`outer_dims_perm = $outer_dims_perm` inner_dims_pos = $inner_dims_pos "
_TILES += "inner_tiles = [@Mixed(static_inner_tiles,tiles)]"
_PACKING = dict.fromkeys(("outer_dims_perm", "inner_dims_pos", "static_inner_tiles"), ARRAY64)
_MAPS = "`indexing_maps = $indexing_maps`"
_KIND = angled("linalg.elementwise_kind")

# fmt: off
form("linalg.generic", f"@Traits {OPERANDS} `attrs = @MoreAttributes` @Body `-> @Results`", _STRUCTURED,
     iterator_types=ITERATORS)
form("linalg.yield", *RETURN)
form("linalg.index", "$dim {} : R", "-> R", dim=INT64)
form(f"linalg.fill copy {_OTHERS}", _NAMED, _STRUCTURED, None, _hide_implied_maps)
form(f"linalg.{' '.join(_MATMULS)}", f"{_MAPS} {_NAMED}", _STRUCTURED, None, _hide_implied_maps, indexing_maps=ANY)
old_form("linalg.matmul batch_matmul", f"{{}} {OPERANDS} `-> @Results` indexing_maps = $indexing_maps@NamedBody")
old_form("linalg.matmul_transpose_a matmul_transpose_b batch_matmul_transpose_a batch_matmul_transpose_b", _NAMED,
         _STRUCTURED)
form("linalg.elementwise", f"$kind {_MAPS} {_NAMED}", _STRUCTURED, None, _hide_implied_maps, kind=_KIND,
     indexing_maps=ANY)
old_form("linalg.elementwise", f"kind=$kind {_MAPS} {_NAMED}")
old_form(f"linalg.{_OLD_ELEMENTWISE}", _NAMED, _STRUCTURED, kind=_KIND)
form("linalg.transpose", f"{OPERANDS} permutation = $permutation {{}}@NamedBody", _EVEN, _tensor_results,
     permutation=ARRAY64)
form("linalg.broadcast", f"{OPERANDS} dimensions = $dimensions {{}}@NamedBody", _EVEN, _tensor_results,
     dimensions=ARRAY64)
old_form("linalg.reduce", f"@ShortBody {OPERANDS} dimensions = $dimensions {{}}", _EVEN, _finish_short_body,
         dimensions=ARRAY64)
form("linalg.reduce", f"{OPERANDS} dimensions = $dimensions {{}}@Newline@Arguments @Body", _EVEN, _tensor_results,
     dimensions=ARRAY64)
old_form("linalg.map", f"@ShortBody {OPERANDS} {{}}", _ONE_OUTPUT, _finish_short_body)
form("linalg.map", f"{OPERANDS} {{}}@Newline@Arguments @Body", _ONE_OUTPUT, _tensor_results)
form("linalg.softmax", "{} dimension($dimension) ins(%src : SRC) outs(%dst : DST) `-> R*`", "src dst -> R*",
     dimension=INT64)
form("linalg.pack tensor.pack", f"%src `padding_value(%padding : PADDING)` {_TILES} into %dst {{}} : SRC -> DST",
     "src dst padding? tiles*:index -> R?", _tensor_result, **_PACKING)
form("linalg.unpack tensor.unpack", f"%src {_TILES} into %dst {{}} : SRC -> DST", "src dst padding? tiles*:index -> R?",
     _tensor_result, **_PACKING)
_INTO = f"{_TILES} into %dst : (SRC DST) `-> R*`"
old_form("iree_linalg_ext.pack", f"{{}} %src `padding_value(%padding : PADDING)` {_INTO}",
         "src* dst* tiles*:index padding? -> R*", **_PACKING)
old_form("iree_linalg_ext.unpack", f"{{}} %src {_INTO}", "src* dst* tiles*:index -> R*", **_PACKING)
