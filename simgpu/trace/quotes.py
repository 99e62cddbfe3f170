"""The lines of the user's own source that a trace carries."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from simgpu.positions import Position, SourceFiles
from simgpu.trace.records import Quote

_CONTEXT = 3  # lines, around those that code was compiled from
_GAP = 20  # lines between two of those, which are quoted too


def quotes_of(positions: Mapping[int, Position], files: SourceFiles) -> list[Quote]:
    """`positions` says where each line of the kernel was compiled from."""
    compiled: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for line, (path, number) in sorted(positions.items()):
        compiled[path][number].append(line)
    return [quote for path, lines in compiled.items() for quote in _of_file(path, lines, files)]


def _of_file(path: str, compiled: Mapping[int, list[int]], files: SourceFiles) -> Iterator[Quote]:
    own = sorted(compiled)
    around = {number + distance for number in own for distance in range(-_CONTEXT, _CONTEXT + 1)}
    between = {number for low, high in pairwise(own) if high - low <= _GAP for number in range(low, high)}
    for number in sorted(around | between):
        position = Position(path, number)
        if (text := files.line_at(position)) is not None or number in own:
            yield Quote(position.file, number, text, compiled.get(number, []))
