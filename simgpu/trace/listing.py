"""A trace as text: a line for each operation or, for those picked out, each lane's values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import Array
from simgpu.trace.origins import Origins
from simgpu.trace.ranges import element_name, listed
from simgpu.trace.records import Operation, Recording, Step, Value
from simgpu.trace.trace import Opened, origin_names
from simgpu.trace.traffic import traffic_of
from simgpu.trace.values import number_text, trips_text


@dataclass(frozen=True)
class Selection:
    """An empty list lets everything through."""

    lines: Sequence[int] = ()
    values: Sequence[str] = ()
    waves: Sequence[int] = ()
    lanes: Sequence[int] = ()
    iterations: Sequence[int] = ()  # of the innermost loop
    workgroups: Sequence[int] = ()
    form: str = "numbers"  # or hex, or origins

    @property
    def is_everything(self) -> bool:
        return not any((self.lines, self.values, self.waves, self.lanes, self.iterations))

    def takes(self, operation: Operation) -> bool:
        trip = operation.trips[-1][1] if operation.trips else None
        return (not self.lines or operation.line in self.lines) and (not self.iterations or trip in self.iterations)

    def names(self, value: Value) -> bool:
        wanted = {name.lstrip("%") for name in self.values}
        return not wanted or bool(wanted & {value.name.lstrip("%"), value.name.lstrip("%").partition("#")[0]})


def steps_by_operation(origins: Origins) -> dict[int, list[Step]]:
    steps = defaultdict(list)
    for step in origins.steps:
        steps[step.operation].append(step)
    return steps


def traffic(recording: Recording, steps: Sequence[Step]) -> list[str]:
    target, buffers = find_target(recording.target), recording.buffers
    texts = (traffic_of(step, buffers[step.memory.buffer].space, target) for step in steps if step.memory)
    return list(filter(None, dict.fromkeys(texts)))


def overview(opened: Opened, selection: Selection) -> list[dict[str, Any]]:
    """A record for each operation that ran, with what its first execution cost."""
    rows: dict[tuple[int, int, str], dict[str, Any]] = {}
    for origins in _workgroups(opened, selection):
        steps, workgroup = steps_by_operation(origins), origins.workgroup.id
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
        steps = steps_by_operation(origins)
        for position, operation in enumerate(origins.workgroup.operations):
            if not selection.takes(operation):
                continue
            threads = [
                (wave, lane)
                for wave, lane in np.argwhere(operation.mask).tolist()
                if wave in (selection.waves or [wave]) and lane in (selection.lanes or [lane])
            ]
            own = steps[position]
            values = [*(value for step in own for value in step.values), *operation.values]
            tables = [
                _table(value.name, value.type, _cells(origins, value, selection.form, threads), threads)
                for value in filter(selection.names, values)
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
                    "values": [_addresses(origins, step, threads) for step in own if step.memory] + tables,
                }


def execution_lines(record: dict[str, Any]) -> Iterator[str]:
    """Neighbouring lanes that hold the same share a row, and so do whole waves."""
    yield record["heading"]
    yield from (f"  {text}" for text in record["traffic"])
    for table in record["values"]:
        yield f"  {table['name']} : {table['type']}"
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
    if form == "hex":
        return [[f"0x{each:0{2 * bits.itemsize}x}" for each in row] for row in bits.tolist()]
    return [[number_text(each, value.element) for each in row] for row in bits]


def _addresses(origins: Origins, step: Step, threads: list[tuple[int, int]]) -> dict[str, Any]:
    assert step.memory
    memory, buffer = step.memory, origins.buffers[step.memory.buffer]
    cells = [
        [
            element_name(buffer, offset * 8 // buffer.element_bits) if active else "masked"
            for offset, active in zip(memory.offsets[thread].tolist(), memory.active[thread])
        ]
        for thread in threads
    ]
    return _table(f"{step.kind} addresses", f"{memory.size} bytes each", cells, threads)
