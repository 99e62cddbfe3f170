"""Which lane and register hold each element of a matrix operand."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from simgpu.machine import isa

if TYPE_CHECKING:
    from numpy.typing import NDArray

AXES = ("block", "row", "col")


class Digit(NamedTuple):
    """A digit of the lane or slot number, which adds `stride` times its value to a coordinate."""

    axis: str  # one of AXES; "copy", along which elements repeat; or "gap", where only digit 0 holds any
    size: int
    stride: int = 1


@dataclass(frozen=True)
class Layout:
    """A slot counts elements from the low bits of the operand's first register. Digits come lowest first."""

    lanes: tuple[Digit, ...]
    slots: tuple[Digit, ...]
    bits: int  # of one element

    @property
    def wave(self) -> int:
        return prod(digit.size for digit in self.lanes)

    @property
    def slot_count(self) -> int:
        return prod(digit.size for digit in self.slots)

    @property
    def shape(self) -> tuple[int, ...]:
        """Blocks, rows and columns."""
        return tuple(prod(digit.size for digit in self.lanes + self.slots if digit.axis == axis) for axis in AXES)

    @cached_property
    def coords(self) -> NDArray[Any]:
        """`coords[lane, slot]` is (block, row, col), or -1 three times if the slot is empty."""
        import numpy as np

        rest = np.arange(self.wave * self.slot_count)
        coords, empty = np.zeros((rest.size, 3), np.int64), np.zeros(rest.size, bool)
        for digit in self.slots + self.lanes:
            rest, value = np.divmod(rest, digit.size)
            if digit.axis == "gap":
                empty |= value > 0
            elif digit.axis != "copy":
                coords[:, AXES.index(digit.axis)] += value * digit.stride
        coords[empty] = -1
        coords.flags.writeable = False
        return coords.reshape(self.wave, self.slot_count, 3)

    @cached_property
    def places(self) -> NDArray[Any]:
        """`places[copy, block, row, col]` is `lane * slot_count + slot`. Only RDNA3's inputs have several copies."""
        import numpy as np

        coords = self.coords.reshape(-1, 3)
        (held,) = np.nonzero(coords[:, 0] >= 0)
        by_element = held[np.argsort(np.ravel_multi_index(tuple(coords[held].T), self.shape), kind="stable")]
        places = np.ascontiguousarray(np.moveaxis(by_element.reshape(*self.shape, -1), -1, 0))
        places.flags.writeable = False
        return places

    def holders(self, block: int, row: int, col: int) -> list[tuple[int, int]]:
        """Every (lane, slot) that holds an element."""
        return [divmod(int(place), self.slot_count) for place in self.places[:, block, row, col]]

    def register(self, slot: int, count: int = 1) -> str:
        """Where slots lie among the operand's registers: `v1`, `v0[31:16]`, `v[2:3]`, `v0[31:30]+v1[3:0]`."""
        (first, low), (last, high) = divmod(slot * self.bits, 32), divmod((slot + count) * self.bits - 1, 32)
        if (low, high) == (0, 31):
            return f"v{first}" if first == last else f"v[{first}:{last}]"
        return f"v{first}[{high}:{low}]" if first == last else f"v{first}[31:{low}]+v{last}[{high}:0]"


def read_layout(name: str, wave: int, bits: int, axes: Mapping[str, str], sizes: Mapping[str, int]) -> Layout:
    """A rule of `isa/layouts.toml`, given which of i, j and k are row and column, and what its letters stand for."""
    rule = isa.read("layouts")[name]
    rule = rule.get(str(wave), rule)

    def digits(text: str) -> tuple[Digit, ...]:
        found = [
            Digit(axes.get(axis, axis), sizes.get(size) or int(size), sizes.get(stride) or int(stride or 1))
            for axis, size, stride in re.findall(r"(\w+):(\w+)(?:\*(\w+))?", text)
        ]
        return tuple(digit for digit in found if digit.size > 1)

    return Layout(digits(rule["lanes"]), digits(rule["slots"]), bits)
