"""`gpu.barrier`."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.barriers import fenced_barrier
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


@operation("gpu.barrier")
def barrier(op: Op, build: Translator, *named: Value) -> None:
    (scope,) = op.flags("scope") or ["workgroup"]
    if named or scope not in ("workgroup", "subgroup"):
        raise op.error("named barriers and cluster barriers are not modelled")
    if scope == "workgroup":
        listed = op.attributes.get("address_spaces")
        spaces = ["workgroup", "global"] if listed is None else [space.words[-1] for space in listed]
        fenced_barrier(build, lds="workgroup" in spaces, global_memory="global" in spaces)
