"""Atomic read-modify-writes, exchanges, loads and stores."""

from dataclasses import replace

from simgpu.frontends.mlir.dialects.llvm.layout import LDS, address_space, is_pointer
from simgpu.frontends.mlir.dialects.llvm.pointers import address_of, integer_type, pointer_at
from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.atomics import swap_if_equal, update
from simgpu.hardware.fences import ordering_of
from simgpu.ir.core import Op
from simgpu.ir.enumerations import ATOMIC_KINDS, ORDERINGS
from simgpu.ops.registry import operation
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Fence
from simgpu.program.ssa import Value
from simgpu.program.types import Type
from simgpu.program.values import Datum, Pointer


@operation("llvm.atomicrmw")
def read_modify_write(op: Op, build: Translator, pointer: Pointer, value: Datum) -> Datum:
    check_size_was_given(build, pointer)
    type, kind = op.result.type, ATOMIC_KINDS[op.attributes["bin_op"]]
    return _from_bits(build, update(build, pointer, kind, _as_bits(build, value, type), _ordering(op)), type)


@operation("llvm.cmpxchg")
def compare_and_exchange(
    op: Op, build: Translator, pointer: Pointer, expected: Datum, new: Datum
) -> tuple[Datum, Value]:
    check_size_was_given(build, pointer)
    type, orderings = op.operands[1].type, (_ordering(op, name) for name in ("success_ordering", "failure_ordering"))
    expected = _as_bits(build, expected, type)
    old = swap_if_equal(build, pointer, expected, _as_bits(build, new, type), *orderings)
    return _from_bits(build, old, type), build.emit("arith.cmpi", old, expected, predicate=0)


def atomic_load(op: Op, build: Translator, pointer: Pointer) -> Datum:
    check_size_was_given(build, pointer)
    type, ordering = op.result.type, replace(_ordering(op), release=False)
    unused = build.zeros(integer_type(type) if is_pointer(type) else type)
    return _from_bits(build, build.atomic(pointer, Opcode.KEEP, unused, ordering=ordering), type)


def atomic_store(op: Op, build: Translator, value: Datum, pointer: Pointer) -> None:
    check_size_was_given(build, pointer)
    bits, ordering = _as_bits(build, value, op.operands[0].type), replace(_ordering(op), acquire=False)
    build.atomic(pointer, Opcode.EXCHANGE, bits, ordering=ordering, reads=False)


def _ordering(op: Op, attribute: str = "ordering") -> Fence:
    syncscope = op.attributes.get("syncscope", "")
    ordering = ordering_of(ORDERINGS[op.attributes[attribute]], syncscope)
    pointer = op.operands[op.name == "llvm.store"]
    if syncscope.endswith("one-as") and address_space(pointer.type) == LDS:  # it orders its own space alone
        return replace(ordering, lds=True, global_memory=False)
    return ordering


def _as_bits(build: Translator, value: Datum, type: Type) -> Value:
    return address_of(build, value, address_space(type)) if is_pointer(type) else value


def _from_bits(build: Translator, bits: Value, type: Type) -> Datum:
    return pointer_at(build, bits, address_space(type)) if is_pointer(type) else bits
