"""The complex dialect. Sums and products are those of MLIR's lowering; other functions round the true value."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir.constants import constant_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.numerics.complex import FUNCTIONS, evaluate
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, ComplexType, Type, dtype_of, vector_of

_EQUAL, _UNEQUAL = 1, 13  # predicates of arith.cmpf


@operation("complex.create")
def create(op: Op, build: Translator, real: Value, imaginary: Value) -> Value:
    return _joined(build, real, imaginary, op.result.type)


@operation("complex.constant")
def constant(op: Op, build: Translator) -> Value:
    real, imaginary = (constant_of(build, part, _part_of(op.result.type)) for part in op.attributes["value"])
    return _joined(build, real, imaginary, op.result.type)


@operation("complex.re", "complex.im")
def part(op: Op, build: Translator, value: Value) -> Value:
    return _parts(build, value)[op.name == "complex.im"]


@operation("complex.bitcast")
def bitcast(op: Op, build: Translator, value: Value) -> Value:
    return build.repack(value, op.result.type)


@operation("complex.neg", "complex.conj")
def negate(op: Op, build: Translator, value: Value) -> Value:
    real, imaginary = _parts(build, value)
    real = build.emit("arith.negf", real) if op.name == "complex.neg" else real
    return _joined(build, real, build.emit("arith.negf", imaginary), value.type)


@operation("complex.add", "complex.sub")
def add(op: Op, build: Translator, left: Value, right: Value) -> Value:
    real, imaginary = map(_arith(op, build, op.name[-3:]), _parts(build, left), _parts(build, right))
    return _joined(build, real, imaginary, left.type)


@operation("complex.mul")
def multiply(op: Op, build: Translator, left: Value, right: Value) -> Value:
    (a, b), (c, d) = _parts(build, left), _parts(build, right)
    plus, minus, times = (_arith(op, build, name) for name in ("add", "sub", "mul"))
    build.inexact(Level.ORDER_DEPENDENT)
    return _joined(build, minus(times(a, c), times(b, d)), plus(times(b, c), times(a, d)), left.type)


@operation("complex.eq", "complex.neq")
def compare(op: Op, build: Translator, left: Value, right: Value) -> Value:
    predicate, joint = (_EQUAL, "arith.andi") if op.name == "complex.eq" else (_UNEQUAL, "arith.ori")
    each = partial(build.emit, "arith.cmpf", type=I1, predicate=predicate)
    return build.emit(joint, *map(each, _parts(build, left), _parts(build, right)))


@operation(*(f"complex.{name}" for name in FUNCTIONS))
def approximate(op: Op, build: Translator, *operands: Value) -> Value:
    def compute(*arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return evaluate(op.name.removeprefix("complex."), *arrays).astype(dtype)

    dtype = dtype_of(op.result.type)
    build.inexact(Level.APPROXIMATE)
    return build.elementwise(compute, *operands, type=op.result.type)


def _arith(op: Op, build: Translator, name: str) -> Callable[[Value, Value], Value]:
    return partial(build.emit, f"arith.{name}f", **op.attributes)


def _parts(build: Translator, value: Value) -> list[Value]:
    part = _part_of(value.type)
    pair = build.repack(value, vector_of((2,), part))
    return [build.move(Opcode.EXTRACT, pair, type=part, immediate=(index,)) for index in (0, 1)]


def _joined(build: Translator, real: Value, imaginary: Value, type: Type) -> Value:
    return build.repack(indices.concatenate(build, real, imaginary), type)


def _part_of(type: Type) -> Type:
    if not isinstance(type, ComplexType):
        raise InputError(f"it needs complex<f32> or complex<f64>, not {type}")
    return type.part
