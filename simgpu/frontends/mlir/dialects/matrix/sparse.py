"""The sparse MFMAs, whose A keeps two of every four k, and IREE's use of them for dense matrices of eight rows.

The kept products are summed as the dense instruction of half the K would sum them. That is assumed.
A lane holds consecutive k of A. Of B it holds a run of 16 bytes or, in gfx950's wider forms, two, K/2 apart.
"""

import re
from functools import partial

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.matrix.immediates import number, split_immediates
from simgpu.frontends.mlir.dialects.matrix.issue import operand_type, select
from simgpu.frontends.mlir.dialects.matrix.kinds import Kind
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.machine.matrix import MatrixInstruction, select_instruction, type_bits
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.matrices import multiply
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I32, IntegerType, VectorType
from simgpu.program.values import THREAD_AXES

_WAVE = 64
_RUN_BITS = 128
_FIRST_TWO, _LAST_TWO = 0x44444444, 0xEEEEEEEE  # index words that keep those of every four k


@operation("amdgpu.sparse_mfma")
def sparse_mfma(op: Op, build: Translator, a: Value, b: Value, c: Value, index: Value) -> Value:
    shape = tuple(int(op.attributes[name]) for name in "mnk")
    dense = _dense(build, shape, (str(a.element), str(b.element), str(c.element)))
    return _issue(build, dense, shape[2], a, b, c, index, _index_set(op))


@operation("rocdl.smfmac.*")
def smfmac(op: Op, build: Translator, *operands: Value) -> Value:
    """LLVM's reader takes a last `.f16`, `.bf16` or `.i8` for an overload's suffix, so the operands may have to say."""
    name = re.fullmatch(r"rocdl\.smfmac\.(f32|i32)\.(\d+)x(\d+)x(\d+)(?:\.(fp8|bf8)\.(fp8|bf8)|\.\w+)?", op.name)
    if not name:
        raise op.error("there is no such instruction")
    op, (a, b, c, index) = split_immediates(op, operands, "_ _ _ _ cbsz abid")
    own = "i8" if name[1] == "i32" else "f16" if str(a.element) == "f16" else "bf16"
    types = [getattr(build.target, each) if each else own for each in name.groups()[4:]]
    shape = tuple(map(int, name.groups()[1:4]))
    dense = _dense(build, shape, (types[0], types[1], name[1]))
    return _issue(build, dense, shape[2], a, b, c, index, _index_set(op))


@operation("amdgpu.sparse_wmma", "rocdl.swmmac.*")
def sparse_wmma(op: Op, build: Translator, *operands: Value) -> None:
    raise op.error("sparse WMMA instructions are not modelled")


def _dense(build: Translator, shape: tuple[int, ...], types: tuple[str, str, str]) -> MatrixInstruction:
    """That of half the K. The 8-bit floats have none over 32 products, so two are chained."""
    m, n, k = shape
    bits = type_bits(types[0]) * k * m // 2 // _WAVE  # of a lane's A
    if bits not in (64, 128) or type_bits(types[0]) > 16:
        raise InputError(f"no sparse MFMA is {m}x{n}x{k} of {types[0]}")
    build.target.require("sparse_mfma" if bits == 64 else "wide_sparse_mfma", "that sparse MFMA")
    chained = 2 if bits == 128 and types[0].startswith("f8") else 1
    return select_instruction("mfma", (m, n, k // 2 // chained), types, build.target)


def virtual_dense(build: Translator, kind: Kind, a: Value, b: Value, c: Value) -> Value:
    """IREE's VDMFMA. Even lanes give the first two of every four k, odd lanes the rest; then rows add in pairs."""
    k, count, half = kind.sparse_k, kind.sparse_k // 8, b.shape[0] // 2
    dense = _dense(build, (16, 16, k), (kind.instruction.a, kind.instruction.b, kind.instruction.c))
    index = build.constant_array(np.tile(np.array([_FIRST_TWO, _LAST_TWO], np.uint32), (1, 1, _WAVE // 2)), I32)
    wide = VectorType((4,), c.element)
    d = build.move(lambda c: np.stack([c, np.zeros_like(c)], -1).reshape(*c.shape[:-1], -1), c, type=wide)
    for start in range(0, half, count):
        slots = (np.arange(start, start + count, 2)[:, None] + [0, 1, half, half + 1]).ravel()
        part = build.move(partial(np.take, indices=slots, axis=-1), b, type=VectorType(slots.shape, b.element))
        d = _issue(build, dense, k, select(build, a, start, count), part, d, index, 0)
    rows = [build.move(partial(np.take, indices=slots, axis=-1), d, type=c.type) for slots in ([0, 2], [1, 3])]
    if isinstance(c.element, IntegerType):
        return build.emit("arith.addi", *rows)
    build.inexact(Level.ORDER_DEPENDENT)  # IREE moves this sum out of any loop
    return build.emit("arith.addf", *rows)


def _index_set(op: Op) -> int:
    return 0 if number(op, "cbsz") else number(op, "abid")


def _issue(
    build: Translator, dense: MatrixInstruction, k: int, a: Value, b: Value, c: Value, index: Value, index_set: int
) -> Value:
    """A lane's index word holds as many sets as fit, each of two bits for every element of its A."""
    build.inexact(Level.ASSUMED)
    count, (group, line) = k // 2 * dense.m // _WAVE, np.divmod(np.arange(_WAVE)[:, None], dense.m)
    a = build.repack(a, VectorType((count,), operand_type(build, dense, "A").element))
    b = build.repack(b, VectorType((2 * count,), operand_type(build, dense, "B").element))
    run = _RUN_BITS // type_bits(dense.b)
    half, within = np.divmod(np.arange(2 * count), run)
    ks = half * (k // 2) + group * run + within
    coordinates = (line, 2 * (group * count + np.arange(count))), (ks, line), (line, group)
    layouts = [np.stack(np.broadcast_arrays(0, *each), -1) for each in coordinates]
    layouts.insert(2, dense.layout("C").coords)
    shifts = (2 * count * index_set % 32 + 2 * np.arange(count)).astype(np.uint32)
    operands = a, b, build.repack(c, operand_type(build, dense, "C")), build.repack(index, VectorType((1,), I32))
    d = build.matrix(
        partial(_product, dense, shifts, np.argsort(ks[:: dense.m], axis=None)),
        *operands,
        instruction=dense,
        layouts=layouts,
    )
    return build.repack(d, c.type)


def _product(dense: MatrixInstruction, shifts: Array, places: Array, *operands: Array) -> Array:
    """Each row of A picks its own rows of B, so each is a product of its own. `places` orders a column's slots by k."""
    waves = np.broadcast_shapes(*(each.shape[: THREAD_AXES - 1] for each in operands))
    a, b, c, index = (np.broadcast_to(each, (*waves, _WAVE, each.shape[-1])) for each in operands)

    def by_line(values: Array) -> Array:
        return values.reshape(*waves, -1, dense.m, values.shape[-1]).swapaxes(-2, -3).reshape(*waves, dense.m, -1)

    kept = by_line(index >> shifts & 3) + np.arange(len(shifts) * _WAVE // dense.m) // 2 * 4
    picked = np.take_along_axis(by_line(b).swapaxes(-1, -2)[..., None, :, :], places[kept][..., None], axis=-2)
    _, rows, columns = np.moveaxis(dense.layout("C").coords, -1, 0)
    whole = np.empty((*waves, dense.m, 1, dense.n), c.dtype)
    whole[..., rows, 0, columns] = c
    return multiply(dense, by_line(a)[..., None, :], picked, whole)[..., rows, 0, columns]
