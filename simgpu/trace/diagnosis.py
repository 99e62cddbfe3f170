"""Compares what the lanes of each matrix operation hold with what the instruction needs.

A correct kernel may permute k or the rows, pad, replicate and tile as it likes, so only what none would do is named.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.origins import Origins, offsets_of
from simgpu.trace.ranges import describe, element_name, elements_at, index_of, listed
from simgpu.trace.records import COPIES, Mismatch, Named, Recording, Step


class Diagnosis(NamedTuple):
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: layout: {self.message}"


@dataclass
class Factor:
    """A or B, as `[wave, block, row, k]`; a row of B is one of its columns."""

    name: str
    buffer: Named
    elements: Array  # flat indices into the buffer, or -1 for padding
    lanes: Array  # [block, row, k]: which holds it
    plain: bool  # the buffer is a matrix of this very element type

    def at(self, *place: int) -> str:
        return f"lane {self.lanes[place[1:]]} holds {element_name(self.buffer, self.elements[place])}"

    def k_axis(self, valid: Array) -> int | None:
        """The one axis of a plain buffer that changes along k; -1 if both do."""
        varying = [axis for axis, index in enumerate(index_of(self.buffer, self.elements)) if _varies(index, valid)]
        return None if not self.plain or not varying else varying[0] if len(varying) == 1 else -1


def diagnose(recording: Recording, origins: Origins) -> list[Diagnosis]:
    factors = {
        position: pair
        for position, step in enumerate(origins.steps)
        if step.product and None not in (pair := [_factor(origins, step, side) for side in (0, 1)])
    }
    found: dict[tuple[int, str], str] = {}  # the first of each sort, by line
    for position, pair in factors.items():
        for sort, message in _operand_faults(*pair):  # type: ignore[arg-type]
            found.setdefault((_line(origins, origins.steps[position]), sort), message)
    if factors and not found and not any(step.memory.indirect for step in origins.steps if step.memory):
        found = dict(_result_faults(recording, origins, factors))  # type: ignore[arg-type]
    by_sort = {sort: Diagnosis(line, message) for (line, sort), message in reversed(found.items())}
    return sorted(by_sort.values())


def _line(origins: Origins, step: Step) -> int:
    return origins.workgroup.operations[step.operation].line


def _factor(origins: Origins, step: Step, side: int) -> Factor | None:
    assert step.product
    layout, mask = step.product.layouts[side], origins.workgroup.operations[step.operation].mask
    source = origins.input_of(origins[step.parents[side]] * mask[..., None])
    if source is None:
        return None
    buffer, offsets = source
    lanes, slots = (axis[::-1] for axis in np.nonzero(layout[..., 0] >= 0))  # so that the lowest copy counts
    coords = layout[lanes, slots][:, [0, 1 + side, 2 - side]]
    place, shape = tuple(coords.T), tuple(coords.max(axis=0) + 1)
    elements, holders = np.full((len(offsets), *shape), -1), np.zeros(shape, int)
    elements[(slice(None), *place)] = np.where(offsets < 0, -1, offsets * 8 // buffer.element_bits)[:, lanes, slots]
    holders[place] = lanes
    same_type = (
        8 * step.values[side].bits.itemsize == buffer.element_bits and step.values[side].element[:2] not in _PACKED
    )
    return Factor("AB"[side], buffer, elements, holders, len(buffer.shape) == 2 and same_type)


_PACKED = ("f4", "f6", "i4")


def _varies(values: Array, valid: Array) -> bool:
    """Along the last axis, among the valid ones."""
    return bool((_departures(values, valid) != 0).any())


def _departures(values: Array, valid: Array) -> Array:
    """From the first valid value along the last axis."""
    return (values - np.take_along_axis(values, valid.argmax(axis=-1, keepdims=True), -1)) * valid


def _operand_faults(a: Factor, b: Factor) -> Iterator[tuple[str, str]]:
    matters = (a.elements >= 0).any(axis=2, keepdims=True) & (b.elements >= 0).any(axis=2, keepdims=True)
    valid = [matters & (factor.elements >= 0) for factor in (a, b)]
    axes = [factor.k_axis(own) for factor, own in zip((a, b), valid)]
    for factor, own, axis in zip((a, b), valid, axes):
        row = "row" if factor is a else "column"
        fullest = own.sum(axis=3, keepdims=True).argmax(axis=2, keepdims=True)
        pattern, both = np.take_along_axis(factor.elements, fullest, 2), own & np.take_along_axis(own, fullest, 2)
        wrong = _departures(factor.elements - pattern, both) != 0
        if axis == -1 and a.plain and b.plain:
            rows, columns = (_departures(index, own) != 0 for index in index_of(factor.buffer, factor.elements))
            wrong = rows if rows.sum() < columns.sum() else columns
            cause = f"a {row} of {factor.name} mixes rows and columns of {factor.buffer.name}"
        else:
            cause = f"the {row}s of {factor.name} do not take their k in one order"
        if wrong.any():
            wave, block, line, k = np.argwhere(wrong)[0]
            first = own[wave, block, line].argmax()
            held = f"{factor.at(wave, block, line, first)} as k = {first}, but {factor.at(wave, block, line, k)} as k = {k}"
            yield factor.name, f"{cause}: for {row} {line} in wave {wave}, {held}"
            return
    if axes[0] in (0, 1) and axes[1] in (0, 1):
        yield from _pairing_faults(a, b, axes, valid)  # type: ignore[arg-type]


def _pairing_faults(a: Factor, b: Factor, axes: list[int], valid: list[Array]) -> Iterator[tuple[str, str]]:
    depths = [factor.buffer.shape[axis] for factor, axis in zip((a, b), axes)]
    if depths[0] != depths[1]:
        if depths[0] == b.buffer.shape[1 - axes[1]] and axes == [1, 1] and a.buffer is not b.buffer:
            yield (
                "transposed",
                f"B is transposed: k runs along the last axis of {b.buffer.name}, which is not as long as A's",
            )
        return
    ks = [np.where(own, index_of(f.buffer, f.elements)[axis], -1) for f, axis, own in zip((a, b), axes, valid)]
    wrong = (ks[0].max(axis=2) != ks[1].max(axis=2)) & valid[0].any(axis=2)
    if wrong.any():
        wave, block, k = np.argwhere(wrong)[0]
        first, second = (f.at(wave, block, own[wave, block, :, k].argmax(), k) for f, own in zip((a, b), valid))
        yield "k", f"A and B disagree about k: as k = {k} in wave {wave}, {first} of A, but {second} of B"


class Stored(NamedTuple):
    """An output element, and the matrix result that it holds."""

    element: int
    store: Step
    matrix: int  # a position among the steps
    wave: int
    block: int
    row: int
    column: int


def _result_faults(
    recording: Recording, origins: Origins, factors: dict[int, list[Factor]]
) -> Iterator[tuple[tuple[int, str], str]]:
    for position, stored in _stored_results(origins, factors).items():
        output, wrong = recording.buffers[position], [each for each in recording.mismatches if each.buffer == position]
        fault = _repeated_tile(origins, factors, output, stored) or _misplaced(origins, factors, output, stored)
        if fault is None and wrong and _mostly_unlike(wrong[0], stored):
            fault = _perhaps_transposed(origins, factors, stored[0])
        if fault:
            yield (fault.line, output.name), fault.message


def _mostly_unlike(mismatch: Mismatch, stored: list[Stored]) -> bool:
    """Far past what rounding could do."""
    unlike = np.abs(mismatch.got - mismatch.expected) > np.maximum(np.abs(mismatch.got), np.abs(mismatch.expected)) / 10
    return bool(np.isin([each.element for each in stored], mismatch.elements[unlike]).mean() > 0.5)


def _stored_results(origins: Origins, factors: dict[int, list[Factor]]) -> dict[int, list[Stored]]:
    """Follows matrix results forwards through epilogues, as long as they do not meet each other."""
    results = np.zeros(origins.total, np.int64)  # -1 where several have met
    stored: dict[int, dict[int, Stored]] = defaultdict(dict)
    for step in origins.steps:
        count = origins.count(step)
        own = np.arange(step.first, step.first + count)
        if step.kind in (*COPIES, "compute", "product"):
            parents = np.hstack([results[each.reshape(count, -1)] for each in step.parents])
            own = parents.max(axis=1)
            own[((parents != own[:, None]) & (parents != 0)).any(axis=1) | (parents < 0).any(axis=1)] = -1
        elif step.kind != "matrix":
            own[:] = -1
        results[step.first : step.first + count] = own
        if step.kind == "store" and step.memory and (output := origins.buffers[step.memory.buffer]).space == "global":
            bits = offsets_of(step.memory) * 8
            starts = np.flatnonzero((bits >= 0) & (bits % output.element_bits == 0) & (own > 0))
            for bit, id, position in zip(bits[starts].tolist(), own[starts], origins.steps_of(own[starts]).tolist()):
                if position in factors and (product := (matrix := origins.steps[position]).product):
                    wave, at = divmod(int(id) - matrix.first, product.layouts[2][..., 0].size)
                    coords, element = product.layouts[2].reshape(-1, 3)[at].tolist(), bit // output.element_bits
                    stored[step.memory.buffer][element] = Stored(element, step, position, wave, *coords)
    return {position: list(elements.values()) for position, elements in stored.items()}


def _rows(factors: dict[int, list[Factor]], result: Stored) -> tuple[Array, Array]:
    a, b = factors[result.matrix]
    return a.elements[result.wave, result.block, result.row], b.elements[result.wave, result.block, result.column]


def _repeated_tile(
    origins: Origins, factors: dict[int, list[Factor]], output: Named, stored: list[Stored]
) -> Diagnosis | None:
    """Two waves compute the same products, and store them in different places."""
    seen: dict[tuple[int, bytes, bytes], Stored] = {}
    for result in sorted(stored, key=lambda result: result.wave):
        row, column = _rows(factors, result)
        first = seen.setdefault((result.matrix, row.tobytes(), column.tobytes()), result)
        if first.wave != result.wave and ((row >= 0) & (column >= 0)).any():
            names = [element_name(output, each.element) for each in (result, first)]
            same_row = len({each.element // max(output.shape[-1:] + [1]) for each in (result, first)}) == 1
            a, b = factors[result.matrix]
            factor, other, noun = (b, a, "column") if same_row else (a, b, "row")
            tile = factor.elements[result.wave]
            bytes_held = tile[tile >= 0] * factor.buffer.element_bits // 8
            held = describe(factor.buffer, elements_at(factor.buffer, bytes_held))
            message = (
                f"wave {result.wave} holds {listed(noun, _row_numbers(factor, tile))} of {factor.name} ({held}),"
                f" as wave {first.wave} does, and the same {other.name}: so {names[0]} repeats {names[1]}"
            )
            return Diagnosis(_line(origins, origins.steps[result.matrix]), message)
    return None


def _row_numbers(factor: Factor, tile: Array) -> Array:
    """Counted in the buffer, along the last axis that changes from row to row."""
    starts = tile.max(axis=-1)
    indices = index_of(factor.buffer, starts[starts >= 0])
    return next((index for index in reversed(indices) if (index != index[0]).any()), indices[0])


def _misplaced(
    origins: Origins, factors: dict[int, list[Factor]], output: Named, stored: list[Stored]
) -> Diagnosis | None:
    """Between plain matrices, results go where their row and column say, perhaps transposed or shifted as a whole."""
    axes = {
        position: [factor.k_axis(factor.elements >= 0) for factor in factors[position]]
        for position in {result.matrix for result in stored}
    }
    results = [
        result
        for result in stored
        if set(axes[result.matrix]) <= {0, 1} and all(row.max() >= 0 for row in _rows(factors, result))
    ]
    if len(output.shape) != 2 or not results:
        return None

    def coordinates(result: Stored) -> list[tuple[int, int]]:
        sides = zip(factors[result.matrix], axes[result.matrix], _rows(factors, result))
        return [
            (divmod(int(row.max()), factor.buffer.shape[1])[axis == 0], factor.buffer.shape[axis == 0])
            for factor, axis, row in sides
        ]

    computed, sizes = np.array([coordinates(result) for result in results]).transpose(2, 0, 1)
    places = np.stack(index_of(output, np.array([result.element for result in results])), axis=-1)
    shifts = [places - computed, places - computed[:, ::-1]]
    if sorted(sizes[0]) != sorted(output.shape) or any((shift == shift[0]).all() for shift in shifts):
        return None
    flipped = int(shifts[1].any(axis=1).sum() < shifts[0].any(axis=1).sum())
    wrong = np.flatnonzero(shifts[flipped].any(axis=1))
    first = min(wrong, key=lambda at: results[at].element)
    row, column = computed[first][:: -1 if flipped else 1]
    message = (
        f"results are stored by the wrong layout: row {row}, column {column} of the product goes to"
        f" {element_name(output, results[first].element)}; {len(wrong)} of the {len(results)} stored are misplaced"
    )
    return Diagnosis(_line(origins, results[first].store), message)


def _perhaps_transposed(origins: Origins, factors: dict[int, list[Factor]], result: Stored) -> Diagnosis | None:
    """A square matrix read across looks like one stored transposed, so this is said only once results are wrong."""
    pair = sorted(factors[result.matrix], key=lambda factor: factor.buffer.name)
    for factor, name, usual in zip(pair, "AB", (1, 0)):
        if factor.k_axis(factor.elements >= 0) == 1 - usual and len(set(factor.buffer.shape)) == 1:
            axis, layout = ("first", "K x M") if usual else ("last", "N x K")
            message = f"{name} is transposed: k runs along the {axis} axis of {factor.buffer.name}"
            line = _line(origins, origins.steps[result.matrix])
            return Diagnosis(line, f"{message}, which is right only if it is stored as {layout}")
    return None
