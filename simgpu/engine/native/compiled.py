"""A program, lowered and assembled."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.native import memory
from simgpu.engine.native.assembly import Assembly
from simgpu.engine.native.blocks import Blocks
from simgpu.engine.native.lowering import Instrument, Lowering
from simgpu.engine.native.planes import Unsupported
from simgpu.engine.native.provenance import Provenance
from simgpu.engine.native.routines import control
from simgpu.engine.native.routines.calls import PACKAGES, UNIFORM_LANES
from simgpu.engine.native.routines.memory import COLUMNS, MAX_BUFFER, Column
from simgpu.engine.provenance import pointer_flow
from simgpu.engine.storage import extents_of
from simgpu.garbage import collection_paused
from simgpu.numerics.codegen import Routine, is_compiled
from simgpu.numerics.dtypes import Array
from simgpu.program.program import Program

SCHEDULER = Routine(control.schedule, (), PACKAGES)


class Compiled:
    def __init__(self, program: Program, instruments: Sequence[type[Instrument]] = ()) -> None:
        """Raises `Unsupported`. No routine is compiled until the code is first run."""
        if program.workgroup.wave % UNIFORM_LANES or program.results or program.endless:
            raise Unsupported("a program that is no ordinary kernel")
        with collection_paused(), np.errstate(all="ignore"):
            lowering = Lowering(program)
            own: list[type[Instrument]] = [Provenance] if program.analysis(pointer_flow) else []
            lowering.instruments = [instrument(lowering) for instrument in (*own, *instruments)]
            Blocks(lowering).lower()
            self.assembly = Assembly(lowering.emit)
        offsets = self.assembly.offsets
        self.host_calls = {offsets[each]: call for each, call in lowering.host_calls.items() if each in offsets}
        self.instruments, self.visits, self.doubts = lowering.instruments, lowering.visits, lowering.doubts
        self._local_memory = lowering.local_memory

    @property
    def missing_routines(self) -> int:
        return sum(not is_compiled(routine) for routine in (SCHEDULER, *self.assembly.routines))

    def buffer_table(self, launch: Launch) -> Array:
        """But for the columns of the undo logs and the instruments."""
        rows = []
        for buffer in launch.memory.buffers:
            if buffer.size > MAX_BUFFER:
                raise Unsupported("so large a buffer")
            storage = launch.memory.storages.get(buffer.id)
            row = memory.global_row(launch, buffer.id) if storage else memory.local_row(buffer)
            row[Column.DATA] = storage.address if storage else self._local_memory[buffer.id]
            rows.append([row.get(column, 0) for column in Column] + [0] * (COLUMNS - len(Column)))
        table = np.array(rows, np.int64)
        for storages in extents_of(launch.memory.storages.values()):
            for storage in storages[1:]:
                table[storage.buffer.id, Column.START] = storage.address - storages[0].address
        return table
