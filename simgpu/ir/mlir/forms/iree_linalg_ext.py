"""iree_linalg_ext."""

from __future__ import annotations

from simgpu.ir.attributes import DenseArray
from simgpu.ir.mlir.elements import Draft, Element, Mixed, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.kinds import ANY, ARRAY64, BOOL, FALSE, INT64, flag
from simgpu.ir.mlir.reader import Reader


@directive
class OutputSizes(Element):
    """`[[2], [%m, 32]]`: lists of sizes, some of them operands."""

    places = ("static_output_sizes",)

    def read(self, reader: Reader, draft: Draft) -> None:
        def row() -> DenseArray:
            part = Draft(draft.name)
            reader.expect("[")
            Mixed("row", "row").read(reader, part)
            reader.expect("]")
            draft.groups["sizes"] += part.groups["row"]
            return DenseArray(part.attributes["row"])

        draft.groups["sizes"] = []
        draft.attributes["static_output_sizes"] = tuple(reader.enclosed("[", row))

    def write(self, sheet: Sheet) -> str:
        if sheet.groups["sizes"]:
            raise ValueError("only the generic form is written with dynamic sizes")
        return ANY.write([list(row) for row in sheet.attributes.pop("static_output_sizes")])


def _list(name: str) -> str:
    return f"{name} = [@Mixed(static_{name},{name})]"


_IN_OUT = "ins(%ins : INS*) outs(%outs : OUTS*)"
_ANY_IN_OUT = "`ins(%ins : INS*)` `outs(%outs : OUTS*)`"
_RESULTS = "`-> R*`"
_LAST_OUT = "ins* outs -> R*"  # no segments: the number of outputs is fixed
_OPTIONAL_IN = "ins(%src`, %index` : SRC`, INDEX`)"
_PADS = [f"{operand}_pad_{side}" for operand in ("input", "output") for side in ("low", "high")]
_POSITIONS = (
    "batch_pos = $batch_pos m_pos = $m_pos k_pos = $k_pos `input_k_perm = $input_k_perm` `output_perm = $output_perm`"
)
_IM2COL = dict.fromkeys(
    ("strides", "dilations", "static_kernel_size", "static_offsets", "batch_pos", "m_pos", "k_pos", "input_k_perm",
     "output_perm"),
    ARRAY64,
)  # fmt: skip
_ATTENTION = {"indexing_maps": ANY, "decomposition_config": ANY}

# fmt: off
form("iree_linalg_ext.yield", *RETURN)
form("iree_linalg_ext.index", "$dim {} : R", "-> R", dim=INT64)
form("iree_linalg_ext.attention", f"{{<>}} {_IN_OUT} @Body {_RESULTS}", _LAST_OUT, **_ATTENTION)
form("iree_linalg_ext.online_attention",
     f"{{<>}} ins(%ins : INS*) outs(%out, %max, %sum : OUT, MAX, SUM) @Body {_RESULTS}", "ins* out max sum -> R*",
     **_ATTENTION)
form("iree_linalg_ext.scatter", f"{{}} dimension_map = $dimension_map unique_indices($unique_indices) {_IN_OUT} @Body "
     f"{_RESULTS}", _LAST_OUT, dimension_map=ARRAY64, unique_indices=BOOL.defaults_to(True))
form("iree_linalg_ext.gather", f"{{}} dimension_map = $dimension_map {_IN_OUT} {_RESULTS}", _LAST_OUT,
     dimension_map=ARRAY64)
form("iree_linalg_ext.map_load map_store map_gather map_scatter",
     f"{{}} %src into %dst @Body : SRC into DST {_RESULTS}", "src dst -> R*")
form("iree_linalg_ext.sort", f"{{}} dimension($dimension) {{()}} {_ANY_IN_OUT} @Body {_RESULTS}", "ins* outs* -> R*",
     dimension=INT64, is_stable=FALSE)
form("iree_linalg_ext.fft", "{} ins(%stage`, %real, %imaginary` : STAGE`, REAL, IMAGINARY`) outs(%a, %b : A, B) `: R*`",
     "stage real? imaginary? a b -> R*")
form("iree_linalg_ext.scan",
     f"{{}} dimension($dimension) inclusive($inclusive) ins(%src : SRC) outs(%outs : OUTS*) @Body "
     f"{_RESULTS}", "src outs* -> R*", dimension=INT64, inclusive=BOOL)
form("iree_linalg_ext.topk",
     f"{{}} dimension($dimension) ins(%ins : INS*) outs(%best, %at : BEST, AT) @Body {_RESULTS}", "ins* best at -> R*",
     dimension=INT64)
form("iree_linalg_ext.topk_v2",
     f"{{}} dimension($dimension) `$is_sorted` {_OPTIONAL_IN} outs(%best`, %at` : BEST`, AT`) "
     f"@Body {_RESULTS}", "src index? best at? -> R*", dimension=INT64, is_sorted=flag("is_sorted"))
form("iree_linalg_ext.arg_compare", f"{{}} dimension($dimension) {_OPTIONAL_IN} outs(%best, %at : BEST, AT) "
     f"`index_base(%base : BASE)` @Body {_RESULTS}", "src index? best at base? -> R*", dimension=INT64)
old_form("iree_linalg_ext.custom_op exp_reduction", f"{{}} {{attributes}} {_ANY_IN_OUT} @Body {_RESULTS}",
         "ins* outs* -> R*", exp_reduced_operands=ARRAY64, indexing_maps=ANY, iterator_types=ANY)
form("iree_linalg_ext.im2col",
     f"{{}} strides = $strides dilations = $dilations {_list('kernel_size')} {_list('offsets')} output_sizes = "
     "@OutputSizes "
     f"{_POSITIONS} {' '.join(f'`{_list(pad)}`' for pad in _PADS)} `pad_value(%pad : PAD)` ins(%src : SRC) "
     "outs(%dst : DST) "
     f"{_RESULTS}",
     f"src dst kernel_size*:index offsets*:index sizes*:index {' '.join(f'{pad}*:index' for pad in _PADS)} pad? "
     "-> R*", **_IM2COL, **{f"static_{pad}": ARRAY64.defaults_to(()) for pad in _PADS})
old_form("iree_linalg_ext.im2col",
         f"{{}} strides = $strides dilations = $dilations {_list('kernel_size')} "
         + "".join(f"{_list(f'{x}_offset')} * [@Mixed(static_{x}_strides,{x}_strides)] " for x in "mk")
         + f"{_POSITIONS} ins(%src : SRC) outs(%dst : DST) {_RESULTS}",
         "src dst kernel_size*:index m_offset*:index m_strides*:index k_offset*:index k_strides*:index -> R*",
         **{f"static_{x}_{part}": ARRAY64 for x in "mk" for part in ("offset", "strides")})
for _part, _dimensions in (("input", "image"), ("filter", "kernel"), ("output", "image")):
    form(f"iree_linalg_ext.winograd.{_part}_transform", f"{{()}} {_IN_OUT} {_RESULTS}", _LAST_OUT,
         output_tile_size=INT64, kernel_size=INT64, **{f"{_dimensions}_dimensions": ARRAY64})
