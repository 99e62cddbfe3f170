"""What the runtime sets up for a launch: its packets, its arguments in memory, and its LDS."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.llvm.layout import LDS, address_space, is_pointer, layout_of, pointer_bits
from simgpu.frontends.mlir.module_flags import code_object_version, printf_formats
from simgpu.frontends.mlir.symbols import ops_reached
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import packets
from simgpu.ir.core import Op
from simgpu.ir.types import StructType
from simgpu.ops.registry import operation
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ssa import Value
from simgpu.program.types import I32, I64
from simgpu.program.values import Pointer

_WIDEST_LDS_ACCESS = 16  # bytes


@operation("rocdl.dispatch.ptr")
def dispatch_packet(op: Op, build: Translator) -> Pointer:
    return packets.dispatch_packet(build)


@operation("rocdl.implicitarg.ptr")
def implicit_arguments(op: Op, build: Translator) -> Pointer:
    return packets.implicit_arguments(build, code_object_version(build), printf_formats(build))


@operation("rocdl.dispatch.id")
def dispatch_id(op: Op, build: Translator) -> Value:
    """Each launch is taken to be the first of its queue."""
    build.inexact(Level.ASSUMED)
    return build.constant(0, I64)


@operation("rocdl.kernarg.segment.ptr")
def kernel_arguments(op: Op, build: Translator) -> Pointer:
    """The implicit arguments follow them, but a load from there is refused."""
    if op.name not in build.globals:
        types, attributes = build.entry.attributes["function_type"].inputs, build.entry.attributes.get("arg_attrs")
        for position, (type, given) in enumerate(zip(types, build.arguments)):
            is_address = is_pointer(type) and pointer_bits(address_space(type)) == 64
            is_plain = given.invariant if isinstance(given, Value) else is_address
            if not is_plain or (attributes and "llvm.byref" in attributes[position]):
                raise op.error(f"it is modelled only for scalars, vectors and pointers, which arg{position} is not")
        layout = layout_of(StructType(types))
        size, contents = layout.size + packets.IMPLICIT_ARGUMENT_BYTES, np.zeros(layout.size, np.uint8)
        buffer = Buffer("the kernel's arguments", Space.GLOBAL, size, read_only=True, contents=contents)
        buffer.fields = dict(zip(layout.offsets, build.arguments))
        build.globals[op.name] = build.allocate(buffer)
    return build.globals[op.name]


@operation("rocdl.groupstaticsize")
def static_lds_bytes(op: Op, build: Translator) -> Value:
    """Of the variables that the kernel can reach. How the backend packs several is assumed."""
    ops = list(ops_reached(build.module, build.entry))
    if any(each.name == "llvm.inttoptr" and each.operands[0] in build.op.results for each in ops):
        raise op.error("as an address it is not modelled: declare the dynamic LDS as an array of no size")
    named = (build.symbol(each.attributes["global_name"]) for each in ops if each.name == "llvm.mlir.addressof")
    variables = [_extent(each) for each in dict.fromkeys(named) if each.attributes.get("addr_space") == LDS]
    build.inexact(Level.ASSUMED if len(variables) > 1 else Level.EXACT)
    end = 0
    for alignment, size in sorted(variables, key=lambda each: (each[1] > 0, each), reverse=True):
        end += -end % alignment + size
    return build.constant(end, I32)


def _extent(variable: Op) -> tuple[int, int]:
    """Its alignment, which the backend raises for wide accesses, and its size."""
    layout = layout_of(variable.attributes["global_type"])
    raised = min(1 << max(layout.size - 1, 0).bit_length(), _WIDEST_LDS_ACCESS)
    return max(variable.attributes.get("alignment") or layout.alignment, raised), layout.size
