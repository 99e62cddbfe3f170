"""iree_codegen, iree_gpu, iree_vector_ext, iree_tensor_ext and iree_encoding."""

from dataclasses import replace

from simgpu.ir.mlir.elements import Draft, Sheet
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms import gpu  # noqa: F401  (its elements)
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.forms.linalg import ITERATORS
from simgpu.ir.mlir.forms.memref import OFFSETS, SIZES, SLICED, STATIC, STRIDES
from simgpu.ir.mlir.kinds import ANY, ARRAY64, INT32, INT64, SIZE, STRING, SYMBOL, TYPE, flag
from simgpu.program.types import INDEX


def _finish_inner_tiled(draft: Draft) -> None:
    draft.types["R"] = draft.types["OUTS"]


def _list_operand_types(sheet: Sheet) -> None:
    sheet.types["TYPES"] = [operand.type for operand in sheet.op.operands]


def _hide_index_types(sheet: Sheet) -> None:
    if set(sheet.types["FROM"]) <= {INDEX}:
        del sheet.types["FROM"]


_TILED = {
    "indexing_maps": ANY,
    "iterator_types": replace(ITERATORS, write=ANY.write),
    "kind": ANY,
    "semantics": ANY,
    "permutations": ANY,
}
_SLICE = f"offsets = {OFFSETS}, sizes = {SIZES}, strides = {STRIDES}"
_LOAD = f"%src, {_SLICE} : SRC`{{%dims}}` -> R {{attributes}}", f"src dims*:index {SLICED} -> R"
_STORE = f"%value, %dst, {_SLICE} : VALUE -> DST`{{%dims}}` {{attributes}}", f"value dst dims*:index {SLICED}"
_COUNTS = "index index index"

# fmt: off
form("iree_codegen.dispatch_config", "$function_ref {=} {attributes} @Body", function_ref=SYMBOL,
     workgroup_size=ARRAY64, subgroup_size=INT64, workgroup_local_memory=SIZE)
form("iree_codegen.yield iree_gpu.yield iree_vector_ext.yield", *RETURN)
form("iree_codegen.inner_tiled", "ins(%ins) outs(%outs) {<>} : INS* into OUTS*", "ins* outs* -> R*",
     _finish_inner_tiled, **_TILED)
old_form("iree_gpu.multi_mma", "%a, %b, %c {} : A, B into C", "a b c -> C", **_TILED)
form("iree_codegen.index_hint", "%src($hint) {} : SRC", "src -> SRC", hint=ANY)
form("iree_codegen.swizzle_hint", "%src[$swizzle] {} : SRC", "src -> SRC", swizzle=ANY)
form("iree_codegen.fusion_barrier", "{} %src : SRC", "src -> SRC")
form("iree_codegen.load_from_buffer load_from_memref", "%src {} : SRC -> R", "src -> R")
form("iree_codegen.store_to_buffer store_to_memref", "%value, %dst {} : VALUE into DST", "value dst")
form("iree_codegen.extract_strided_metadata", "%src : SRC -> R* {}", "src -> R*")
form("iree_codegen.null_pointer", "{}", "-> !iree_codegen.null_pointer")
form("iree_codegen.query_tile_sizes", "{} $tensor_type -> R*", "-> R*", tensor_type=TYPE)
form("iree_codegen.ukernel.generic", "{} $u_kernel_fn_name `ins(%ins : INS*)` `outs(%outs : OUTS*)` `(%more : MORE*)` "
     "`fn_def_attrs $fn_def_attrs` `strided_dims($strided_dims)` `-> R*`", "ins* outs* more* -> R*",
     u_kernel_fn_name=STRING, fn_def_attrs=ANY, strided_dims=ANY)
form("iree_codegen.workgroup_count_hint", "(@Mixed(static_sizes,sizes)) {}", "sizes*:index", static_sizes=ARRAY64)

form("iree_gpu.barrier_region", "`ins(%ins : INS*)` @Body {} `: R*`", "ins* -> R*")
form("iree_gpu.value_barrier", "%values {} : R*", "values*:R -> R*")
form("iree_gpu.buffer_resource_cast", "%src `cacheSwizzleStride(%stride)` {} : SRC", "src stride?:index -> SRC")
form("iree_gpu.global_subgroup_barrier", "{}")
form("iree_gpu.coalesced_gather_dma", "%src`[%at]` into %dst lane(%lane) `in_bounds $in_bounds` {} : TYPES* `-> R`",
     "src at* dst lane -> R?", None, _list_operand_types, in_bounds=ANY)
form("iree_gpu.async_dma", "%src[%from] to %dst[%to], $transfer_type `permutation_map $permutation_map` "
     "`in_bounds $in_bounds` `permutation_map $permutation_map` {} : SRC `[FROM*]`, DST `-> R`",
     "src from* dst to*:index -> R?", None, _hide_index_types, transfer_type=TYPE, permutation_map=ANY, in_bounds=ANY)
form("iree_gpu.subgroup_scan", "`$inclusive`(%value`, identity = %identity : IDENTITY`) `cluster@Cluster` "
     "@Body {} : VALUE", "value identity? -> VALUE VALUE",
     inclusive=flag("inclusive"), cluster_size=INT32, cluster_stride=INT32.defaults_to(1))

form("iree_vector_ext.to_layout", "%src to layout($layout) {<>} : SRC", "src -> SRC", layout=ANY,
     shared_memory_conversion=ANY)
form("iree_vector_ext.transfer_gather", "%base[%at] `[%indices : INDICES*]`, %padding`, %mask` {<>} : BASE, R`, MASK`",
     "base at*:index indices* padding mask? -> R", indexing_maps=ANY)
form("iree_vector_ext.transfer_scatter", "%value into %base[%at] `[%indices : INDICES*]``, %mask` {<>} "
     ": VALUE, BASE`, MASK` `-> R`", "base value at*:index indices* mask? -> R?", indexing_maps=ANY)
form("iree_vector_ext.arg_compare",
     "{} dimension($dimension) ins(%src`, %index` : SRC`, INDEX`) inits(%best, %at : BEST, AT) "
     "`index_base(%base : BASE)` @Body -> R*", "src index? best at base? -> R*", dimension=INT64)
form("iree_vector_ext.to_simd to_simt", "%src {} : SRC -> R", "src -> R")

form("iree_tensor_ext.dispatch.tensor.load flow.dispatch.tensor.load", *_LOAD, **STATIC)
form("iree_tensor_ext.dispatch.tensor.store flow.dispatch.tensor.store", *_STORE, **STATIC)
form("iree_tensor_ext.dispatch.workload.ordinal flow.dispatch.workload.ordinal", "{} %src, $ordinal : SRC",
     "src -> SRC", ordinal=SIZE)
_FROM_WORKLOAD = ("iree_tensor_ext.dispatch.workgroup_count_from_slice dispatch.workgroup_count_from_dag_root "
                  "flow.dispatch.workgroup_count_from_slice flow.dispatch.workgroup_count_from_dag_root")
form(_FROM_WORKLOAD, "(%values) {}", f"values*:index -> {_COUNTS}")
old_form(_FROM_WORKLOAD, "{} `%values`")
form("iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier", "workgroups(%x, %y, %z) workload(%values) {}",
     f"x:index y:index z:index values*:index -> {_COUNTS}")
old_form("iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier", "(%x, %y, %z)`, %values` {}")
form("iree_tensor_ext.bitcast", "%src : SRC`{%from}` -> R`{%to}` {attributes}", "src from*:index to*:index -> R")
form("iree_tensor_ext.compute_barrier.start compute_barrier.end", "%src : SRC`{%sizes}` -> R {}",
     "src sizes*:index -> R")
form("iree_tensor_ext.linearize_ragged_dims", "%src {} : SRC -> R`{%sizes}`", "src sizes*:index -> R")

form("iree_encoding.set_encoding", "{} %src `encoding_dims{%dims}` : SRC -> R", "src dims*:index -> R")
form("iree_encoding.unset_encoding", "{} %src `encoding_dims{%dims}` : SRC -> R`{%sizes}`",
     "src sizes*:index dims*:index -> R")
