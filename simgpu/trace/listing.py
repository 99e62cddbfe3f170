"""A trace as text: a line for each operation or, for those picked out, each lane's values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any

import numpy as np

from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import UNSIGNED, Array
from simgpu.trace.origins import Origins
from simgpu.trace.ranges import element_name, listed
from simgpu.trace.records import Operation, Recording, Step, Value
from simgpu.trace.trace import Opened, origin_names
from simgpu.trace.traffic import traffic_of
from simgpu.trace.values import FLOAT_BYTES, hex_text, retyped, slot_text, trips_text


@dataclass(frozen=True)
class Selection:
    """An empty list lets everything through."""

    lines: Sequence[int] = ()
    values: Sequence[str] = ()
    waves: Sequence[int] = ()
    lanes: Sequence[int] = ()
    iterations: Sequence[int] = ()  # of the innermost loop
    workgroups: Sequence[int] = ()
    form: str = "numbers"  # or hex, origins, or a type of float for machine code's registers

    @property
    def is_everything(self) -> bool:
        return not any((self.lines, self.values, self.waves, self.lanes, self.iterations))

    def takes(self, operation: Operation) -> bool:
        trip = operation.trips[-1][1] if operation.trips else None
        return (not self.lines or operation.line in self.lines) and (not self.iterations or trip in self.iterations)

    def names(self, value: Value) -> bool:
        wanted = {name.lstrip("%") for name in self.values}
        return not wanted or bool(wanted & {value.name.lstrip("%"), value.name.lstrip("%").partition("#")[0]})


def traffic(recording: Recording, steps: Sequence[Step]) -> list[str]:
    target, buffers = find_target(recording.target), recording.buffers
    texts = (traffic_of(step, buffers[step.memory.buffer].space, target) for step in steps if step.memory)
    return list(filter(None, dict.fromkeys(texts)))


def overview(opened: Opened, selection: Selection) -> list[dict[str, Any]]:
    """A record for each operation that ran, with what its first execution cost."""
    rows: dict[tuple[int, int, str], dict[str, Any]] = {}
    for origins in _workgroups(opened, selection):
        steps, workgroup = origins.steps_by_operation, origins.workgroup.id
        for position, operation in enumerate(origins.workgroup.operations):
            key = workgroup, operation.line, operation.name
            if key not in rows:
                rows[key] = dict(zip(("workgroup", "line", "operation"), key), times=0, values=[], traffic=[])
            row = rows[key]
            row["times"] += 1
            row["values"] = row["values"] or [value.name for value in operation.values]
            row["traffic"] = row["traffic"] or traffic(opened.recording, steps[position])
    return [row for _, row in sorted(rows.items())]


def executions(opened: Opened, selection: Selection) -> Iterator[dict[str, Any]]:
    """A record for each time that a selected operation ran, with its values lane by lane."""
    for origins in _workgroups(opened, selection):
        steps = origins.steps_by_operation
        for position, operation in enumerate(origins.workgroup.operations):
            if not selection.takes(operation):
                continue
            threads = [
                (wave, lane)
                for wave, lane in np.argwhere(operation.mask).tolist()
                if wave in (selection.waves or [wave]) and lane in (selection.lanes or [lane])
            ]
            own = steps[position]
            operands = operation.instruction.operands if operation.instruction else []
            values = [*(value for step in own for value in step.values), *operation.values]
            if operation.instruction and selection.form in FLOAT_BYTES:
                operands, values = ([retyped(each, selection.form) for each in some] for some in (operands, values))
            tables = [
                _table(value.name, value.type, _cells(origins, value, selection.form, threads), threads) | more
                for some, more in ((operands, {"is_read": True}), (values, {}))
                for value in filter(selection.names, some)
            ]
            if threads and (tables or not selection.values):
                where = f"{origins.workgroup.name}{trips_text(operation)}"
                yield {
                    "workgroup": origins.workgroup.id,
                    "line": operation.line,
                    "operation": operation.name,
                    "trips": operation.trips,
                    "heading": f"line {operation.line}: {operation.name}, {where}",
                    "active": int(operation.mask.sum()),
                    "traffic": traffic(opened.recording, own),
                    "waves": _waves(origins, operation, {wave for wave, _ in threads}),
                    "values": [_addresses(origins, step, threads) for step in own if step.memory] + tables,
                }


def execution_lines(record: dict[str, Any]) -> Iterator[str]:
    """Neighbouring lanes that hold the same share a row, and so do whole waves."""
    yield record["heading"]
    yield from (f"  {text}" for text in record["traffic"])
    for wave in record["waves"]:
        yield f"  wave {wave['wave']}: EXEC {wave['exec']}, VCC {wave['vcc']}"
        for load in wave["pending"]:
            yield f"    {load['registers']} of line {load['line']} is pending until {load['wait']}"
    for table in record["values"]:
        yield f"  {table['name']} : {table['type']}{', as it is read' * table.get('is_read', False)}"
        waves = [(wave, list(rows)) for wave, rows in groupby(table["lanes"], lambda row: row["wave"])]
        shown = []
        for held, alike in groupby(waves, lambda pair: [(row["lane"], row["elements"]) for row in pair[1]]):
            who = listed("wave", (wave for wave, _ in alike))
            for cells, lanes in groupby(held, lambda pair: pair[1]):
                shown.append((f"{who}, {listed('lane', (lane for lane, _ in lanes))}", cells))
        margin = max(len(who) for who, _ in shown)
        width = max(len(cell) for _, cells in shown for cell in cells)
        yield from (f"    {who:{margin}}  {'  '.join(cell.rjust(width) for cell in cells)}" for who, cells in shown)


def _workgroups(opened: Opened, selection: Selection) -> list[Origins]:
    return [each for each in opened.workgroups if each.workgroup.id in (selection.workgroups or [each.workgroup.id])]


def _table(name: str, type: str, cells: list[list[str]], threads: list[tuple[int, int]]) -> dict[str, Any]:
    lanes = [{"wave": wave, "lane": lane, "elements": own} for (wave, lane), own in zip(threads, cells)]
    return {"name": name, "type": type, "lanes": lanes}


def _cells(origins: Origins, value: Value, form: str, threads: list[tuple[int, int]]) -> list[list[str]]:
    rows = tuple(np.array(threads, int).reshape(-1, 2).T)
    bits: Array = value.bits[rows]
    if form == "origins":
        return origin_names(origins, None if value.tags is None else value.tags[rows], bits.shape).tolist()
    lanes = [zip(*each) for each in zip(bits, value.doubts[rows])]
    if form == "hex":
        return [[hex_text(*each) for each in lane] for lane in lanes]
    return [[slot_text(value, *each) for each in lane] for lane in lanes]


def _waves(origins: Origins, operation: Operation, waves: set[int]) -> list[dict[str, Any]]:
    """The state that a machine instruction found."""
    if not (found := operation.instruction):
        return []
    loads = [
        {"line": load.line, "registers": load.instruction and load.instruction.fills, "wait": wait}
        for load, wait in zip(map(origins.workgroup.operations.__getitem__, found.loads), found.waits)
    ]
    return [
        {"wave": wave, "exec": _mask_text(found.exec, wave), "vcc": _mask_text(found.vcc, wave)}
        | {"pending": list(compress(loads, found.pending[wave]))}
        for wave in sorted(waves)
    ]


def _mask_text(mask: Value, wave: int) -> str:
    words = (np.packbits(lanes[wave], bitorder="little") for lanes in (mask.bits, mask.doubts))
    return hex_text(*(octets.view(UNSIGNED[len(octets)])[0] for octets in words))


def _addresses(origins: Origins, step: Step, threads: list[tuple[int, int]]) -> dict[str, Any]:
    assert step.memory
    memory, buffer = step.memory, origins.buffers[step.memory.buffer]

    def text(run: tuple[int, ...]) -> str:
        offset = int(memory.offsets[run])
        if memory.active[run]:
            return element_name(buffer, offset * 8 // buffer.element_bits)
        for runs, fate in (memory.stray, "out of bounds"), (memory.clamped, "dropped"):
            if runs is not None and runs[run]:
                return f"{buffer.name} byte {offset}: {fate}"
        return "masked"

    cells = [[text((*thread, run)) for run in range(memory.offsets.shape[2])] for thread in threads]
    return _table(f"{step.kind} addresses", f"{memory.size} bytes each", cells, threads)
