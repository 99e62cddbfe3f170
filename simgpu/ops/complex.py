"""The complex dialect. Sums and products are those of MLIR's lowering; other functions round the true value."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute
from simgpu.engine.values import Register, dtype_of, vector_of
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import COMPLEX_PARTS, I1, Type
from simgpu.numerics.dtypes import Array
from simgpu.ops.constants import constant_of
from simgpu.ops.registry import operation

_NAMED_ALIKE = "abs angle cos exp expm1 log log1p pow sign sin sqrt tan tanh"
_APPROXIMATE: dict[str, Compute] = {f"complex.{name}": getattr(np, name) for name in _NAMED_ALIKE.split()} | {
    "complex.div": np.divide,
    "complex.rsqrt": lambda values: 1 / np.sqrt(values),
}
_EQUAL, _UNEQUAL = 1, 13  # predicates of arith.cmpf


@operation("complex.create")
def create(op: Op, code: Code, real: Register, imaginary: Register) -> Register:
    return _joined(code, real, imaginary, op.result.type)


@operation("complex.constant")
def constant(op: Op, code: Code) -> Register:
    real, imaginary = (constant_of(code, part, COMPLEX_PARTS[op.result.type]) for part in op.attributes["value"])
    return _joined(code, real, imaginary, op.result.type)


@operation("complex.re", "complex.im")
def part(op: Op, code: Code, value: Register) -> Register:
    return _parts(code, value)[op.name == "complex.im"]


@operation("complex.bitcast")
def bitcast(op: Op, code: Code, value: Register) -> Register:
    return code.repack(value, op.result.type)


@operation("complex.neg", "complex.conj")
def negate(op: Op, code: Code, value: Register) -> Register:
    real, imaginary = _parts(code, value)
    real = code.emit("arith.negf", real) if op.name == "complex.neg" else real
    return _joined(code, real, code.emit("arith.negf", imaginary), value.type)


@operation("complex.add", "complex.sub")
def add(op: Op, code: Code, left: Register, right: Register) -> Register:
    real, imaginary = map(_arith(op, code, op.name[-3:]), _parts(code, left), _parts(code, right))
    return _joined(code, real, imaginary, left.type)


@operation("complex.mul")
def multiply(op: Op, code: Code, left: Register, right: Register) -> Register:
    (a, b), (c, d) = _parts(code, left), _parts(code, right)
    plus, minus, times = (_arith(op, code, name) for name in ("add", "sub", "mul"))
    code.inexact(Level.ORDER_DEPENDENT)
    return _joined(code, minus(times(a, c), times(b, d)), plus(times(b, c), times(a, d)), left.type)


@operation("complex.eq", "complex.neq")
def compare(op: Op, code: Code, left: Register, right: Register) -> Register:
    predicate, joint = (_EQUAL, "arith.andi") if op.name == "complex.eq" else (_UNEQUAL, "arith.ori")
    each = partial(code.emit, "arith.cmpf", type=I1, predicate=predicate)
    return code.emit(joint, *map(each, _parts(code, left), _parts(code, right)))


@operation(*_APPROXIMATE)
def approximate(op: Op, code: Code, *operands: Register) -> Register:
    def compute(*arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return _APPROXIMATE[op.name](*(each.astype(np.clongdouble) for each in arrays)).astype(dtype)

    dtype = dtype_of(op.result.type)
    code.inexact(Level.APPROXIMATE)
    return code.elementwise(compute, *operands, type=op.result.type)


def _arith(op: Op, code: Code, name: str) -> Callable[[Register, Register], Register]:
    return partial(code.emit, f"arith.{name}f", **op.attributes)


def _parts(code: Code, value: Register) -> list[Register]:
    part = COMPLEX_PARTS[value.type]
    pair = code.repack(value, vector_of((2,), part))
    return [code.move(partial(np.take, indices=index, axis=-1), pair, type=part) for index in (0, 1)]


def _joined(code: Code, real: Register, imaginary: Register, type: Type) -> Register:
    def pair(*parts: Array) -> Array:
        return np.stack(np.broadcast_arrays(*parts), axis=-1)

    return code.repack(code.move(pair, real, imaginary, type=vector_of((2,), real.type)), type)
