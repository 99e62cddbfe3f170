"""Vector code, written like NumPy and emitted as LLVM IR.

Numba's own loops vectorise or not as LLVM sees fit, and take seconds to compile. Spelling the vectors out is several
times faster on both counts. Every operation is plain IEEE with no fast-math flag, so each host gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

WIDTH = 16  # lanes of a vector: several host registers, so that their latencies overlap

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

Operand: TypeAlias = "Value | float"


def _binary(on_integers: str, on_floats: str = "") -> Callable[[Value, Operand], Value]:
    def operator(self: Value, other: Operand) -> Value:
        emit = getattr(self.builder, on_floats if self.is_float else on_integers)
        return self.new(emit(self.ir, self.like(other).ir))

    return operator


def _comparison(relation: str) -> Callable[[Value, Operand], Value]:
    def operator(self: Value, other: Operand) -> Value:
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.new(emit(relation, self.ir, self.like(other).ir))

    return operator


class Value:
    """A scalar or a vector. Integers are signed, and every comparison with a NaN is false."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value
        self.is_vector = isinstance(value.type, ir.VectorType)
        self.element = value.type.element if self.is_vector else value.type
        self.is_float = self.element in (F32, F64)

    __add__, __sub__, __mul__ = _binary("add", "fadd"), _binary("sub", "fsub"), _binary("mul", "fmul")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __truediv__ = _binary("shl"), _binary("sdiv", "fdiv")
    __lt__, __gt__, __ge__ = _comparison("<"), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __rshift__(self, amount: Operand) -> Value:
        """Floors. An amount past the width shifts everything out."""
        amount = amount.call("umin", self.element.width - 1) if isinstance(amount, Value) else self.like(amount)
        return self.new(self.builder.ashr(self.ir, amount.ir))

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __invert__(self) -> Value:
        return self.new(self.builder.not_(self.ir))

    def __abs__(self) -> Value:
        return self.call("fabs")

    def new(self, value: Any) -> Value:
        return Value(self.builder, value)

    def like(self, other: Operand) -> Value:
        """A number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        constant = ir.Constant(self.element, other)
        return self.new(ir.Constant(self.ir.type, [constant] * WIDTH) if self.is_vector else constant)

    def call(self, intrinsic: str, *others: Operand) -> Value:
        """One of LLVM's intrinsics whose operands and result all have this type."""
        operands = [self.ir, *(self.like(other).ir for other in others)]
        suffix = f"v{WIDTH}" * self.is_vector + self.element.intrinsic_name
        signature = ir.FunctionType(self.ir.type, [self.ir.type] * len(operands))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{intrinsic}.{suffix}")
        return self.new(self.builder.call(function, operands))

    def to(self, element: Any) -> Value:
        """Floats round to nearest even, or towards zero into integers."""
        if element == self.element:
            return self
        if self.is_float:
            cast = "fpext" if element == F64 else "fptrunc" if element == F32 else "fptosi"
        else:
            cast = "sitofp" if element in (F32, F64) else "sext" if element.width > self.element.width else "trunc"
        return self.new(getattr(self.builder, cast)(self.ir, self._of(element)))

    def view(self, element: Any) -> Value:
        return self.new(self.builder.bitcast(self.ir, self._of(element)))

    @property
    def bits(self) -> Value:
        return self.view(I64 if self.element == F64 else I32)

    def is_nan(self) -> Value:
        return ~self.equals(self)

    def is_finite(self) -> Value:
        return abs(self) < float("inf")

    def any(self) -> Value:
        return self.new(self.builder.bitcast(self.ir, ir.IntType(WIDTH))).differs(0)

    def splat(self) -> Value:
        first = vector_of([self])
        return first.shuffle(first, [0] * WIDTH)

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """Those lanes of this vector followed by the other."""
        return self.new(self.builder.shuffle_vector(self.ir, other.ir, ir.VectorType(I32, len(lanes))(list(lanes))))

    def scalars(self) -> list[Value]:
        return [self.new(self.builder.extract_element(self.ir, I32(lane))) for lane in range(WIDTH)]

    def _of(self, element: Any) -> Any:
        return ir.VectorType(element, self.ir.type.count) if self.is_vector else element


class Memory:
    """An array of scalars."""

    def __init__(self, builder: Any, pointer: Any, element: Any) -> None:
        self.builder, self.pointer, self.element = builder, pointer, element

    @staticmethod
    def at(address: Value, element: Any) -> Memory:
        return Memory(address.builder, address.builder.inttoptr(address.ir, element.as_pointer()), element)

    @staticmethod
    def on_stack(builder: Any, element: Any, size: int) -> Memory:
        pointer = cgutils.alloca_once(builder, element, size)
        pointer.align = 64
        return Memory(builder, pointer, element)

    def view(self, element: Any) -> Memory:
        return Memory(self.builder, self.builder.bitcast(self.pointer, element.as_pointer()), element)

    def __add__(self, index: Value | int) -> Memory:
        index = index.ir if isinstance(index, Value) else I64(index)
        return Memory(self.builder, self.builder.gep(self.pointer, [index]), self.element)

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self.builder, self.builder.load((self + index).pointer, align=1))

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self.builder.store(value.ir, self.builder.bitcast((self + index).pointer, value.ir.type.as_pointer()), align=1)

    def vector(self, index: Value | int, width: int = WIDTH) -> Value:
        pointer = self.builder.bitcast((self + index).pointer, ir.VectorType(self.element, width).as_pointer())
        return Value(self.builder, self.builder.load(pointer, align=1))


def vector_of(scalars: Sequence[Value]) -> Value:
    first = scalars[0]
    vector = ir.VectorType(first.element, WIDTH)(None)
    for lane, scalar in enumerate(scalars):
        vector = first.builder.insert_element(vector, scalar.ir, I32(lane))
    return first.new(vector)


def where(condition: Value, chosen: Operand, otherwise: Value) -> Value:
    return condition.new(condition.builder.select(condition.ir, otherwise.like(chosen).ir, otherwise.ir))


def maximum(first: Value, second: Operand) -> Value:
    return where(first > second, first, first.like(second))


def minimum(first: Value, second: Operand) -> Value:
    return where(first < second, first, first.like(second))


def rarely(condition: Value, compute: Callable[[], Value], otherwise: Value) -> Value:
    """Like `where` on a scalar condition, but `compute` costs nothing while that is false."""
    builder = condition.builder
    before = builder.block
    with builder.if_then(condition.ir, likely=False):
        computed, inside = compute(), builder.block
    merged = builder.phi(otherwise.ir.type)
    merged.add_incoming(otherwise.ir, before)
    merged.add_incoming(computed.ir, inside)
    return condition.new(merged)


@contextmanager
def loop(stop: Value, step: int = 1) -> Iterator[Value]:
    """Never unrolled or vectorised further, which would only lengthen compilation."""
    builder = stop.builder
    with cgutils.for_range_slice(builder, I64(0), stop.ir, I64(step)) as (index, _):
        yield stop.new(index)
        latch = builder.block
    hint = builder.module.add_metadata(["llvm.loop.disable_nonforced"])
    identity = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    identity.operands = (identity, hint)  # LLVM wants a loop's metadata to start with itself
    latch.terminator.set_metadata("llvm.loop", identity)
