"""`simgpu.mma`."""

from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction, find_instruction, type_bits
from simgpu.machine.targets import all_targets, find_target, who_has
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.numerics.matrix.matrices import multiply
from simgpu.numerics.matrix.plans import Mode, dtype_of
from simgpu.numerics.matrix.sparse import multiply_sparse
from simgpu.runtime.arguments import array_of
from simgpu.runtime.counts import host_threads

_ARGUMENTS = {"A": "a", "B": "b", "C": "c", "scale_A": "a_scale", "scale_B": "b_scale", "index": "index"}


def mma(
    instruction: str,
    a: Any,
    b: Any,
    c: Any = None,
    *,
    target: str,
    a_scale: Any = None,
    b_scale: Any = None,
    index: Any = None,
    clamp: bool = False,
    threads: int | None = None,
) -> Array:
    """`a @ b + c` with the bits that a matrix instruction gives. It is named as in the ISA, ROCDL or IREE.

    `a` is [..., M, K], `b` [..., K, N] and `c` [..., M, N], or zero if left out. Leading axes broadcast, and serve as
    the blocks of a multi-block instruction. K is any multiple of the instruction's, which is chained in ascending k.

    The arrays have the instruction's types, and are never converted. An unsigned array is raw bits, except for WMMA's
    iu8 and iu4, where it is unsigned; `clamp` makes those saturate. f8f6f4 takes its formats from `a` and `b`, and
    its scaled forms take E8M0 scales for each 32 k: `a_scale` [..., M, K/32] and `b_scale` [..., K/32, N].

    A sparse instruction's `a` is [..., M, K/2]: two of every four k. `index` gives each one's place, from 0 to 3.
    """
    found = find_instruction(instruction, find_target(target))
    given = {"A": a, "B": b, "C": c, "scale_A": a_scale, "scale_B": b_scale, "index": index}
    arrays = {
        name: array_of(each, _ARGUMENTS[name]) for name, each in given.items() if each is not None or name in "AB"
    }
    scales = len(arrays.keys() & {"scale_A", "scale_B"})
    if found.scaled and not scales and not instruction.lower().startswith(("v_", "mfma_scale")):
        found = found.without_scales()  # ROCDL has one name for both
    if scales != 2 * found.scaled:
        raise InputError(f"{found} takes {'both a_scale and b_scale' if found.scaled else 'no scales'}")
    if found.sparse == (index is None):
        raise InputError(f"{found} takes {'an index for each element of a' if found.sparse else 'no index'}")
    if clamp and "clamp" not in found.modifiers:
        raise InputError(f"{found} has no clamp")
    if found.formats:
        found = found.with_formats(*(FLOAT_NAMES.get(arrays[name].dtype, found.type_of(name)) for name in "AB"))

    signed = ["signedness" not in found.modifiers or not arrays[name].dtype.name.startswith("u") for name in "AB"]
    operands = [_checked(found, name, each) for name, each in arrays.items()]
    if c is None:
        operands.insert(2, np.zeros(arrays["A"].shape[-2:-1] + arrays["B"].shape[-1:], dtype_of(found.c)))
    _check_shapes(found, operands)
    product = multiply_sparse if found.sparse else multiply
    d = product(found, *operands, mode=Mode(signed[0], signed[1], clamp), threads=host_threads(threads))
    return d.view(np.int32 if found.c == "i32" else dtype_of(found.c))


def _checked(instruction: MatrixInstruction, operand: str, array: Array) -> Array:
    argument, wanted = _ARGUMENTS[operand], instruction.type_of(operand)
    if array.ndim < 2:
        raise InputError(f"{argument} must be a matrix or a stack of them, but has the shape {array.shape}")
    if operand == "index":
        if array.dtype.kind not in "iu" or ((array < 0) | (array > 3)).any():
            raise InputError("index must hold integers from 0 to 3")
        return array.astype(np.uint8)
    dtype, bits = dtype_of(wanted), type_bits(wanted)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    integers = ("int4", "uint4", "int8") if wanted == "i4" else (f"int{bits}",) if wanted[0] == "i" else ()
    if array.dtype.name not in (dtype.name, f"uint{dtype.itemsize * 8}", *integers):
        expected = integers[0] if integers else dtype.name
        owners = [chip for chip in all_targets() if FLOAT_NAMES.get(array.dtype, "") in (chip.fp8, chip.bf8)]
        foreign = owners and instruction.target not in owners
        advice = f"; {instruction.target} does not have that type, but {who_has(owners)}" if foreign else ""
        raise InputError(f"{argument} is {array.dtype.name}, but {instruction} takes {expected}{advice}")
    if bits < 8 and array.dtype.name in ("int8", "uint8") and array.size:
        low = -(1 << bits - 1) if array.dtype.name == "int8" else 0
        if array.min() < low or array.max() >= low + (1 << bits):
            raise InputError(f"{argument} has values that do not fit {bits} bits; give one element to a byte")
    return array


def _check_shapes(instruction: MatrixInstruction, operands: list[Array]) -> None:
    (m, k), n = operands[0].shape[-2:], operands[1].shape[-1]
    if k % instruction.products or not k:
        raise InputError(f"a has {k} columns, but {instruction} needs a multiple of {instruction.products}")
    shapes = [(m, k), (k, n), (m, n), (m, k // SCALE_BLOCK), (k // SCALE_BLOCK, n)]
    if instruction.sparse:
        shapes = [(m, k), (2 * k, n), (m, n), (m, k)]
    for argument, array, shape in zip(map(_ARGUMENTS.get, instruction.operands), operands, shapes):
        if array.shape[-2:] != shape:
            raise InputError(f"{argument} has the shape {array.shape}, but must end in {shape}")
    try:
        np.broadcast_shapes(*(array.shape[:-2] for array in operands))
    except ValueError:
        shown = ", ".join(str(array.shape) for array in operands)
        raise InputError(f"the leading axes of {shown} do not broadcast") from None
