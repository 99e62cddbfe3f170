"""Inline assembly. It goes through the assembler and the meanings of machine code."""

from dataclasses import dataclass
from functools import partial

from simgpu.frontends.mlir.dialects.llvm.layout import (
    FAT_BUFFER,
    LDS,
    RESOURCE,
    address_space,
    is_pointer,
    pointer_bits,
)
from simgpu.frontends.mlir.dialects.llvm.pointers import address_of, descriptor_of, integer_type, pointer_at
from simgpu.frontends.mlir.resources import Resource
from simgpu.frontends.mlir.symbols import ops_reached
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import descriptors
from simgpu.ir.core import Op
from simgpu.ir.types import ArrayType, PointerType, StructType
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I32, Type, VectorType
from simgpu.program.values import Datum, Pointer

_DESCRIPTOR = PointerType(RESOURCE)


@operation("llvm.inline_asm")
def inline_asm(op: Op, build: Translator, *operands: Datum) -> Datum:
    from simgpu.frontends.amdgcn.inline.running import run_assembly  # few kernels need the assembler and its tables

    returned = op.results[0].type if op.results else StructType(())
    types = returned.fields if isinstance(returned, StructType) else (returned,)
    if any(isinstance(type, StructType | ArrayType) for type in (*types, *(each.type for each in op.operands))):
        raise op.error("a struct or an array does not go in a register")
    results = run_assembly(
        build,
        op.attributes["asm_string"],
        op.attributes["constraints"],
        [_as_input(build, operand, value.type) for operand, value in zip(operands, op.operands)],
        [_bits_type(type) for type in types],
        partial(_only_lds_variable, build),
    )
    data = tuple(_from_bits(build, result, type) for result, type in zip(results, types))
    return None if not op.results else data if isinstance(returned, StructType) else data[0]


def _as_input(build: Translator, operand: Datum, type: Type) -> Value | Pointer:
    if isinstance(operand, Resource):
        return descriptors.words_of(build, operand.descriptor)
    if not is_pointer(type) or (isinstance(type, PointerType) and _is_wide(type)):
        return operand
    return address_of(build, operand, address_space(type))


def _is_wide(type: PointerType) -> bool:
    return address_space(type) < FAT_BUFFER and pointer_bits(address_space(type)) == 64


def _bits_type(type: Type) -> Type:
    return VectorType((4,), I32) if type == _DESCRIPTOR else integer_type(type) if is_pointer(type) else type


def _from_bits(build: Translator, bits: Value, type: Type) -> Datum:
    if type == _DESCRIPTOR:
        return Resource.of(build, descriptor_of(build, bits))
    return pointer_at(build, bits, address_space(type)) if is_pointer(type) else bits


@dataclass
class _LdsVariables:
    uses: list[Op] | None = None  # one `llvm.mlir.addressof` for each


def _only_lds_variable(build: Translator) -> Pointer | None:
    known = build.state(_LdsVariables)
    if known.uses is None:
        ops = (op for op in ops_reached(build.module, build.entry) if op.name == "llvm.mlir.addressof")
        known.uses = list(
            {op.attributes["global_name"]: op for op in ops if address_space(op.result.type) == LDS}.values()
        )
    if len(known.uses) != 1 or build.entry.name != "llvm.func":
        return None
    (use,) = known.uses
    return build.emit(use.name, type=use.result.type, global_name=use.attributes["global_name"])
