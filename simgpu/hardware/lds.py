"""Loads in which a wave's lanes work together: straight into LDS, and transposing."""

import numpy as np

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.hardware.lanes import only_in, pattern, read_lanes, uniform
from simgpu.machine.lanes import lds_slot_bytes
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.conditions import Ignoring
from simgpu.program.moves import transposed_places
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I8, Type, VectorType, element_of, shape_of, width_of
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

    idle = Undefined(
        Ignoring(1, lambda active: ~active[:, :, source_lane]), "an inactive lane was to load it", "inactive-lanes"
    )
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
    """`global_load_tr`. In wave64, lanes 0 to 31 load as in wave32, and the upper lanes get half of each result."""
    build.target.require("global_load_tr", "transposing loads from global memory")
    if width_of(type) not in (8, 16) or shape_of(type) != (256 // build.wave,):
        raise InputError(f"in a wave of {build.wave} it gives {256 // build.wave} elements of 8 or 16 bits, not {type}")
    build.inexact(Level.ASSUMED)
    if build.wave == 32:
        return transposed(build, build.load(pointer, type), lanes=8)
    is_low = np.arange(build.wave) < 32
    with build.predicated(pattern(build, is_low, I1)):
        loaded = build.load(pointer, VectorType((8,), element_of(type)))
    whole = transposed(build, loaded, lanes=8)
    low, high = (indices.shuffle(build, range(start, start + 4), whole) for start in (0, 4))
    return only_in(build, is_low, low, read_lanes(build, high, pattern(build, np.arange(build.wave) % 32)))
