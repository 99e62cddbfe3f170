"""The sparse MFMAs and WMMAs, whose A keeps two of every four k.

The kept products are summed as the dense instruction of half the K would sum them. That is assumed.
A lane's index word holds as many sets as fit, each of two bits for every element of its A.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.matrix import operand_type
from simgpu.hardware.mode import saturates
from simgpu.machine.matrix import MatrixInstruction, select_instruction, type_bits
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.matrices import multiply
from simgpu.numerics.matrix.plans import Mode
from simgpu.program.builder import Builder
from simgpu.program.ssa import Value
from simgpu.program.types import I32, VectorType
from simgpu.program.values import THREAD_AXES

WAVE = 64
_RUN_BITS = 128


def dense_instruction(build: Builder, shape: tuple[int, ...], types: tuple[str, str, str]) -> MatrixInstruction:
    """That of half the K. The 8-bit floats have none over 32 products, so two are chained."""
    m, n, k = shape
    bits = type_bits(types[0]) * k * m // 2 // WAVE  # of a lane's A
    if bits not in (64, 128) or type_bits(types[0]) > 16:
        raise InputError(f"no sparse MFMA is {m}x{n}x{k} of {types[0]}")
    build.target.require("sparse_mfma" if bits == 64 else "wide_sparse_mfma", "that sparse MFMA")
    chained = 2 if bits == 128 and types[0].startswith("f8") else 1
    return select_instruction("mfma", (m, n, k // 2 // chained), types, build.target)


def index_set(cbsz: int, abid: int) -> int:
    return 0 if cbsz else abid


def issue(
    build: Builder, dense: MatrixInstruction, k: int, a: Value, b: Value, c: Value, index: Value, index_set: int
) -> Value:
    """An MFMA. A lane holds consecutive k of A; of B, a run of 16 bytes or, in gfx950's wider forms, two, K/2 apart."""
    count, (group, line) = k // 2 * dense.m // WAVE, np.divmod(np.arange(WAVE)[:, None], dense.m)
    run = _RUN_BITS // type_bits(dense.b)
    half, within = np.divmod(np.arange(2 * count), run)
    of_a, of_b = (line, group * count + np.arange(count)), (half * (k // 2) + group * run + within, line)
    layouts = [np.stack(np.broadcast_arrays(0, *each), -1) for each in (of_a, of_b)]
    return _issue(build, dense, layouts, (a, b, c, index), index_set, Mode())


def issue_wmma(build: Builder, dense: MatrixInstruction, *operands: Value, index_set: int, mode: Mode) -> Value:
    """Of A, B, C and the index. A lies as in the dense instruction, and B has two elements for each of that one's.

    In wave64 the shorter form for i4 is the exception: its A leaves half the lanes out, and its B lies as that of i8.
    """
    like_b = dense
    if (dense.b, dense.k) == ("i4", 16):
        like_b = select_instruction("wmma", (dense.m, dense.n, dense.k), ("i8", "i8", dense.c), build.target)
    of_b = like_b.layout("B", build.wave).coords.repeat(2, axis=1)
    of_b[..., 1] = 2 * of_b[..., 1] + np.arange(of_b.shape[1]) % 2
    return _issue(build, dense, [dense.layout("A", build.wave).coords, of_b], operands, index_set, mode)


def _issue(
    build: Builder, dense: MatrixInstruction, layouts: list[Array], values: Sequence[Value], index_set: int, mode: Mode
) -> Value:
    """`layouts` are those of A, whose k counts the elements that are kept, and of B."""
    build.inexact(Level.ASSUMED)
    layouts, count = [*layouts, dense.layout("C", build.wave).coords], layouts[0].shape[1]
    types = [VectorType(at.shape[1:2], operand_type(build, dense, name).element) for at, name in zip(layouts, "ABC")]
    operands = map(build.repack, values, (*types, VectorType((1,), I32)))
    shifts = (2 * count * index_set % 32 + 2 * np.arange(count)).astype(np.uint32)
    product = partial(_product, dense, mode._replace(fp16_overflow=saturates(build)), shifts, layouts)
    of_a = np.where(layouts[0] < 0, -1, layouts[0] * [1, 1, 2]).astype(layouts[0].dtype)
    d = build.matrix(product, *operands, instruction=dense, layouts=[of_a, *layouts[1:], layouts[0][:, :1]])
    return build.repack(d, values[2].type)


def _product(dense: MatrixInstruction, mode: Mode, shifts: Array, layouts: list[Array], *operands: Array) -> Array:
    """Each row of A picks its own rows of B, so each is a product of its own."""
    waves = np.broadcast_shapes(*(each.shape[: THREAD_AXES - 1] for each in operands))

    def matrix(values: Array, layout: Array) -> Array:
        held = layout[..., 0] >= 0
        _, rows, columns = layout[held].T
        whole = np.empty((*waves, rows.max() + 1, columns.max() + 1), values.dtype)
        whole[..., rows, columns] = np.broadcast_to(values, waves + held.shape)[..., held]
        return whole

    a, b, c = map(matrix, operands[:3], layouts)
    kept = matrix(operands[3] >> shifts & 3, layouts[0]) + np.arange(a.shape[-1]) // 2 * 4
    picked = np.take_along_axis(b[..., None, :, :], kept[..., None], axis=-2)
    _, rows, columns = np.moveaxis(layouts[2], -1, 0)
    return multiply(dense, a[..., None, :], picked, c[..., None, :], mode=mode)[..., rows, 0, columns]
