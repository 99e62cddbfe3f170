"""Turning the operations of older releases into today's, so that nothing downstream knows about versions."""

from __future__ import annotations

from collections.abc import Callable

from simgpu.ir.affine import AffineMap
from simgpu.ir.attributes import DYNAMIC, UNIT, Attribute, DenseArray
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.mlir import atomic_kinds
from simgpu.ir.mlir.form import SEGMENTS, forms_of
from simgpu.ir.mlir.kinds import ARRAY64, instance_of, tuple_of
from simgpu.ir.mlir.unread import UNREAD
from simgpu.program.types import I32, INDEX, element_of, shape_of

RENAMED = {
    "vector.splat": "vector.broadcast",
    "rocdl.waitcnt": "rocdl.s.waitcnt",
    "bufferization.to_memref": "bufferization.to_buffer",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "iree_codegen.load_from_memref": "iree_codegen.load_from_buffer",
    "iree_codegen.store_to_memref": "iree_codegen.store_to_buffer",
    **{
        f"flow.dispatch.{name}": f"iree_tensor_ext.dispatch.{name}"
        for name in (
            "tensor.load", "tensor.store", "workload.ordinal", "workgroup_count_from_slice",
            "workgroup_count_from_dag_root",
        )
    },
}  # fmt: skip

# The operands that these once had, by the start of their names: `_` is an operand still, the rest are attributes now.
IMMEDIATES = {
    "rocdl.mfma.scale.": "_ _ _ cbsz blgp opselA _ opselB _",
    "rocdl.mfma.": "_ _ _ cbsz abid blgp",
    "rocdl.smfmac.": "_ _ _ _ cbsz abid",
    "rocdl.wmma.i32.": "signA _ signB _ _ clamp",
    "rocdl.wmma.": "_ _ _ opsel",
    "rocdl.cvt.f32.": "_ byteSel",
    "rocdl.cvt.pk.f32.": "_ wordSel",
    "rocdl.cvt.pk.": "_ _ _ wordSel",
    "rocdl.cvt.sr.": "_ _ _ byteSel",
    "rocdl.global.load.lds": "_ _ size offset aux",
    "rocdl.raw.ptr.buffer.load.": "_ _ _ _ _ _ aux",
    "rocdl.raw.ptr.buffer.load": "_ _ _ aux",
    "rocdl.raw.ptr.buffer.atomic.cmpswap": "_ _ _ _ _ aux",
    "rocdl.raw.ptr.buffer.": "_ _ _ _ aux",
}

# The verifier comes afterwards, so an upgrade leaves alone, or refuses, what does not have the old shape.
Upgrade = Callable[[Op], list[Op] | None]  # changes an operation in place; returns any that must come before it


def upgrade(module: Op, names: set[str]) -> None:
    """`names` are those of the operations in the module."""
    if "memref.atomic_rmw" in names:
        atomic_kinds.renumber(module)
    upgrades = {name: change for name in names if (change := _upgrade_for(name))}
    pending = [module] if upgrades else []
    while pending:
        for block in (block for region in pending.pop().regions for block in region.blocks):
            _upgrade_block(block, upgrades)
            pending += [op for op in block.ops if op.regions]


def _upgrade_block(block: Block, upgrades: dict[str, Upgrade]) -> None:
    ops: list[Op] = []
    for op in block.ops:
        if op.name in upgrades and UNREAD not in op.attributes:
            ops += upgrades[op.name](op) or ()
            for form in forms_of(op.name)[:1]:
                form.normalise(op.attributes)
        ops.append(op)
    block.ops = ops


def _upgrade_for(name: str) -> Upgrade | None:
    if name in RENAMED:
        return _rename
    return _immediates if name.startswith(tuple(IMMEDIATES)) else _UPGRADES.get(name)


def _expect(op: Op, fits: bool) -> None:
    if not fits:
        raise op.error("invalid IR: its operands or attributes are not those of any release")


def _has_segments(op: Op, *counts: int) -> bool:
    return ARRAY64.fits(op.attributes.get(SEGMENTS)) and len(op.attributes[SEGMENTS]) in counts


def _rename(op: Op) -> None:
    op.name = RENAMED[op.name]


def _constant(value: Value) -> int | None:
    constant = value.op.attributes.get("value") if value.op and value.op.name.endswith(".constant") else None
    return constant if isinstance(constant, int) else None


def _immediates(op: Op) -> None:
    roles = next(roles for start, roles in IMMEDIATES.items() if op.name.startswith(start)).split()
    if len(op.operands) == len(roles):
        for role, operand in zip(roles, op.operands):
            if role != "_":
                if (constant := _constant(operand)) is None:
                    raise op.error(f"its operand {operand.name} ({role}) must be a constant")
                op.attributes[role] = constant
        op.operands = [operand for role, operand in zip(roles, op.operands) if role == "_"]
    if ".atomic." in op.name:
        _add_result(op)


def _add_result(op: Op) -> None:
    """It now returns a value of its first operand's type, which nothing in an old file uses."""
    op.results = op.results or [Value(first.type, op=op) for first in op.operands[:1]]


def _element_access(op: Op) -> list[Op]:
    """`vector.extractelement` and `vector.insertelement` took a position of any integer type."""
    op.name = op.name.removesuffix("element")
    has_position = len(op.operands) == (2 if op.name == "vector.extract" else 3)
    op.attributes["static_position"] = DenseArray([DYNAMIC] * has_position)
    if not has_position or op.operands[-1].type == INDEX:
        return []
    cast = Op("arith.index_cast", [op.operands[-1]], [Value(INDEX)], line=op.line)
    op.operands[-1] = cast.result
    return [cast]


def _wmma_shape(op: Op) -> None:
    """It had none. All were 16x16x16 but RDNA4's longer i4, which in wave32 only the target can tell from RDNA3's."""
    if "k" not in op.attributes and len(op.operands) == 3:
        a, _, c = (operand.type for operand in op.operands)
        longer = getattr(element_of(a), "width", 0) == 4 and (shape_of(a), shape_of(c)) == ((8,), (4,))
        op.attributes |= {"m": 16, "n": 16, "k": 32 if longer else 16}


def _multi_mma(op: Op) -> None:
    op.name = "iree_codegen.inner_tiled"
    op.attributes[SEGMENTS] = DenseArray((2, 1), I32)
    orders = [op.attributes.pop(f"{operand}_permutation", None) for operand in ("lhs", "rhs", "acc")]
    if any(orders):
        maps: Attribute = op.attributes.get("indexing_maps")
        _expect(op, tuple_of(instance_of(AffineMap))(maps) and all(ARRAY64.fits(order or ()) for order in orders))
        ranks = [len(getattr(value.type, "shape", ())) - len(map.results) for value, map in zip(op.operands, maps)]
        op.attributes["permutations"] = tuple(DenseArray(order or range(rank)) for order, rank in zip(orders, ranks))


def _scale_order(op: Op) -> None:
    """Each scale followed its own operand, where both scales now follow both operands."""
    if len(op.operands) != 5 or str(element_of(op.operands[1].type)) != "f8E8M0FNU":
        return
    order = (0, 2, 1, 3, 4)
    op.operands = [op.operands[at] for at in order]
    for name in {"indexing_maps", "permutations"} & op.attributes.keys():
        _expect(op, isinstance(op.attributes[name], tuple) and len(op.attributes[name]) == 5)
        op.attributes[name] = tuple(op.attributes[name][at] for at in order)


def _packing(op: Op) -> None:
    """IREE had copies of its own for memrefs, whose padding came after the tiles."""
    _expect(op, _has_segments(op, 3, 4))
    op.name = op.name.replace("iree_linalg_ext", "linalg")
    source, destination, tiles, padding = (*op.segments(), [])[:4]
    op.operands = [*source, *destination, *padding, *tiles]
    op.attributes[SEGMENTS] = DenseArray((1, 1, len(padding), len(tiles)), I32)


def _sort_inputs(op: Op) -> None:
    """It sorted its outputs in place."""
    if _has_segments(op, 2) and not op.segments()[0]:
        op.attributes[SEGMENTS] = DenseArray([len(op.operands)] * 2, I32)
        op.operands *= 2


def _output_shape(op: Op) -> None:
    """It was its result's."""
    shape = getattr(op.results[0].type, "shape", ()) if op.results else ()
    op.attributes.setdefault("static_output_shape", DenseArray(DYNAMIC if size is None else size for size in shape))


def _gpu_function(op: Op) -> None:
    if op.attributes.pop("gpu.kernel", None):
        op.attributes["kernel"] = UNIT
    if op.attributes.get("workgroup_attributions") == 0:
        del op.attributes["workgroup_attributions"]


def _in_bounds_flag(op: Op) -> None:
    if op.attributes.pop("inbounds", None):
        op.attributes["noWrapFlags"] = 3


_UPGRADES: dict[str, Upgrade] = {
    "vector.extractelement": _element_access,
    "vector.insertelement": _element_access,
    "memref.assume_alignment": _add_result,
    **{f"amdgpu.raw_buffer_atomic_{kind}": _add_result for kind in ("fadd", "fmax", "smax", "umin")},
    "amdgpu.wmma": _wmma_shape,
    "iree_gpu.multi_mma": _multi_mma,
    "iree_codegen.inner_tiled": _scale_order,
    "iree_linalg_ext.pack": _packing,
    "iree_linalg_ext.unpack": _packing,
    "iree_linalg_ext.sort": _sort_inputs,
    "memref.expand_shape": _output_shape,
    "tensor.expand_shape": _output_shape,
    "gpu.func": _gpu_function,
    "llvm.getelementptr": _in_bounds_flag,
}
