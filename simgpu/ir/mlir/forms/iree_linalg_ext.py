"""iree_linalg_ext."""

from simgpu.ir.mlir.form import form
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.kinds import ANY

# fmt: off
form("iree_linalg_ext.yield", *RETURN)
form("iree_linalg_ext.attention online_attention", "{<>} ins(%ins : INS*) outs(%outs : OUTS*) @Body `-> R*`",
     "ins* outs -> R*", indexing_maps=ANY, decomposition_config=ANY)
