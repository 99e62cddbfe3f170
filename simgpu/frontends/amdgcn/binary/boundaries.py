"""Where instructions start, found from their sizes alone. It is what lets a line be numbered without decoding."""

import numpy as np

from simgpu.frontends.amdgcn.constants import LITERAL
from simgpu.machine.encodings import Encodings
from simgpu.machine.formats import Format
from simgpu.numerics.dtypes import Array


def line_starts(words: Array, labels: Array, encodings: Encodings) -> Array:
    """The index of each word that starts a line. A label always does, and a run of zeros takes one line."""
    count = len(words)
    index = np.arange(count, dtype=np.int32)
    following = index + _sizes(words, encodings)
    zeros = np.flatnonzero((words[:-1] == 0) & (words[1:] == 0))
    if len(zeros):
        others = np.append(np.flatnonzero(words), count)
        following[zeros] = others[np.searchsorted(others, zeros)]
    ends = np.append(labels, count)
    following = np.minimum(following, np.repeat(ends, np.diff(ends, prepend=0)))
    # A word that nothing before it could span starts a line. The rest are reached by walking on from those.
    starts = np.ones(count + 1, bool)
    starts[1:count] = np.maximum.accumulate(following)[:-1] <= index[1:]
    walkers = following[starts[:count]]
    while len(walkers := walkers[~starts[walkers]]):
        starts[walkers] = True
        walkers = following[walkers]
    return np.flatnonzero(starts[:count])


def _sizes(words: Array, encodings: Encodings) -> Array:
    """In words, of the instruction that would start at each. Where none would, it is 1."""
    padded, sizes = np.append(words, np.zeros(3, words.dtype)), np.ones(len(words), np.int32)
    for format in encodings.formats.values():
        masks, patterns = _words_of(format.mask), [_words_of(pattern) for pattern in format.patterns]
        at = np.flatnonzero(np.isin(words & masks[0], [pattern[0] for pattern in patterns], kind="sort"))
        for place in np.flatnonzero(masks[1:]) + 1:
            at = at[np.isin(padded[at + place] & masks[place], [pattern[place] for pattern in patterns], kind="sort")]
        if len(at):
            sizes[at] = np.maximum(sizes[at], _sizes_in(format, padded, at, encodings))
    return sizes


def _sizes_in(format: Format, words: Array, at: Array, encodings: Encodings) -> Array | int:
    if format.opcode.mask >> 64:  # a scaled MFMA, whose prefix is enough to know it by
        return format.size // 4
    heads = (words[at] | words[at + 1].astype(np.uint64) << 32).view(np.int64)
    opcodes = np.broadcast_to(format.opcode.get(heads), at.shape)
    sizes = np.ones(1 << format.opcode.width, np.int32)
    may_be_literal: dict[str, list[int]] = {}
    for opcode in np.flatnonzero(np.bincount(opcodes)).tolist():
        if form := encodings.form_in(format, format.opcode.put(0, opcode)):
            places = [slot.place for slot in form.slots if "l" in slot.accepts]
            sizes[opcode] = format.size // 4 + ("literal" in places)
            for place in places * ("literal" not in places):
                may_be_literal.setdefault(place, []).append(opcode)
    has_literal = np.zeros(len(at), bool)
    for place, those in may_be_literal.items():
        marked = np.flatnonzero(format.operands[place].get(heads) == LITERAL)
        has_literal[marked[np.isin(opcodes[marked], those)]] = True
    return sizes[opcodes] + has_literal


def _words_of(bits: int) -> Array:
    return np.frombuffer(bits.to_bytes(16, "little"), "<u4")
