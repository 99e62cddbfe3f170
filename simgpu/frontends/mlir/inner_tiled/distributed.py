"""`iree_codegen.inner_tiled` once it is distributed to lanes: a loop nest of instructions, unrolled as IREE does."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.inner_tiled.kinds import Kind, outer_loops, read_kind
from simgpu.frontends.mlir.translator import MAX_OPERATIONS, Translator
from simgpu.hardware.matrix import issue, issue_sparse, mean_no_scaling, operand_type, select
from simgpu.ir.core import Op
from simgpu.machine.matrix import MatrixInstruction, select_instruction
from simgpu.numerics.dtypes import Array
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I32, IntegerType

Slots = tuple[int, ...]  # flat indices into what a lane holds of an operand
_FIRST_TWO, _LAST_TWO = 0x44444444, 0xEEEEEEEE  # index words that keep those of every four k


def on_lanes(op: Op, build: Translator, *operands: Value) -> Value:
    """Each operand is its outer dimensions, then a lane's slots. Their order is the hardware's, whatever their shape.

    So `permutations` has nothing left to say: it only chose which elements each lane was given.
    """
    kind = read_kind(op.attributes["kind"], build.target)
    if build.wave != kind.wave:
        raise op.error(f"IREE lays {kind.instruction} out for waves of {kind.wave} lanes, not {build.wave}")
    if len(operands) != len(kind.shapes):
        raise op.error(f"its kind takes {len(kind.shapes)} operands, not {len(operands)}")
    loops = outer_loops(op, [operand.shape for operand in operands])
    sizes = [
        prod(operand.shape[len(each.results) :]) for operand, each in zip(operands, op.attributes["indexing_maps"])
    ]
    calls = _calls(op, kind, sizes)
    if len(loops) * len(calls) > MAX_OPERATIONS // 10:
        raise op.error(f"it stands for more than {MAX_OPERATIONS // 10:,} instructions")

    flat = [indices.reshape(build, operand, (prod(operand.shape),)) for operand in operands]
    pieces: list[dict[Slots, Value]] = [{} for _ in operands]
    for tiles, call in product(loops, calls):
        keys = [tuple((tile * size + slots).tolist()) for tile, size, slots in zip(tiles, sizes, call)]
        for key, taken_from, whole in zip(keys, pieces, flat):
            if key not in taken_from:
                taken_from[key] = _take(build, whole, key)
        taken = kind.in_hardware_order([taken_from[key] for key, taken_from in zip(keys, pieces)])
        pieces[-1][keys[-1]] = (
            _virtual_dense(build, kind, *taken) if kind.sparse_k else _issue(build, kind.instruction, taken)
        )
    return _assemble(build, pieces[-1], operands[-1])


def _calls(op: Op, kind: Kind, sizes: list[int]) -> Sequence[Sequence[Array]]:
    expected = [held.shape[1] for held in kind.holdings]
    if "opsel" in kind.instruction.modifiers and sizes == [*expected[:-1], 2 * expected[-1]] and len(kind.calls) == 1:
        return [[np.arange(size) for size in sizes]]  # older releases keep the unused halves of RDNA3's accumulator
    if sizes != expected:
        raise op.error(f"a lane must hold {expected} elements of its operands' tiles, but holds {sizes}")
    return kind.calls


def _issue(build: Translator, instruction: MatrixInstruction, values: list[Value]) -> Value:
    c = values[2]
    spread = "opsel" in instruction.modifiers and c.shape != (type := operand_type(build, instruction, "C")).shape
    if spread:  # into the low half of each register
        values[2] = indices.interleave(build, c, build.zeros(c.type), shape=type.shape)
    if instruction.scaled and mean_no_scaling(*values[3:]):
        instruction, values = instruction.without_scales(), values[:3]
    for name, value in zip(instruction.operands, values):
        if str(value.element) != instruction.type_of(name):
            raise build.op.error(f"{name} of {instruction} is {instruction.type_of(name)}, not {value.element}")
    d = issue(build, instruction, *values)
    return indices.shuffle(build, range(0, d.shape[0], 2), d) if spread else d


def _take(build: Translator, whole: Value, slots: Slots) -> Value:
    return whole if whole.shape == (len(slots),) else indices.shuffle(build, slots, whole)


def _assemble(build: Translator, pieces: dict[Slots, Value], like: Value) -> Value:
    keys = sorted(pieces)
    if len(keys) == 1:
        return indices.reshape(build, pieces[keys[0]], like.shape)
    places = [slot for key in keys for slot in key]
    order = sorted(range(len(places)), key=places.__getitem__)
    if order == sorted(order):
        return indices.concatenate(build, *(pieces[key] for key in keys), shape=like.shape)
    return indices.shuffle(build, order, indices.concatenate(build, *(pieces[key] for key in keys)), shape=like.shape)


def _virtual_dense(build: Translator, kind: Kind, a: Value, b: Value, c: Value) -> Value:
    """IREE's VDMFMA. Even lanes give the first two of every four k, odd lanes the rest; then rows add in pairs."""
    k, count, half = kind.sparse_k, kind.sparse_k // 8, b.shape[0] // 2
    types = kind.instruction.a, kind.instruction.b, kind.instruction.c
    sparse = select_instruction("smfmac", (16, 16, k), types, build.target)
    index = build.constant_array(np.tile(np.array([_FIRST_TWO, _LAST_TWO], np.uint32), (1, 1, kind.wave // 2)), I32)
    d = indices.interleave(build, c, build.zeros(c.type))
    for start in range(0, half, count):
        slots = (np.arange(start, start + count, 2)[:, None] + [0, 1, half, half + 1]).ravel()
        part = indices.shuffle(build, map(int, slots), b)
        d = issue_sparse(build, sparse, select(build, a, start, count), part, d, index)
    rows = [indices.shuffle(build, slots, d) for slots in ([0, 2], [1, 3])]
    if isinstance(c.element, IntegerType):
        return build.emit("arith.addi", *rows)
    build.inexact(Level.ORDER_DEPENDENT)  # IREE moves this sum out of any loop
    return build.emit("arith.addf", *rows)
