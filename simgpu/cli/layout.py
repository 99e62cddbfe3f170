"""`simgpu layout`."""

from __future__ import annotations

import re
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from simgpu.cli.console import Json, say, say_json
from simgpu.errors import InputError

if TYPE_CHECKING:
    from simgpu.machine.layouts import Layout
    from simgpu.machine.matrix import MatrixInstruction

_AXES = {"index": ("i", "k"), "A": ("i", "k"), "B": ("k", "j"), "scale_A": ("i", "k/32"), "scale_B": ("k/32", "j")}
_COLORS = ("cyan", "green", "yellow", "magenta")  # by 16 lanes


def layout(
    instruction: Annotated[str, typer.Argument(help="An ISA mnemonic, a ROCDL name or an IREE name.")],
    target: Annotated[str | None, typer.Option(help="Needed only if the layout differs between targets.")] = None,
    operand: Annotated[str | None, typer.Option(help="A, B, C, D, scale_A, scale_B or index. [default: all]")] = None,
    wave: Annotated[int | None, typer.Option(help="32 or 64. [default: the target's]")] = None,
    dtype: Annotated[str | None, typer.Option(help="Formats of f8f6f4: fp4, or fp8,fp6 for A and B.")] = None,
    element: Annotated[str | None, typer.Option(help="Who holds ROW,COL or BLOCK,ROW,COL? Also 'A[3,5]'.")] = None,
    lane: Annotated[int | None, typer.Option(help="What does this lane hold?")] = None,
    json: Json = False,
) -> None:
    """Draw which lane and register holds each element of a matrix instruction's operands."""
    found, targets = _find(instruction, target, dtype)
    wave = found.target.wave_size(wave)
    if element is not None and lane is not None:
        raise InputError("give --element or --lane, not both")
    if lane is not None and not 0 <= lane < wave:
        raise InputError(f"a wave of {wave} has no lane {lane}")
    named, place = _element(element) if element is not None else (None, None)
    operand = named or operand
    every = [name.replace("C", "D") for name in found.operands]
    names = [re.sub(r"(^|_).$", lambda last: last[0].upper(), operand.lower())] if operand else every
    layouts = {name: found.layout(name, wave) for name in names}
    if place:
        layouts = {
            name: each for name, each in layouts.items() if all(at < size for at, size in zip(place, each.shape))
        }
        if not layouts:
            shapes = ", ".join(f"{name} is {_shape(found.layout(name, wave))}" for name in names)
            raise InputError(f"there is no element {element}: {shapes}")

    if json:
        operands = {name: _report(found, name, each, place, lane) for name, each in layouts.items()}
        say_json({"instruction": found.mnemonic, "targets": targets, "wave": wave, "operands": operands})
        return
    say(f"{found} on {', '.join(targets)}, wave{wave}")
    if found.sparse:
        say("A keeps two of every four k, and its own k counts those. Each has an index: its place among the four.")
    for name, each in layouts.items():
        if place:
            holders = each.holders(*place)
            lanes = f"lane{'s' * (len(holders) > 1)} {', '.join(str(lane) for lane, _ in holders)}"
            say(f"{_name(name, each, place)}: {lanes}, slot {holders[0][1]}, {each.register(holders[0][1])}")
        elif lane is not None:
            say(f"\n{name} in lane {lane}")
            for slot, held in enumerate(each.coords[lane].tolist()):
                say(f"  slot {slot:<3}{each.register(slot):20}{_name(name, each, held) if held[0] >= 0 else 'unused'}")
        else:
            _draw(name, found.type_of(name), each)


def _find(name: str, target: str | None, dtype: str | None) -> tuple[MatrixInstruction, list[str]]:
    """With no target: the instruction, if all targets that have it lay it out alike, and their names."""
    from simgpu.api.layouts import format_name
    from simgpu.machine.matrix import find_everywhere, find_instruction
    from simgpu.machine.targets import find_target

    found = [find_instruction(name, find_target(target))] if target else find_everywhere(name)
    ways = {tuple(each.layout(operand) for operand in "ABD"): each.target.name for each in reversed(found)}
    if len(ways) > 1:
        raise InputError(f"{name} lies differently on {' and '.join(sorted(ways.values()))}; give --target")
    newest = found[-1]
    if dtype:
        a, _, b = dtype.partition(",")
        formats = format_name(a.strip()), format_name(b.strip() or a.strip())
        if formats != (newest.a, newest.b):
            newest = newest.with_formats(*formats)
    return newest, [each.target.name for each in found]


def _element(text: str) -> tuple[str | None, list[int]]:
    parts = re.fullmatch(r"\s*([a-zA-Z_]+)?[\[(]?\s*(?:(\d{1,9})\s*,\s*)?(\d{1,9})\s*,\s*(\d{1,9})\s*[\])]?\s*", text)
    if not parts:
        raise InputError(f"--element takes ROW,COL or BLOCK,ROW,COL, not {text!r}")
    return parts[1], [int(each or 0) for each in parts.groups()[1:]]


def _report(
    instruction: MatrixInstruction, name: str, layout: Layout, place: list[int] | None, lane: int | None
) -> dict[str, object]:
    report = {"type": instruction.type_of(name), "shape": layout.shape}
    if place:
        holders = layout.holders(*place)
        where = [{"lane": lane, "slot": slot, "register": layout.register(slot)} for lane, slot in holders]
        return report | {"element": place, "holders": where}
    registers = [layout.register(slot) for slot in range(layout.slot_count)]
    if lane is not None:
        return report | {"registers": registers, "lane": lane, "elements": layout.coords[lane].tolist()}
    return report | {"registers": registers, "coords": layout.coords.tolist()}


def _shape(layout: Layout) -> str:
    blocks, rows, columns = layout.shape
    return f"{blocks} blocks of " * (blocks > 1) + f"{rows}x{columns}"


def _name(operand: str, layout: Layout, place: list[int]) -> str:
    return f"{operand}[{place[1]}, {place[2]}]" + f" of block {place[0]}" * (layout.shape[0] > 1)


def _draw(name: str, type: str, layout: Layout) -> None:
    """The matrix, each cell naming its lane. Neighbours that fill consecutive slots of a lane share a cell."""
    down, across = _AXES.get(name, ("i", "j"))
    copies = len(layout.places)
    mirrors = f", and the same in every 16 lanes up to {layout.wave - 1}" if copies > 1 else ""
    say(f"\n{name}: {_shape(layout)} {type}, {down} down and {across} across. Cells are lanes{mirrors}.")
    for block, places in enumerate(layout.places[0]):
        if layout.shape[0] > 1:
            say(f"block {block}")
        lanes = places // layout.slot_count
        if across.startswith("k"):
            starts, spans, registers = _runs(layout, places[0].tolist())
            width = max(map(len, spans + registers)) + 2
            _row(across, spans, width)
            for row, cells in enumerate(lanes[:, starts].tolist()):
                _row(str(row), cells, width)
            _row("in", registers, width)
        else:
            _row(across, list(map(str, range(lanes.shape[1]))), 3, "in")
            for row, span, register in zip(*_runs(layout, places[:, 0].tolist())):
                _row(span, lanes[row].tolist(), 3, register)


def _runs(layout: Layout, places: list[int]) -> tuple[list[int], list[str], list[str]]:
    """Splits a line of the matrix into runs of consecutive slots: their starts, their extents and their registers."""
    keys = [(place // layout.slot_count, place - index) for index, place in enumerate(places)]
    runs = [list(run) for _, run in groupby(range(len(places)), keys.__getitem__)]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return (
        [run[0] for run in runs],
        spans,
        [layout.register(places[run[0]] % layout.slot_count, len(run)) for run in runs],
    )


def _row(head: str, cells: list[int] | list[str], width: int, tail: str = "") -> None:
    shown = [
        typer.style(f"{cell:>{width}}", fg=_COLORS[cell // 16]) if isinstance(cell, int) else f"{cell:>{width}}"
        for cell in cells
    ]
    typer.echo(f"{head:>8} |{''.join(shown)}  {tail}".rstrip())
