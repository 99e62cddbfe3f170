"""Integers of more than 64 bits, which optimisers make from vectors and from wide products."""

import operator
from collections.abc import Callable

import numpy as np

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Value
from simgpu.program.types import dtype_of, width_of

# Name: the function, and whether it reads its operands as signed.
_FUNCTIONS: dict[str, tuple[Callable[..., int], bool]] = {
    "llvm.add": (operator.add, False),
    "llvm.sub": (operator.sub, False),
    "llvm.mul": (operator.mul, False),
    "llvm.and": (operator.and_, False),
    "llvm.or": (operator.or_, False),
    "llvm.xor": (operator.xor, False),
    "llvm.shl": (operator.lshift, False),
    "llvm.lshr": (operator.rshift, False),
    "llvm.ashr": (operator.rshift, True),
    "llvm.trunc": (int, False),
    "llvm.zext": (int, False),
    "llvm.sext": (int, True),
}


def compute(op: Op, build: Translator, *operands: Value) -> Value:
    old, new, dtype = width_of(operands[0].type), width_of(op.result.type), dtype_of(op.result.type)
    if op.name == "llvm.icmp":
        predicate = INTEGER_PREDICATES[op.attributes["predicate"]]
        function, is_signed = getattr(operator, predicate[-2:]), predicate[0] == "s"
    elif op.name in _FUNCTIONS:
        function, is_signed = _FUNCTIONS[op.name]
    else:
        raise op.error("it is not modelled on integers of more than 64 bits")
    shifts = function in (operator.lshift, operator.rshift)

    def one(*elements: np.generic) -> bytes:
        numbers = [int.from_bytes(element.tobytes(), "little") for element in elements]
        if is_signed:
            numbers = [number - (number >> old - 1 << old) for number in numbers]
        if shifts:
            numbers[1] %= old
        return (function(*numbers) % (1 << new)).to_bytes(dtype.itemsize, "little")

    def each(*arrays: Array) -> Array:
        whole = np.broadcast_arrays(*arrays)
        return np.frombuffer(b"".join(map(one, *(array.flat for array in whole))), dtype).reshape(whole[0].shape)

    return build.elementwise(each, *operands, type=op.result.type)
