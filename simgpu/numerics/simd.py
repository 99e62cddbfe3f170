"""Vector code, written like NumPy and emitted as LLVM IR.

Numba's own loops vectorise or not as LLVM sees fit, and take seconds to compile. Spelling the vectors out is several
times faster on both counts. Every operation is plain IEEE with no fast-math flag, so each host gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

WIDTH = 16  # lanes of a vector: several host registers, so that their latencies overlap

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()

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
        self.is_float = not isinstance(self.element, ir.IntType)
        self.count = value.type.count if self.is_vector else 1

    __add__, __sub__, __mul__ = _binary("add", "fadd"), _binary("sub", "fsub"), _binary("mul", "fmul")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __truediv__ = _binary("shl"), _binary("sdiv", "fdiv")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")
    shifted_down, remainder = _binary("lshr"), _binary("srem")  # the shift brings in zeros
    unsigned_quotient, unsigned_remainder = _binary("udiv"), _binary("urem")

    def compare(self, predicate: str, other: Operand) -> Value:
        """By LLVM's name for the comparison."""
        operands = self.ir, self.like(other).ir
        kind = ir.FCMPInstr if self.is_float else ir.ICMPInstr
        comparison = kind(self.builder.block, predicate, *operands)
        self.builder._insert(comparison)
        return self.new(comparison)

    def below(self, other: Operand) -> Value:
        """As unsigned integers."""
        return self.compare("ult", other)

    def __rshift__(self, amount: Operand) -> Value:
        """Floors. An amount past the width shifts everything out."""
        amount = amount.call("umin", self.element.width - 1) if isinstance(amount, Value) else self.like(amount)
        return self.new(self.builder.ashr(self.ir, amount.ir))

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rlshift__(self, other: int) -> Value:
        return self.like(other) << self

    def __neg__(self) -> Value:
        return self.new(self.builder.fneg(self.ir)) if self.is_float else 0 - self

    __radd__, __rmul__, __ror__ = __add__, __mul__, __or__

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
        return self.new(ir.Constant(self.ir.type, [constant] * self.count) if self.is_vector else constant)

    def call(self, intrinsic: str, *others: Operand, element: Any = None) -> Value:
        """One of LLVM's intrinsics. Its result has this type, or else that element."""
        operands = [self.ir, *(self.like(other).ir for other in others)]
        elements = [self.element] if element is None else [element, self.element]
        suffix = "".join("." + f"v{self.count}" * self.is_vector + each.intrinsic_name for each in elements)
        signature = ir.FunctionType(self._of(elements[0]), [each.type for each in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{intrinsic}{suffix}")
        return self.new(self.builder.call(function, operands))

    def to(self, element: Any) -> Value:
        """Floats round to nearest even, or towards zero into integers."""
        if element == self.element:
            return self
        if self.is_float:
            is_wider = element == F64 or self.element == F16
            cast = "fptosi" if isinstance(element, ir.IntType) else "fpext" if is_wider else "fptrunc"
        else:
            cast = "sitofp" if element in (F32, F64) else "sext" if element.width > self.element.width else "trunc"
        return self.new(getattr(self.builder, cast)(self.ir, self._of(element)))

    def unsigned_to(self, element: Any) -> Value:
        if element in (F32, F64):
            return self.new(self.builder.uitofp(self.ir, self._of(element)))
        is_wider = element.width > self.element.width
        return self.new(self.builder.zext(self.ir, self._of(element))) if is_wider else self.to(element)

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
        return self.packed().differs(0)

    def all(self) -> Value:
        return self.packed().equals(-1)

    def packed(self) -> Value:
        """A vector of truths, as the bits of one integer."""
        return self.new(self.builder.bitcast(self.ir, ir.IntType(self.count)))

    def splat(self, count: int = WIDTH) -> Value:
        first = vector_of([self])
        return first.shuffle(first, [0] * count)

    def series(self, numbers: Sequence[int]) -> Value:
        """A constant vector with elements of this type."""
        return self.new(ir.VectorType(self.element, len(numbers))(list(numbers)))

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """Those lanes of this vector followed by the other."""
        return self.new(self.builder.shuffle_vector(self.ir, other.ir, ir.VectorType(I32, len(lanes))(list(lanes))))

    def scalars(self) -> list[Value]:
        return [self.new(self.builder.extract_element(self.ir, I32(lane))) for lane in range(self.count)]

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

    @property
    def address(self) -> Value:
        return Value(self.builder, self.builder.ptrtoint(self.pointer, I64))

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


class Variable:
    """A value that branches and loops may change."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._pointer = cgutils.alloca_once(self._builder, initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._pointer))

    @value.setter
    def value(self, new: Value) -> None:
        self._builder.store(new.ir, self._pointer)


def vector_of(scalars: Sequence[Value]) -> Value:
    first = scalars[0]
    vector = ir.VectorType(first.element, WIDTH)(None)
    for lane, scalar in enumerate(scalars):
        vector = first.builder.insert_element(vector, scalar.ir, I32(lane))
    return first.new(vector)


def joined(vectors: Sequence[Value]) -> Value:
    """End to end. Unless there is a power of two of them, some elements follow that mean nothing."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
        vectors = [first.shuffle(second, range(2 * first.count)) for first, second in pairs]
    return vectors[0]


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """Transposes each 4x4 square of four vectors, in the two rounds that hosts have instructions for."""

    def mixed(first: Value, second: Value, pattern: Sequence[int]) -> list[Value]:
        squares = range(0, WIDTH, 4)
        return [first.shuffle(second, [at + half + lane for at in squares for lane in pattern]) for half in (0, 2)]

    singles, pairs = (0, WIDTH, 1, WIDTH + 1), (0, 1, WIDTH, WIDTH + 1)
    upper, lower = mixed(vectors[0], vectors[1], singles), mixed(vectors[2], vectors[3], singles)
    return [*mixed(upper[0], lower[0], pairs), *mixed(upper[1], lower[1], pairs)]


def columns_of(rows: Sequence[Value]) -> list[Value]:
    """Of a short vector for each lane."""
    count = rows[0].count
    if count == 4:
        return transposed([joined(rows[first::4]) for first in range(4)])
    whole = joined(rows)
    return [whole.shuffle(whole, range(index, count * WIDTH, count)) for index in range(count)]


def rows_of(columns: Sequence[Value]) -> list[Value]:
    """The reverse."""
    if len(columns) == 4:
        squares = transposed(columns)
        return [squares[lane % 4].shuffle(squares[0], range(lane & -4, (lane & -4) + 4)) for lane in range(WIDTH)]
    whole = joined(columns)
    return [whole.shuffle(whole, range(lane, len(columns) * WIDTH, WIDTH)) for lane in range(WIDTH)]


def rows_at(table: Sequence[Sequence[int]], rows: Value) -> list[Value]:
    """By column, of a table of i32. A row past the last is the last."""
    module, count = rows.builder.module, len(table[0])
    contents = ir.ArrayType(I32, len(table) * count)([number for row in table for number in row])
    memory = Memory(rows.builder, cgutils.global_constant(module, module.get_unique_name("table"), contents), None)
    starts = rows.to(I32).call("umin", len(table) - 1) * count
    return columns_of([memory.view(I32).vector(start.unsigned_to(I64), count) for start in starts.scalars()])


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """One of the two must be a `Value`."""
    like = chosen if isinstance(chosen, Value) else otherwise
    assert isinstance(like, Value)
    return condition.new(condition.builder.select(condition.ir, like.like(chosen).ir, like.like(otherwise).ir))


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


def when(condition: Value, *, likely: bool | None = None) -> AbstractContextManager[Any]:
    return condition.builder.if_then(condition.ir, likely=likely)


def either(condition: Value) -> AbstractContextManager[Any]:
    """Gives two contexts: for if it holds, and for if it does not."""
    return condition.builder.if_else(condition.ir)


@contextmanager
def forever(builder: Any) -> Iterator[Callable[[], None]]:
    """Gives the function that leaves the loop."""
    body, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    yield lambda: builder.branch(after)
    builder.branch(body)
    builder.position_at_end(after)


@contextmanager
def loop(stop: Value, step: int = 1, start: Value | None = None) -> Iterator[Value]:
    """Never unrolled or vectorised further, which would only lengthen compilation."""
    builder = stop.builder
    with cgutils.for_range_slice(builder, I64(0) if start is None else start.ir, stop.ir, I64(step)) as (index, _):
        yield stop.new(index)
        latch = builder.block
    hint = builder.module.add_metadata(["llvm.loop.disable_nonforced"])
    identity = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    identity.operands = (identity, hint)  # LLVM wants a loop's metadata to start with itself
    latch.terminator.set_metadata("llvm.loop", identity)
