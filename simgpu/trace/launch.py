"""What a trace says of the launch as a whole: its buffers, its findings and its wrong elements."""

from typing import NamedTuple

import numpy as np

from simgpu.errors import Finding
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.program.buffers import Buffer
from simgpu.program.inputs import Inputs, Memory
from simgpu.trace import records
from simgpu.trace.values import element_of

MAX_MISMATCHES = 1 << 20


class WrongElements(NamedTuple):
    argument: int
    got: Array
    expected: Array
    wrong: Array
    option: str = ""  # that asked for the comparison


def mismatch_of(buffers: list[Buffer], each: WrongElements) -> records.Mismatch:
    buffer = next(buffer for buffer in buffers if buffer.argument == each.argument)
    places = np.flatnonzero(each.wrong)
    shown = places[:MAX_MISMATCHES]
    got, expected = (bits_of(side.reshape(-1)[shown]) for side in (each.got, each.expected))
    types = element_of(each.got.dtype), element_of(each.expected.dtype)
    elements = shown * 8 * got.itemsize // buffer.element_bits
    return records.Mismatch(buffer.id, len(places), elements, got, expected, *types, option=each.option)


def remark_of(finding: Finding, is_note: bool, is_suppressed: bool) -> records.Remark:
    sites = [records.Site(each.line, each.who) for each in finding.sites] or [records.Site(finding.line, "")]
    for site, moment in ((site, each.moment) for site, each in zip(sites, finding.sites) if each.moment):
        site.workgroup, site.wave, site.lane, site.byte = (
            None if number is None else int(number) for number in (*moment[:3], moment.byte)
        )
        site.trips = None if moment.trips is None else list(map(int, moment.trips))
    words = finding.kind, finding.line, finding.message, finding.advice
    return records.Remark(*words, is_note, finding.count, sites, is_suppressed)


def named_buffers(buffers: list[Buffer], inputs: Inputs) -> list[records.Named]:
    given = [*inputs.arguments, *inputs.reachable]
    named = [
        records.Named(each.name, "private" if each.scratch else each.space.value, _shape_of(each), each.element_bits)
        for each in buffers
    ]
    for buffer, record in zip(buffers, named):
        if buffer.argument is not None and isinstance(array := given[buffer.argument], Memory):
            record.element = _element_in(array)
    # Arguments that overlap keep their distances. The gaps between the others close, so that no address is recorded.
    arguments = sorted((each.address or 0, each.size, each.id) for each in buffers if each.argument is not None)
    end = gaps = 0
    for address, size, id in arguments:
        gaps += max(address - end, 0)
        end = max(end, address + size)
        if sum(address < other + length and other < address + size for other, length, _ in arguments) > 1:
            named[id].start = address - gaps
    return named


def _shape_of(buffer: Buffer) -> list[int]:
    """An allocation has no shape of its own."""
    count = 8 * buffer.size // buffer.element_bits
    return list(buffer.shape) or [count] * (count > 1)


def _element_in(array: Memory) -> str:
    if (dtype := array.dtype) is None or 8 * dtype.itemsize != array.element_bits:
        return array.element
    return element_of(dtype) if dtype.kind in "iu" or dtype in FLOAT_NAMES else ""
