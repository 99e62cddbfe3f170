"""Atomic read-modify-writes, exchanges, loads and stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from simgpu.frontends.mlir.dialects.llvm.layout import address_space, is_pointer
from simgpu.frontends.mlir.dialects.llvm.pointers import address_of, integer_type, pointer_at
from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.atomics import swap_if_equal, update
from simgpu.hardware.fences import fence_of
from simgpu.ir.core import Op
from simgpu.ir.enumerations import ATOMIC_KINDS, ORDERINGS
from simgpu.ops.registry import operation
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import Type
from simgpu.program.values import Datum, Pointer


@operation("llvm.atomicrmw")
def read_modify_write(op: Op, build: Translator, pointer: Pointer, value: Datum) -> Datum:
    type = op.result.type
    with _ordered(op, build, pointer, "ordering"):
        old = update(build, pointer, ATOMIC_KINDS[op.attributes["bin_op"]], _as_bits(build, value, type))
    return _from_bits(build, old, type)


@operation("llvm.cmpxchg")
def compare_and_exchange(
    op: Op, build: Translator, pointer: Pointer, expected: Datum, new: Datum
) -> tuple[Datum, Value]:
    type = op.operands[1].type
    expected = _as_bits(build, expected, type)
    with _ordered(op, build, pointer, "success_ordering"):
        old = swap_if_equal(build, pointer, expected, _as_bits(build, new, type))
    return _from_bits(build, old, type), build.emit("arith.cmpi", old, expected, predicate=0)


def atomic_load(op: Op, build: Translator, pointer: Pointer) -> Datum:
    type = op.result.type
    unused = build.zeros(integer_type(type) if is_pointer(type) else type)
    with _ordered(op, build, pointer, "ordering", releases=False):
        old = build.atomic(pointer, Opcode.KEEP, unused)
    return _from_bits(build, old, type)


def atomic_store(op: Op, build: Translator, value: Datum, pointer: Pointer) -> None:
    with _ordered(op, build, pointer, "ordering", acquires=False):
        build.atomic(pointer, Opcode.EXCHANGE, _as_bits(build, value, op.operands[0].type))


@contextmanager
def _ordered(
    op: Op, build: Translator, pointer: Pointer, attribute: str, *, releases: bool = True, acquires: bool = True
) -> Iterator[None]:
    """Puts the fences that the operation's ordering stands for around the access."""
    check_size_was_given(build, pointer)
    fence = fence_of(ORDERINGS[op.attributes[attribute]], op.attributes.get("syncscope", ""))
    if fence and fence.release and releases:
        build.notice(replace(fence, acquire=False))
    yield
    if fence and fence.acquire and acquires:
        build.notice(replace(fence, release=False))


def _as_bits(build: Translator, value: Datum, type: Type) -> Value:
    return address_of(build, value, address_space(type)) if is_pointer(type) else value


def _from_bits(build: Translator, bits: Value, type: Type) -> Datum:
    return pointer_at(build, bits, address_space(type)) if is_pointer(type) else bits
