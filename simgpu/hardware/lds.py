"""Loads in which a wave's lanes work together: straight into LDS, and transposing."""

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.lanes import uniform
from simgpu.machine.lanes import lds_slot_bytes
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.moves import transposed_places
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I8, Type, VectorType, width_of
from simgpu.program.values import Pointer, map_values


def load_to_lds(build: Builder, source: Pointer, destination: Pointer, size: int, *, asynchronous: bool) -> None:
    """Each lane loads `size` bytes from its own address; they land side by side at the wave's one destination."""
    if size not in build.target.direct_to_lds_sizes:
        sizes = ", ".join(map(str, build.target.direct_to_lds_sizes)) or "none"
        raise InputError(f"{build.target.name} cannot load {size} bytes a lane straight into LDS (its sizes: {sizes})")
    copy, slot = "async" if asynchronous else "plain", lds_slot_bytes(size)
    data = build.load(source, VectorType((size,), I8), copy=copy)
    if size < 4:
        data = indices.concatenate(build, data, build.zeros(VectorType((slot - size,), I8)))
    elif size != slot:
        build.inexact(Level.ASSUMED)  # that the rest of the slot is left alone
    base = map_values(lambda part: uniform(build, part), destination)
    build.store(base._replace(offset=indices.linear(build, (base.offset,), (build.lane_ids(), slot))), data, copy=copy)


def transposed(build: Builder, loaded: Value, lanes: int = 16) -> Value:
    """In each group of lanes, lays what they loaded end to end as rows of `lanes`, and gives each lane a column."""
    (count,) = loaded.shape
    source_lane, _ = transposed_places(build.wave, lanes, count)
    if width_of(loaded.type) != 16:
        build.inexact(Level.ASSUMED)

    idle = Undefined(lambda _, active: ~active[:, :, source_lane], "an inactive lane was to load it", "inactive-lanes")
    return build.move(
        Opcode.TRANSPOSE_LANES,
        loaded,
        immediate=lanes,
        controls=[build.active()],
        type=loaded.type,
        undefined=idle,
        across_lanes=True,
    )


def transpose_from_lds(build: Builder, pointer: Pointer, type: Type) -> Value:
    """`ds_read_tr`."""
    build.target.require("ds_read_tr", "transposing loads from LDS")
    if bit_size(type) != (96 if width_of(type) == 6 else 64):
        raise InputError(f"no transposing load gives {type}")
    return transposed(build, build.load(pointer, type))


def transpose_from_global(build: Builder, pointer: Pointer, type: Type) -> Value:
    """`global_load_tr`."""
    build.target.require("global_load_tr", "transposing loads from global memory")
    if (build.wave, width_of(type), bit_size(type)) != (32, 16, 128):
        raise InputError("it is modelled only for eight 16-bit elements in wave32")
    build.inexact(Level.ASSUMED)
    return transposed(build, build.load(pointer, type), lanes=8)
