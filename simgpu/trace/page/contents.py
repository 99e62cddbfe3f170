"""A trace as its page takes it. Origins, edges, outputs and links are worked out here, and the script follows them."""

from typing import Any

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.trace.edges import edges_of
from simgpu.trace.elsewhere import command_for
from simgpu.trace.landing import Finder
from simgpu.trace.listing import traffic
from simgpu.trace.origins import Origins
from simgpu.trace.outputs import written_by
from simgpu.trace.records import Operation, Recording, Remark, Site, Step, Value
from simgpu.trace.trace import Opened
from simgpu.trace.values import FLOAT_BYTES

Record = dict[str, Any]


def contents_of(opened: Opened) -> Record:
    recording, finder = opened.recording, Finder(opened.workgroups)
    layouts = [Remark("layout", line, message, "", False, sites=[Site(line, "")]) for line, message in opened.diagnoses]
    return vars(recording) | {
        "workgroups": [_Workgroup(recording, origins).contents() for origins in opened.workgroups],
        "remarks": [_remark(remark, finder) for remark in recording.remarks + layouts],
        "command": command_for(recording),
        "mismatches": [vars(each) | {"command": command_for(recording, each.buffer)} for each in recording.mismatches],
        "formats": {
            each.name: [each.exponent_bits, each.fraction_bits, each.bias, each.specials.name]
            for each in FORMATS.by_name.values()
        },
        "float_bytes": FLOAT_BYTES,
    }


def _remark(remark: Remark, finder: Finder) -> Record:
    landings = (each and each._asdict() for each in finder.landings(remark))
    return vars(remark) | {"sites": [vars(site) | {"landing": each} for site, each in zip(remark.sites, landings)]}


class _Workgroup:
    def __init__(self, recording: Recording, origins: Origins) -> None:
        self._recording, self._origins = recording, origins
        self._names: dict[int, Array] = {}  # by the identity of the tags, which many values share

    def contents(self) -> Record:
        recording, origins = self._recording, self._origins
        writes = [step.memory for step in origins.steps if step.memory and step.kind != "load"]
        outputs = dict.fromkeys(
            [each.buffer for each in recording.mismatches if each.count]
            + [each.buffer for each in writes if recording.buffers[each.buffer].space == "global" and each.active.any()]
            + [each.buffer for each in recording.writers or ()]
        )
        return vars(origins.workgroup) | {
            "operations": [self._operation(*each) for each in enumerate(origins.workgroup.operations)],
            "steps": list(map(self._step, origins.steps)),
            "outputs": [written_by(origins, buffer)._asdict() | {"buffer": buffer} for buffer in outputs],
        }

    def _operation(self, position: int, operation: Operation) -> Record:
        found = operation.instruction
        return vars(operation) | {
            "waves": operation.waves,
            "values": self._values(operation.values),
            "traffic": traffic(self._recording, self._origins.steps_by_operation[position]),
            "instruction": found and vars(found) | {"operands": self._values(found.operands)},
        }

    def _step(self, step: Step) -> Record:
        inputs = self._origins.inputs_read(step)
        return vars(step) | {
            "parents": [],
            "values": self._values(step.values),
            "lanes": step.parents[0].shape[1],
            "edges": [edge._asdict() for edge in edges_of(step)],
            "is_input": None if inputs is None else inputs >= 0,
        }

    def _values(self, values: list[Value]) -> list[Record]:
        return [vars(value) | {"origins": None if value.tags is None else self._named(value.tags)} for value in values]

    def _named(self, tags: Array) -> Array:
        """0 for no origin, `line + 1` for a computed value, and `~(element * buffers + buffer)` for an input."""
        if id(tags) not in self._names:
            origins, found = self._origins, self._origins[tags]
            buffers, elements = origins.elements_of(found)
            lines = (origins.lines_of(found) + 1) * (found > 0)
            names = np.where(found < 0, ~(elements * len(origins.buffers) + buffers), lines)
            self._names[id(tags)] = names.astype(np.int32) if names.min(initial=0) > -(2**30) else names
        return self._names[id(tags)]
