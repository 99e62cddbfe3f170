"""`iree_codegen.inner_tiled` once it is distributed to lanes: a loop nest of instructions, unrolled as IREE does."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from simgpu.engine.decoder import MAX_OPERATIONS, Code
from simgpu.engine.values import THREAD_AXES, Datum, Register
from simgpu.ir.core import Op
from simgpu.ir.types import VectorType
from simgpu.machine.matrix import MatrixInstruction
from simgpu.numerics.dtypes import Array
from simgpu.ops.linalg.tiles import read_whole, write_whole
from simgpu.ops.matrix import undistributed
from simgpu.ops.matrix.issue import issue, mean_no_scaling, operand_type
from simgpu.ops.matrix.kinds import Kind, outer_loops, read_kind
from simgpu.ops.matrix.sparse import virtual_dense
from simgpu.ops.registry import operation

Slots = tuple[int, ...]  # flat indices into what a lane holds of an operand


@operation("iree_codegen.inner_tiled", "iree_gpu.multi_mma")
def inner_tiled(op: Op, code: Code, *operands: Datum) -> Register | None:
    """On vectors it gives the new accumulator. On memrefs, and so on tensors, it updates it."""
    distributed = undistributed.is_distributed(op)
    if isinstance(operands[-1], Register):
        return (on_lanes if distributed else undistributed.on_tiles)(op, code, *operands)
    if distributed:
        write_whole(code, operands[-1], on_lanes(op, code, *(read_whole(code, view) for view in operands)))
    else:
        undistributed.on_views(op, code, *operands)
    return None


def on_lanes(op: Op, code: Code, *operands: Register) -> Register:
    """Each operand is its outer dimensions, then a lane's slots. Their order is the hardware's, whatever their shape.

    So `permutations` has nothing left to say: it only chose which elements each lane was given.
    """
    kind = read_kind(op.attributes["kind"], code.target)
    if code.wave != kind.wave:
        raise op.error(f"IREE lays {kind.instruction} out for waves of {kind.wave} lanes, not {code.wave}")
    if len(operands) != len(kind.shapes):
        raise op.error(f"its kind takes {len(kind.shapes)} operands, not {len(operands)}")
    loops = outer_loops(op, [operand.shape for operand in operands])
    sizes = [
        prod(operand.shape[len(each.results) :]) for operand, each in zip(operands, op.attributes["indexing_maps"])
    ]
    calls = _calls(op, kind, sizes)
    if len(loops) * len(calls) > MAX_OPERATIONS // 10:
        raise op.error(f"it stands for more than {MAX_OPERATIONS // 10:,} instructions")

    flat = [_reshaped(code, operand, (prod(operand.shape),)) for operand in operands]
    pieces: list[dict[Slots, Register]] = [{} for _ in operands]
    for tiles, call in product(loops, calls):
        keys = [tuple((tile * size + slots).tolist()) for tile, size, slots in zip(tiles, sizes, call)]
        for key, known, whole in zip(keys, pieces, flat):
            if key not in known:
                known[key] = _take(code, whole, key)
        taken = kind.in_hardware_order([known[key] for key, known in zip(keys, pieces)])
        pieces[-1][keys[-1]] = (
            virtual_dense(code, kind, *taken) if kind.sparse_k else _issue(code, kind.instruction, taken)
        )
    return _assemble(code, pieces[-1], operands[-1])


def _calls(op: Op, kind: Kind, sizes: list[int]) -> Sequence[Sequence[Array]]:
    expected = [held.shape[1] for held in kind.holdings]
    if "opsel" in kind.instruction.modifiers and sizes == [*expected[:-1], 2 * expected[-1]] and len(kind.calls) == 1:
        return [[np.arange(size) for size in sizes]]  # older releases keep the unused halves of RDNA3's accumulator
    if sizes != expected:
        raise op.error(f"a lane must hold {expected} elements of its operands' tiles, but holds {sizes}")
    return kind.calls


def _issue(code: Code, instruction: MatrixInstruction, values: list[Register]) -> Register:
    c = values[2]
    spread = "opsel" in instruction.modifiers and c.shape != (type := operand_type(code, instruction, "C")).shape
    if spread:  # into the low half of each register
        values[2] = code.move(lambda c: np.stack([c, np.zeros_like(c)], -1).reshape(*c.shape[:-1], -1), c, type=type)
    if instruction.scaled and mean_no_scaling(*values[3:]):
        instruction, values = instruction.without_scales(), values[:3]
    for name, value in zip(instruction.operands, values):
        if str(value.element) != instruction.type_of(name):
            raise code.op.error(f"{name} of {instruction} is {instruction.type_of(name)}, not {value.element}")
    d = issue(code, instruction, *values)
    return code.move(lambda d: d[..., ::2], d, type=c.type) if spread else d


def _reshaped(code: Code, value: Register, shape: tuple[int, ...]) -> Register:
    if value.shape == shape:
        return value
    type = VectorType(shape, value.element)
    return code.move(lambda values: values.reshape(values.shape[:THREAD_AXES] + shape), value, type=type)


def _take(code: Code, whole: Register, slots: Slots) -> Register:
    if whole.shape == (len(slots),):
        return whole
    index = slice(slots[0], slots[-1] + 1) if slots[-1] - slots[0] + 1 == len(slots) else list(slots)
    return code.move(lambda values: values[..., index], whole, type=VectorType((len(slots),), whole.element))


def _assemble(code: Code, pieces: dict[Slots, Register], like: Register) -> Register:
    keys = sorted(pieces)
    if len(keys) == 1:
        return _reshaped(code, pieces[keys[0]], like.shape)
    order = np.argsort(np.concatenate(keys))
    in_order = bool((np.diff(order) == 1).all())

    def assemble(*parts: Array) -> Array:
        # Copying a lane's slots as one item is several times faster than one by one.
        items = [np.ascontiguousarray(part).view(f"V{part.shape[-1] * part.itemsize}") for part in parts]
        joined = np.concatenate(np.broadcast_arrays(*items), axis=-1).view(parts[0].dtype)
        return (joined if in_order else joined[..., order]).reshape(joined.shape[:THREAD_AXES] + like.shape)

    return code.move(assemble, *(pieces[key] for key in keys), type=like.type)
