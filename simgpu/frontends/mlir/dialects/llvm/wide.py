"""Integers of more than 64 bits, which optimisers make from vectors and from wide products."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.numerics.dtypes import Array
from simgpu.program.arithmetic import MAX_WIDTH
from simgpu.program.poison import Flag, Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import IntegerType, Type, dtype_of, element_of, width_of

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


def is_wide(type: Type) -> bool:
    return isinstance(element_of(type), IntegerType) and width_of(type) > MAX_WIDTH


def compute(op: Op, build: Translator, flags: Flag, *operands: Value) -> Value:
    old, new, dtype = width_of(operands[0].type), width_of(op.result.type), dtype_of(op.result.type)
    if op.name == "llvm.icmp":
        predicate = INTEGER_PREDICATES[op.attributes["predicate"]]
        function, is_signed = getattr(operator, predicate[-2:]), predicate[0] == "s"
    elif op.name in _FUNCTIONS:
        function, is_signed = _FUNCTIONS[op.name]
    else:
        raise op.error("it is not modelled on integers of more than 64 bits")
    shifts = function in (operator.lshift, operator.rshift)

    def one(*numbers: int) -> int:
        first, *rest = (signed(number, old) if is_signed else number for number in numbers)
        return function(first, *(number % old for number in numbers[1:]) if shifts else rest) % (1 << new)

    def wraps(read: Callable[[int, int], int], *numbers: int) -> bool:
        first, *rest = numbers
        exact = function(read(first, old), *(number % old if shifts else read(number, old) for number in rest))
        return exact != read(one(*numbers), new)

    tests: dict[Flag, tuple[Callable[..., bool], str]] = {
        Flag.IN_RANGE: (lambda _, amount: amount >= old, f"it is a shift of {old} bits by {old} or more"),
        Flag.NSW: (partial(wraps, signed), f"it overflows as a signed i{new}, despite `nsw`"),
        Flag.NUW: (partial(wraps, lambda number, _: number), f"it overflows as an unsigned i{new}, despite `nuw`"),
        Flag.EXACT: (lambda a, amount: a % (1 << amount % old) != 0, "an `exact` shift drops a set bit"),
        Flag.DISJOINT: (lambda a, b: a & b != 0, "the operands of a `disjoint` or share a set bit"),
        Flag.NNEG: (lambda a: signed(a, old) < 0, "an operand marked `nneg` is negative"),
        Flag.SAMESIGN: (lambda a, b: signed(a ^ b, old) < 0, "its operands differ in sign, despite `samesign`"),
    }
    flags = flags if shifts else flags & ~Flag.IN_RANGE
    undefined = [
        Undefined(partial(each, test, np.dtype(bool)), why) for flag, (test, why) in tests.items() if flag in flags
    ]
    return build.elementwise(partial(each, one, dtype), *operands, type=op.result.type, undefined=undefined)


def signed(number: int, width: int) -> int:
    return number - (number >> width - 1 << width)


def each(function: Callable[..., int], dtype: np.dtype[Any], *arrays: Array) -> Array:
    whole = np.broadcast_arrays(*arrays)
    numbers = ((int.from_bytes(element.tobytes(), "little") for element in array.flat) for array in whole)
    octets = b"".join(result.to_bytes(dtype.itemsize, "little") for result in map(function, *numbers))
    return np.frombuffer(octets, dtype).reshape(whole[0].shape)
