"""What the `kind` of an `iree_codegen.inner_tiled` stands for: a tile of each operand, and the instructions on it.

Operands are numbered as IREE has them: lhs, rhs, then their scales if there are any, and last the accumulator.
IREE's layouts are the hardware's but for k: it gives a lane consecutive k whatever order the hardware takes them in.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir.translator import MAX_OPERATIONS
from simgpu.ir.affine import Dim
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.machine.layouts import Digit, Layout
from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction, find_instruction, select_instruction
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array

Operand = TypeVar("Operand")
_MAX_UNROLL = 4096  # of a data-tiled kind, all its counts multiplied


@dataclass(frozen=True)
class Kind:
    instruction: MatrixInstruction
    wave: int
    col_major: bool  # the instruction takes rhs as its A and lhs as its B, and so holds the accumulator transposed
    shapes: tuple[tuple[int, ...], ...]  # of each operand's whole tile
    holdings: tuple[
        Array, ...
    ]  # per operand: [thread, slot] = a flat index into its tile; threads may be several waves
    calls: tuple[tuple[Array, ...], ...]  # per instruction, in order, and per operand: the slots that it takes
    sparse_k: int = 0  # of the sparse instructions in a VDMFMA, whose `instruction` is a dense one of its types

    def in_hardware_order(self, operands: Sequence[Operand]) -> list[Operand]:
        """As the instruction takes them: A, B, C and any scales."""
        *inputs, accumulator = operands
        turn = -1 if self.col_major else 1
        return [*inputs[:2][::turn], accumulator, *inputs[2:][::turn]]


class _Axis(NamedTuple):
    """An axis of a data-tiled operand."""

    role: str  # "slot" within an instruction, "call" among instructions, or "thread"
    size: int
    along: int  # 0 for M in lhs and the accumulator, and for N in rhs; otherwise 1
    age: int  # along one dimension, the axis that was split off later is the more significant
    sharers: int = 1  # consecutive values of this digit of the thread id that hold the same elements


def read_kind(attribute: Opaque, target: Target, tiles: Sequence[tuple[int, ...]] = ()) -> Kind:
    """Older releases interleave the K of a data-tiled kind without saying so. The shapes of whole `tiles` show it."""
    body = attribute.body or ""
    options = dict(re.findall(r"(\w+)\s*=\s*(\[[^\]]*\]|array<[^>]*>|\w+)", body))
    family, named = attribute.name.removeprefix("iree_gpu."), re.search(r"\b(V?D?MFMA|WMMA|NV_)\w+", body)
    if not named or not re.fullmatch(r"(virtual_|data_tiled_)?(scaled_)?mma_layout", family):
        raise InputError(f"the kind {attribute} is not modelled")
    if named[0].startswith("VDMFMA"):
        return _virtual_dense(named[0], target)
    col_major = options.get("col_major") == "true"
    instruction, repeats = _instruction(named[0], options, target, col_major)
    wave = 64 if instruction.family == "mfma" else 32
    names = ["A", "B", *(["scale_A", "scale_B"] if instruction.scaled else []), "C"]
    layouts = [_layout(instruction, name, wave, repeats, halved=named[0].startswith("VMFMA")) for name in names]
    if family.startswith("data_tiled"):
        older = _data_tiled(instruction, names, layouts, {"operands_interleaving_intrinsics_k": "[0, 1]"} | options)
        stated = _data_tiled(instruction, names, layouts, options)
        return older if stated.shapes != tuple(tiles) == older.shapes else stated

    shapes: list[tuple[int, ...]] = []
    holdings = []
    for name, layout in zip(names, layouts):
        block, row, column = np.moveaxis(layout.coords, -1, 0)
        turned = (column, row) if name == "C" and col_major else (row, column)
        holdings.append(np.asarray(np.ravel_multi_index((block, *turned), layout.shape)))
        blocks, rows, columns = layout.shape
        if instruction.scaled and name in "AB":
            split = (instruction.k // SCALE_BLOCK, SCALE_BLOCK)
            shapes.append((rows, *split) if name == "A" else (*split, columns))
        else:
            shapes.append(layout.shape if blocks > 1 else (rows, columns))
    slots = [np.arange(layout.slot_count) for layout in layouts]
    calls = [(*(np.split(each, repeats)[part] for each in slots[:-1]), slots[-1]) for part in range(repeats)]
    return Kind(instruction, wave, col_major, tuple(shapes), tuple(holdings), tuple(calls))


def outer_loops(op: Op, shapes: Sequence[Sequence[int]]) -> list[list[int]]:
    """For each trip of the loop nest, in order, the flat number of the tile that it takes from each operand."""
    maps = [each.results for each in op.attributes["indexing_maps"]]
    bounds: dict[Dim, int] = {}
    for dims, shape in zip(maps, shapes, strict=True):
        for dim, size in zip(dims, shape[: len(dims)], strict=True):
            if not isinstance(dim, Dim) or bounds.setdefault(dim, size) != size:
                raise op.error("its operands' outer dimensions do not agree with its indexing maps")
    order = sorted(bounds, key=lambda dim: dim.position)
    if prod(bounds.values()) > MAX_OPERATIONS:
        raise op.error(f"it has more than {MAX_OPERATIONS:,} tiles")
    strides = np.zeros((len(order), len(maps)), int)
    for operand, (dims, shape) in enumerate(zip(maps, shapes)):
        for axis, dim in enumerate(dims):
            strides[order.index(dim), operand] += prod(shape[axis + 1 : len(dims)])
    trips = np.indices([bounds[dim] for dim in order]).reshape(len(order), prod(bounds.values()))
    return (trips.T @ strides).tolist()


def _instruction(name: str, options: dict[str, str], target: Target, col_major: bool) -> tuple[MatrixInstruction, int]:
    """The instruction, and how many of it are chained along K."""
    repeats = 1
    if virtual := re.fullmatch(r"VMFMA_F32_(\d+x\d+)x(\d+)_(\w+)", name):
        repeats = 2 if virtual[3] == "F16" else 1
        name = f"MFMA_F32_{virtual[1]}x{int(virtual[2]) // repeats}_{virtual[3]}"
    found = find_instruction(name, target)
    if found.scaled:
        found = found.with_formats(options["lhs_elem_type"], options["rhs_elem_type"])
    if col_major:
        shape, types = (found.n, found.m, found.k), (found.b, found.a, found.c)
        found = select_instruction(found.family, shape, types, target, blocks=found.blocks, scaled=found.scaled)
    return found, repeats


def _virtual_dense(name: str, target: Target) -> Kind:
    """Eight rows, each shared along k by two neighbouring lanes."""
    parts = re.fullmatch(r"VDMFMA_(\w+)_8x16x(64|128)x([12])_(\w+)", name)
    if not parts:
        raise InputError(f"{name} is not modelled")
    k = int(parts[2])
    dense = find_instruction(f"MFMA_{parts[1]}_16x16x{k // 4}_{parts[4]}", target)
    group, line = np.divmod(np.arange(64)[:, None], 16)
    holdings = (
        line // 2 * k + (2 * group + line % 2) * (k // 8) + np.arange(k // 8),
        (group * (k // 4) + np.arange(k // 4)) * 16 + line,
        (group * 2 + np.arange(2)) * 16 + line,
    )
    call = tuple(np.arange(each.shape[1]) for each in holdings)
    return Kind(dense, 64, False, ((8, k), (k, 16), (8, 16)), holdings, (call,), sparse_k=k // int(parts[3]))


def _layout(instruction: MatrixInstruction, operand: str, wave: int, repeats: int, halved: bool) -> Layout:
    """With `halved`, a lane of a single instruction holds a run from each half of K, as it holds two accumulators."""
    layout = instruction.layout(operand, wave)
    if operand not in "AB":
        return Layout(layout.lanes, tuple(digit for digit in layout.slots if digit.axis != "gap"), layout.bits)
    k, count = ("col" if operand == "A" else "row"), layout.slot_count * repeats
    runs = 2 if halved and repeats == 1 else 1
    lanes = tuple(digit._replace(stride=count // runs) if digit.axis == k else digit for digit in layout.lanes)
    slots = (Digit(k, count // runs), Digit(k, runs, instruction.k // 2))
    return Layout(lanes, tuple(digit for digit in slots if digit.size > 1), layout.bits)


def _data_tiled(
    instruction: MatrixInstruction, names: list[str], layouts: list[Layout], options: dict[str, str]
) -> Kind:
    calls = {d: int(options.get(f"intrinsics_{d}", options.get(f"unroll_{d}", 1))) for d in "mnk"}
    waves = {d: int(options.get(f"subgroups_{d}", options.get(f"unroll_{d}_to_subgroups", 1))) for d in "mnk"}
    if not 0 < prod(calls.values()) * prod(waves.values()) <= _MAX_UNROLL or instruction.blocks > 1:
        raise InputError(f"a data-tiled kind of several blocks, or of over {_MAX_UNROLL} instructions, is not modelled")

    def lists(option: str, index: int) -> bool:
        return str(index) in re.findall(r"\b\d+", options.get(option, ""))

    wave = layouts[0].wave
    threads = np.arange(wave * prod(waves.values()))
    shapes, holdings, pieces = [], [], []
    for index, (name, layout) in enumerate(zip(names, layouts)):
        dimensions = {"A": "mk", "B": "nk", "C": "mn"}[name[-1]]
        axes = _instruction_axes(layout, transposed=name[-1] == "B")
        for along in (1, 0):
            if (count := calls[dimensions[along]]) > 1:
                innermost_thread = max(at for at, axis in enumerate(axes) if axis.role == "thread")
                interleaved = lists(f"operands_interleaving_intrinsics_{dimensions[along]}", index)
                axes.insert(innermost_thread + 1 if interleaved else 0, _Axis("call", count, along, len(axes)))
        # Waves are numbered (m, n, k); those that differ only in a dimension that the operand lacks hold the same.
        sharers = {"mk": {"m": waves["n"]}, "mn": {"n" if waves["n"] > 1 else "m": waves["k"]}}.get(dimensions, {})
        for along in (1, 0):
            if (count := waves[dimensions[along]]) > 1:
                axes.insert(0, _Axis("thread", count, along, len(axes), sharers.get(dimensions[along], 1)))

        stored = sorted(axes, key=lambda axis: (axis.along, -axis.age)) if lists("unswizzled_operands", index) else axes
        shapes.append(tuple(axis.size for axis in stored))
        strides = {axis: prod(shapes[-1][at + 1 :]) for at, axis in enumerate(stored)}
        starts, rest = np.zeros_like(threads), threads
        for axis in reversed(axes):
            if axis.role == "thread":
                rest, digit = np.divmod(rest, axis.size * axis.sharers)
                starts += digit // axis.sharers * strides[axis]
        own = [axis for axis in stored if axis.role != "thread"]
        within = np.array([strides[axis] for axis in own], int) @ _all_indices([axis.size for axis in own])
        holdings.append(starts[:, None] + within)
        slots = np.arange(within.size).reshape([axis.size for axis in own])
        calls_first = sorted(range(len(own)), key=lambda at: own[at].role != "call")
        pieces.append(slots.transpose(calls_first).reshape(calls[dimensions[0]], calls[dimensions[1]], -1))

    order = [
        tuple(piece[{"A": (m, k), "B": (n, k), "C": (m, n)}[name[-1]]] for name, piece in zip(names, pieces))
        for m, n, k in product(*(range(calls[d]) for d in "mnk"))
    ]
    return Kind(instruction, wave, False, tuple(shapes), tuple(holdings), tuple(order))


def _instruction_axes(layout: Layout, transposed: bool) -> list[_Axis]:
    """Outermost first: the slots that are not neighbours in the matrix, the lanes, then those that are."""
    axes: list[_Axis] = []
    inner = [digit for digit in layout.slots if digit.stride == 1]
    for role, digits in (("slot", inner), ("thread", layout.lanes), ("slot", layout.slots[len(inner) :])):
        for digit in digits:
            along = 1 if digit.axis == "copy" else int((digit.axis == "col") != transposed)
            size, sharers = (1, digit.size) if digit.axis == "copy" else (digit.size, 1)
            axes.insert(0, _Axis(role, size, along, len(axes), sharers))
    return axes


def _all_indices(sizes: Sequence[int]) -> Array:
    return np.indices(sizes).reshape(len(sizes), prod(sizes))
