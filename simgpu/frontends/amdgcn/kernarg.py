"""The kernel's arguments, as the runtime lays them out for it. A load at a constant offset takes no step."""

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.metadata import printf_formats
from simgpu.frontends.amdgcn.module import Argument, Kernel
from simgpu.frontends.amdgcn.parameters import explicit_arguments, type_of
from simgpu.frontends.amdgcn.registers import Cell, Name, Unwritten, Word
from simgpu.hardware import host, ids, packets, pointers
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.inputs import Ask, Form, Input
from simgpu.program.packing import byte_size
from simgpu.program.ssa import Value
from simgpu.program.types import I8, I32, I64, IntegerType
from simgpu.program.values import Pointer

DWORD = 4
_PADDING = 64  # bytes: the segment is whole cache lines, and compilers load past the last argument


class Kernarg:
    def __init__(self, build: Lifter, kernel: Kernel) -> None:
        self._build = build
        self._values: dict[int, Value] = {}  # by offset
        fields: dict[int, Value | Pointer] = {}
        for position, (argument, form) in enumerate(zip(explicit_arguments(kernel), build.assume(Input(Ask.FORMS)))):
            fields[argument.offset] = _explicit(build, argument, position, form)
        for argument in kernel.arguments or ():
            if argument.is_hidden and (value := _hidden(build, argument, kernel)) is not None:
                fields[argument.offset] = value
        for offset, field in fields.items():
            self._values[offset] = pointers.address_of(build, field) if isinstance(field, Pointer) else field
        size = max((each.offset + each.size for each in kernel.arguments or ()), default=0)
        self.buffer = Buffer("the kernel's arguments", Space.GLOBAL, size + -size % _PADDING, read_only=True)
        self.buffer.fields = fields
        if kernel.arguments is None:
            self.buffer.refusal = "the file has no metadata to say how the kernel's arguments are laid out"
        self.address = pointers.address_of(build, build.allocate(self.buffer))

    def cell_at(self, offset: int) -> Cell:
        """The dword there."""
        if self.buffer.refusal:
            raise InputError(self.buffer.refusal)
        build, octets = self._build, dict[int, Value]()
        for start, value in self._values.items():
            size = byte_size(value.type)
            if start <= offset <= start + size - DWORD:
                is_aligned = not (offset - start) % DWORD and not size % DWORD
                return Word(value, (offset - start) // DWORD) if is_aligned else Word(self._part(start, offset, I32))
            octets |= {
                at: self._part(start, at, I8) for at in range(max(start, offset), min(start + size, offset + DWORD))
            }
        if not octets:
            return Unwritten(Name(f"byte {offset} of the kernel's arguments"))
        return Word(build.concatenate([octets.get(offset + at, build.constant(0, I8)) for at in range(DWORD)], I32))

    def _part(self, start: int, offset: int, type: IntegerType) -> Value:
        return self._build.part(self._values[start], 8 * (offset - start), type)


def unmodelled(build: Lifter, name: str) -> Value:
    """The address of something of the runtime's. A kernel may pass it around, but not use it."""
    buffer = Buffer(name, Space.GLOBAL, refusal=f"it uses {name}, which is not modelled")
    return pointers.address_of(build, build.allocate(buffer))


def _explicit(build: Lifter, argument: Argument, position: int, form: Form) -> Value | Pointer:
    if form is Form.NULL:
        return build.constant(0, I64)
    if form is Form.UNIFORM:
        return build.input(Input(Ask.BITS, position), type_of(argument))
    pointer = build.allocate(Buffer(f"arg{position}", Space.GLOBAL, argument=position))
    return pointer._replace(offset=build.input(Input(Ask.OFFSET, position))) if form is Form.VIEW else pointer


def _hidden(build: Lifter, argument: Argument, kernel: Kernel) -> Value | None:
    kind = argument.kind.removeprefix("hidden_")
    name, axis = (kind[:-2], "xyz".index(kind[-1])) if kind[-2:] in ("_x", "_y", "_z") else (kind, 0)
    value: indices.Index
    match name:
        case "none":
            return None
        case "block_count":
            value = ids.grid_size(build, axis)
        case "group_size":
            value = build.workgroup.block[axis]
        case "remainder" | "global_offset":
            value = 0
        case "grid_dims":
            value = packets.dimensions(build)
        case "dynamic_lds_size":
            value = build.assume(Input(Ask.SHARED_BYTES))
        case "hostcall_buffer":
            value = pointers.address_of(build, host.hostcall_buffer(build))
        case "printf_buffer":
            value = pointers.address_of(build, host.printf_buffer(build, printf_formats(kernel.metadata)))
        case "multigrid_sync_arg":
            is_cooperative = build.assume(Input(Ask.IS_COOPERATIVE))
            value = pointers.address_of(build, packets.grid_barrier(build)) if is_cooperative else 0
        case "heap_v1":
            value = unmodelled(build, "the heap of malloc")
        case _:
            value = unmodelled(build, f"the runtime's {name}")
    return indices.resize(build, indices.as_value(build, value), IntegerType(8 * argument.size))
