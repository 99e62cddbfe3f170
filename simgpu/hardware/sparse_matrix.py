"""The sparse MFMAs, whose A keeps two of every four k.

The kept products are summed as the dense instruction of half the K would sum them. That is assumed.
A lane holds consecutive k of A. Of B it holds a run of 16 bytes or, in gfx950's wider forms, two, K/2 apart.
"""

from functools import partial

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.matrix import operand_type
from simgpu.machine.matrix import MatrixInstruction, select_instruction, type_bits
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.matrices import multiply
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
    """A lane's index word holds as many sets as fit, each of two bits for every element of its A."""
    build.inexact(Level.ASSUMED)
    count, (group, line) = k // 2 * dense.m // WAVE, np.divmod(np.arange(WAVE)[:, None], dense.m)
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
    a, b, c, index = (np.broadcast_to(each, (*waves, WAVE, each.shape[-1])) for each in operands)

    def by_line(values: Array) -> Array:
        return values.reshape(*waves, -1, dense.m, values.shape[-1]).swapaxes(-2, -3).reshape(*waves, dense.m, -1)

    kept = by_line(index >> shifts & 3) + np.arange(len(shifts) * WAVE // dense.m) // 2 * 4
    picked = np.take_along_axis(by_line(b).swapaxes(-1, -2)[..., None, :, :], places[kept][..., None], axis=-2)
    _, rows, columns = np.moveaxis(dense.layout("C").coords, -1, 0)
    whole = np.empty((*waves, dense.m, 1, dense.n), c.dtype)
    whole[..., rows, 0, columns] = c
    return multiply(dense, by_line(a)[..., None, :], picked, whole)[..., rows, 0, columns]
