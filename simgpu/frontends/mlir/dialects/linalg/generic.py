"""`linalg.generic`, and the named operations that are short for one."""

from simgpu.frontends.mlir.structured import bodies, named
from simgpu.frontends.mlir.structured.copies import is_onto_itself
from simgpu.frontends.mlir.structured.nests import Nest, loop_sizes
from simgpu.frontends.mlir.tensors import destinations
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value

operation("linalg.index")(bodies.loop_index)
operation("linalg.*", on_tensors=True)(destinations.update)


@operation("linalg.*")
def structured(op: Op, build: Translator, *operands: View | Value) -> None:
    if not op.regions or not op.regions[0].blocks:
        raise op.error("this operation is not modelled")
    maps = named.maps_of(op, [len(each.sizes) if isinstance(each, View) else 0 for each in operands])
    Nest(build, op.body, operands, maps, loop_sizes(op, operands, maps)).translate()


@operation("linalg.copy")
def copy(op: Op, build: Translator, *operands: View | Value) -> None:
    if op.results or not is_onto_itself(op, build):
        structured(op, build, *operands)
