"""convert-gpu-to-rocdl: thread and workgroup numbers, the workgroup loop, barriers and xor shuffles."""

from functools import partial

from simgpu.ir.attributes import DYNAMIC, Integer, Opaque
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import WORKGROUP, Builder, constant_of, i32
from simgpu.lowering.config import GRID, choose_target, wave_size
from simgpu.lowering.intrinsics.words import by_words
from simgpu.lowering.rewriter import Pattern, Replacement, functions, replace_uses, rewrite
from simgpu.machine.targets import Target
from simgpu.program.types import I1, I16, I32, INDEX

_ACQUIRE, _RELEASE = 4, 5  # LLVM's orderings
_LDS_ONLY = {"llvm.mmra": Opaque("llvm.mmra_tag", '"amdgpu-synchronize-as":"local"')}
_SWIZZLE_XOR_SHIFT, _SWIZZLE_KEEP_LANE = 10, 0x1F  # fields of ds_swizzle's offset


def convert_gpu_to_rocdl(module: Op, *, chipset: str = "") -> None:
    for function in functions(module):
        patterns: dict[str, Pattern] = {
            "gpu.thread_id": lambda op, build: _id(build, "workitem", op.flags("dimension")[0]),
            "gpu.block_id": lambda op, build: _id(build, "workgroup", op.flags("dimension")[0]),
            "gpu.barrier": partial(_barrier, target=choose_target(function, chipset)),
            "gpu.shuffle": partial(_shuffle, wave=wave_size(function, chipset)),
            "scf.forall": partial(_workgroup_loop, function=function),
        }
        rewrite(function, patterns)


def _id(build: Builder, of: str, axis: str) -> Value:
    return build.value("arith.index_castui", [build.value(f"rocdl.{of}.id.{axis}", [], I32)], INDEX)


def _workgroup_loop(op: Op, build: Builder, function: Op) -> Replacement:
    """A loop with one trip for each workgroup of the grid is its body."""
    trips = (*op.attributes["staticLowerBound"], *op.attributes["staticStep"], *op.attributes["staticUpperBound"], 1, 1)
    grid = (DYNAMIC, 1, 1) if GRID in function.attributes else function.attributes.get("gpu.known_grid_size", ())
    if op.results or op.attributes.get("mapping") != (Opaque("gpu.block", "x"),) or trips != (0, 1, *grid):
        return None
    replace_uses(op, {op.body.arguments[0]: _id(build, "workgroup", "x")})
    build.ops += op.body.ops[:-1]
    return []


def _barrier(op: Op, build: Builder, target: Target) -> Replacement:
    spaces = op.attributes.get("address_spaces")
    if op.operands or op.flags("scope") not in ([], ["workgroup"]):
        return None
    barrier(build, target, fenced=spaces != (), lds_only=spaces == (WORKGROUP,))
    return []


def barrier(build: Builder, target: Target, *, fenced: bool = True, lds_only: bool = True) -> None:
    """Waves meet at the barrier; it is the fences around it that order memory."""

    def fence(ordering: int) -> None:
        if fenced:
            build.op("llvm.fence", ordering=ordering, syncscope="workgroup", **(_LDS_ONLY if lds_only else {}))

    fence(_RELEASE)
    if target.has("split_barriers"):
        build.op("rocdl.s.barrier.signal", id=i32(-1))
        build.op("rocdl.s.barrier.wait", id=Integer(-1, I16))
    else:
        build.op("rocdl.s.barrier")
    fence(_ACQUIRE)


def _shuffle(op: Op, build: Builder, wave: int) -> Replacement:
    """Only the butterflies of a whole wave; other shuffles stay as they are."""
    value, offset, width = op.operands
    distance = constant_of(offset)
    if op.flags("mode") != ["xor"] or constant_of(width) != wave or distance is None or not 0 <= distance < 32:
        return None
    pattern = build.constant(distance << _SWIZZLE_XOR_SHIFT | _SWIZZLE_KEEP_LANE, I32)
    moved = by_words(build, lambda word: build.value("rocdl.ds_swizzle", [word, pattern], I32), value)
    return [moved, build.constant(1, I1)]
