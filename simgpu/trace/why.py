"""Puts an element's lineage into words."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import placeholders
from simgpu.trace.edges import Role, edges_of
from simgpu.trace.elsewhere import whereabouts
from simgpu.trace.lineage import Lineage, trace_back
from simgpu.trace.origins import Origins, offsets_of
from simgpu.trace.outputs import bytes_of, written_by
from simgpu.trace.ranges import describe, element_name, elements_at, index_of, listed
from simgpu.trace.records import Named, Recording, Step
from simgpu.trace.values import number_text, trips_text

_MAX_ELEMENT_BYTES = 4096  # each is followed alone
_PLACEHOLDERS = [buffer.name for buffer in placeholders()]
_SIDES = {Role.LEFT: "A", Role.RIGHT: "B", Role.LEFT_SCALE: "A's scale", Role.RIGHT_SCALE: "B's scale"}
_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


@dataclass
class Hop:
    """All that one kind of operation did for the element, however often it ran."""

    operation: str
    side: str  # of the product, if it serves one: `A` or `B`
    lines: list[int]
    waves: list[int]
    lanes: list[int]
    times: int
    what: str = ""

    def __str__(self) -> str:
        side, times = f"{self.side}: " * bool(self.side), f" (x{self.times})" * (self.times > 1)
        who = f"{listed('wave', self.waves)}, {listed('lane', self.lanes)}"
        return f"{side}{listed('line', self.lines)}: {self.operation}{times} in {who}{self.what}"


@dataclass
class Explanation:
    element: str
    writer: str
    inputs: str  # `arg0[17, 0:512] x arg1[0:512, 3]`
    place: str  # the row and column that were computed, against those that were stored
    chain: list[Hop]

    def __str__(self) -> str:
        place = [f"  {self.place}"] if self.place else []
        heading = [f"{self.element} {self.writer}", f"  from {self.inputs}", *place, "by way of, latest first:"]
        return "\n".join(heading + [f"  {hop}" for hop in self.chain])


def explain(recording: Recording, traced: list[Origins], text: str) -> Explanation:
    position, flat = find_element(recording.buffers, text)
    buffer = recording.buffers[position]
    name = element_name(buffer, flat)
    first, end = bytes_of(buffer, flat)
    if end - first > _MAX_ELEMENT_BYTES:
        raise InputError(f"{name} has {end - first:,} bytes, but at most {_MAX_ELEMENT_BYTES:,} can be explained")
    for origins in reversed(traced):
        written = written_by(origins, position)
        if len(ids := written.ids_of(buffer, flat)):
            flat -= flat % written.span
            lineage, name, value = trace_back(origins, ids), element_name(buffer, flat), written.text_of(flat)
            inputs = _inputs(recording, lineage)
            writer = f"= {value} " * bool(value) + _writer(origins, int(ids[0])) + _expected(recording, position, flat)
            return Explanation(name, writer, _formula(inputs), _place(inputs, buffer, flat), _chain(origins, lineage))
    recorded = listed("workgroup", (origins.workgroup.id for origins in traced))
    cut = "" if all(origins.workgroup.complete for origins in traced) else " before the recording reached its limit"
    raise InputError(f"{name} was not written by {recorded}{cut}; {whereabouts(recording, position, first)}")


def find_element(buffers: list[Named], text: str) -> tuple[int, int]:
    """A buffer's position and a flat index. One index alone is flat already."""
    found = re.fullmatch(r"\s*([^\[\s]+)\s*\[\s*(\d{1,18}(?:\s*,\s*\d{1,18})*)?\s*\]\s*", text)
    if not found:
        raise InputError(f"an element is written like 'arg2[17,3]', not {text!r}")
    names = [buffer.name for buffer in buffers]
    if found[1] not in names[1:]:
        known = dict.fromkeys(name for name in names if name not in _PLACEHOLDERS)
        raise InputError(f"there is no buffer called {found[1]}; there are {', '.join(known)}")
    position, index = names.index(found[1]), [int(part) for part in (found[2] or "0").split(",")]
    shape = buffers[position].shape if len(index) > 1 else [int(np.prod(buffers[position].shape))]
    if len(index) != len(shape) or any(at >= size for at, size in zip(index, shape)):
        raise InputError(f"{found[1]} has the shape {buffers[position].shape}, so it has no element {index}")
    return position, int(np.ravel_multi_index(index, shape))


def _writer(origins: Origins, id: int) -> str:
    step = origins.steps[int(origins.steps_of(np.array(id)))]
    operation = origins.workgroup.operations[step.operation]
    wave, lane = divmod((id - step.first) // step.width, operation.mask.shape[1])
    who = f"{origins.workgroup.name}, wave {wave}, lane {lane}{trips_text(operation, (wave, lane))}"
    return f"was written at line {operation.line} by {who}"


def _expected(recording: Recording, buffer: int, flat: int) -> str:
    for each in recording.mismatches:
        if each.buffer == buffer and flat in each.elements:
            bits, type = each.expected[each.elements == flat][0], each.expected_type
            # Nine digits give any f32 back, and are those of the report that `--expect` prints above this.
            text = f"{bits.view(np.float32):.9g}" if type == "f32" else number_text(bits, type)
            return f"; {'about ' * each.is_rounded}{text} was expected"
    return ""


Inputs = dict[Role, list[tuple[Named, Array]]]


def _inputs(recording: Recording, lineage: Lineage) -> Inputs:
    inputs: Inputs = defaultdict(list)
    for (role, position), parts in sorted(lineage.inputs.items()):
        buffer = recording.buffers[position]
        if len(elements := elements_at(buffer, np.concatenate(parts))):
            inputs[role].append((buffer, elements))
    if inputs[Role.LEFT] and inputs[Role.RIGHT] and inputs[Role.LEFT][0][0].name > inputs[Role.RIGHT][0][0].name:
        swapped = {Role.LEFT: Role.RIGHT, Role.LEFT_SCALE: Role.RIGHT_SCALE}  # as kernels do, to transpose the result
        for one, other in swapped.items():
            inputs[one], inputs[other] = inputs[other], inputs[one]
    return inputs


def _formula(inputs: Inputs) -> str:
    def text(*roles: Role) -> str:
        return ", ".join(dict.fromkeys(describe(*each) for role in roles for each in inputs[role]))

    left, right, scales = text(Role.LEFT), text(Role.RIGHT), text(Role.LEFT_SCALE, Role.RIGHT_SCALE)
    if not left or not right or left == right:
        return text(*Role) or "no input element's value (an input may have chosen it, as an index or a condition)"
    terms = text(Role.TERM)
    return f"{left} x {right}" + f", scaled by {scales}" * bool(scales) + f", and {terms}" * bool(terms)


def _place(inputs: Inputs, output: Named, flat: int) -> str:
    """Only for plain matrices, where a row and a column can be told."""
    factors, computed = inputs[Role.LEFT] + inputs[Role.RIGHT], []
    if len(factors) != 2 or any(len(buffer.shape) != 2 for buffer in (output, *(each for each, _ in factors))):
        return ""
    if factors[0][0] is factors[1][0] or len(factors[0][1]) != len(factors[1][1]):
        return ""
    axes = []
    for buffer, elements in factors:
        indices = index_of(buffer, elements)
        fixed = [axis for axis, index in enumerate(indices) if (index == index[0]).all()]
        if len(fixed) != 1:
            return ""
        axes.append(fixed[0])
        computed.append(int(indices[fixed[0]][0]))
    stored = [int(axis) for axis in index_of(output, flat)]
    if axes == [1, 0] and computed[::-1] == stored:  # the kernel takes B before A
        computed.reverse()
    where = "and stored there" if computed == stored else f"but stored at row {stored[0]}, column {stored[1]}"
    return f"that is, computed as row {computed[0]}, column {computed[1]}, {where}"


def _chain(origins: Origins, lineage: Lineage) -> list[Hop]:
    groups: dict[tuple[Role, str, object], list[tuple[Step, Array]]] = defaultdict(list)
    for step, role, positions in sorted(lineage.visits, key=lambda visit: visit[1]):
        name = origins.workgroup.operations[step.operation].name
        groups[role, name, step.memory and (step.kind, step.memory.buffer)].append((step, positions))
    return [_hop(origins, name, _SIDES.get(role, ""), visits) for (role, name, _), visits in groups.items()]


def _hop(origins: Origins, name: str, side: str, visits: list[tuple[Step, Array]]) -> Hop:
    operations, (latest, positions) = origins.workgroup.operations, visits[0]
    threads = np.unique(np.concatenate([at // step.width for step, at in visits]))
    lanes = operations[latest.operation].mask.shape[1]
    lines = sorted({operations[step.operation].line for step, _ in visits})
    times = len({step.operation for step, _ in visits})
    hop = Hop(name, side, lines, np.unique(threads // lanes).tolist(), np.unique(threads % lanes).tolist(), times)
    if latest.memory:
        buffer = origins.buffers[latest.memory.buffer]
        offsets = np.concatenate([offsets_of(step.memory, at) for step, at in visits if step.memory])
        hop.what = f" {_VERBS[latest.kind]} {describe(buffer, elements_at(buffer, offsets))}"
    elif latest.matrix and len(positions) == 1:
        lane, slot = divmod(int(positions[0]) % (lanes * latest.width), latest.width)
        _, row, column = latest.matrix.layouts[2][lane, slot]
        a, b = (
            listed("lane", edge.places(positions).ravel() // edge.tags.shape[2] % lanes)
            for edge in edges_of(latest)[:2]
        )
        hop.what = f", slot {slot}, is D[{row}, {column}]: A from {a}, B from {b}"
    return hop
