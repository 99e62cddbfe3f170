"""Chooses dynamic sizes that differ from each other wherever the program lets them.

They start all different. Where the reference finds two that must agree, or one that the program fixes, one of them is
changed so that the evaluation gets further.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations, count, islice
from math import prod
from typing import Any

from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType, TensorType
from simgpu.verify.reference import Slot, Source, Tolerance
from simgpu.verify.reference.shapes import Misfit, SizeError, agree
from simgpu.verify.reference.source import argument_types
from simgpu.verify.reference.storage import stored_width

_ALONE = 101  # more than a tile, and a multiple of none
_SEVERAL = (19, 23, 13, 11, 17, 7, 29, 5)  # small, since they multiply
_ALIKE = _SEVERAL[0]
_MULTIPLES = 8  # that are tried, to find a size that no other has

Build = Callable[[Sequence[int]], Source]
Pairs = Callable[[Source], Iterable[tuple[int, int]]]  # of sizes that must be equal


def fitted(build: Build, unknowns: int, wanted: Pairs | None = None) -> Source:
    """The source that `build` makes of the sizes chosen."""
    if not unknowns:
        return build(())
    distinct = list(islice(chain(_SEVERAL, count(31, 2)), unknowns))
    if wanted:
        return build(_search(build, distinct, wanted))
    try:
        sizes = _search(build, distinct, _aliases)
    except SizeError:
        try:
            sizes = _search(build, distinct, lambda _: ())
        except SizeError:
            sizes = _search(build, [_ALIKE] * unknowns, _aliases)
    if len(set(sizes)) == 1 and sizes[0] < _ALONE:
        with suppress(InputError):
            sizes = _search(build, [_ALONE] * unknowns, _aliases)
    return build(sizes)


def _aliases(source: Source) -> Iterator[tuple[int, int]]:
    """Two views from one place in a binding are one tensor, so a static one fixes the other."""
    for one, other in combinations(source.slots, 2):
        if (one.argument, one.offset) == (other.argument, other.offset):
            yield one.size, other.size


def _search(build: Build, sizes: list[int], wanted: Pairs) -> list[int]:
    def misfit(sizes: Sequence[int]) -> SizeError | None:
        try:
            source = build(sizes)
            agree(wanted(source))
            source.check_sizes(Tolerance())
        except SizeError as error:
            return error
        return None

    error = misfit(sizes)
    while error:
        refusal: InputError = error
        for changed in _changes(sizes, error.misfits):
            try:
                later = misfit(changed)
            except InputError as other:  # perhaps an operation that the reference lacks, further on
                refusal = other
                continue
            if later is None or (later.operations, -len(later.misfits)) > (error.operations, -len(error.misfits)):
                sizes, error = changed, later
                break
        else:
            raise refusal
    return sizes


def _changes(sizes: list[int], misfits: Sequence[Misfit]) -> Iterator[list[int]]:
    """Sizes that are equal change together if they can, since they were made equal for a reason."""
    moves = list(dict.fromkeys(_moves(list(dict.fromkeys(sizes))[::-1], misfits)))
    moves = [(old, new) for old, new in moves if old in sizes and old != new > 0]
    for old, new in moves:
        yield [new if size == old else size for size in sizes]
    for old, new in moves:
        places = [at for at, size in enumerate(sizes) if size == old]
        yield from ([*sizes[:at], new, *sizes[at + 1 :]] for at in places if len(places) > 1)


def _moves(values: list[int], misfits: Sequence[Misfit]) -> Iterator[tuple[int, int]]:
    """Each a value and what it might become: directly, as a term or a factor of what misfits, or as another value."""
    for size, wanted, step in misfits:
        yield from ((size, new) for times in range(_MULTIPLES) if (new := wanted + times * step) not in values)
        yield from ((size, wanted), (wanted, size))
    for size, wanted, _ in misfits:
        for old, new in (size, wanted), (wanted, size):
            yield from ((value, value + new - old) for value in values)
            yield from ((value, value * new // old) for value in values if old and value * new % old == 0)
    yield from combinations(values, 2)


def source_of(function: Op, module: Op | None, given: Sequence[Any] | None = None) -> Source:
    """A function whose arguments carry their sizes: those of the arrays `given`, or else made-up ones."""
    types = {at: type for at, type in enumerate(argument_types(function).values()) if _open_sizes(type)}
    if given is None:
        return fitted(lambda sizes: Source(function, module, sizes=sizes), sum(map(_open_sizes, types.values())))
    return Source(function, module, sizes=[size for at, type in types.items() for size in _sizes_in(at, type, given)])


def function_like(owner: Source, function: Op, module: Op | None) -> Source:
    """Another form of `owner`, on arguments of the same shapes."""
    shapes = {slot.argument: slot.shape for slot in owner.slots}
    sizes = [
        size
        for at, type in enumerate(argument_types(function).values())
        if isinstance(type, TensorType | MemRefType)
        for size, stated in zip(shapes.get(at, ()), type.shape)
        if stated is None
    ]
    return Source(function, module, sizes=sizes)


def _open_sizes(type: object) -> int:
    return type.shape.count(None) if isinstance(type, TensorType | MemRefType) else 0


def _sizes_in(at: int, type: Any, given: Sequence[Any]) -> list[int]:
    """A flat array, or one of packed elements, can still tell one size."""
    array: Any = given[at] if at < len(given) else None
    width = stored_width(type.element)
    if getattr(array, "ndim", None) == len(type.shape) and 8 * array.itemsize == width:
        return [size for size, stated in zip(array.shape, type.shape) if stated is None]
    if _open_sizes(type) > 1 or not hasattr(array, "nbytes"):
        raise InputError(f"arg{at} is {type}, so it needs an array with {len(type.shape)} axes")
    return [8 * array.nbytes // (width * prod(size or 1 for size in type.shape))]


def sizes_line(slots: Iterable[Slot]) -> list[str]:
    """For a report, if there are any."""
    shapes = [f"{slot} is {'x'.join(map(str, slot.shape))}" for slot in slots]
    return [f"dynamic sizes: {', '.join(shapes)}"] if shapes else []
