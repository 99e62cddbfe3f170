"""The calls that each wave is in, where they are not inlined. A finding names them."""

from collections.abc import Sequence

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.steps import Transfer


class CallStacks:
    """Waves that have made the same calls share a frame, so a wave's whole stack is one number."""

    def __init__(self, waves: tuple[int, ...]) -> None:
        self._tops = np.zeros(waves, np.intp)
        self._frames: list[tuple[int, Transfer | None]] = [(0, None)]  # the frame below, and the call
        self._numbers: dict[tuple[int, Transfer], int] = {}

    def follow(self, step: Transfer, waves: Array, operands: Sequence[Array]) -> None:
        tops = self._tops.copy()
        for top in np.unique(tops[np.broadcast_to(waves, tops.shape)]).tolist():
            (below, call), here = self._frames[top], waves & (tops == top)
            if step.back is not None:
                self._tops[here] = self._above(top, step)
            elif call:
                self._tops[here & (operands[0][:, :, 0] == call.back)] = below

    def lines(self, workgroup: int, wave: int) -> tuple[int, ...]:
        """The innermost first."""
        lines, (below, call) = [], self._frames[self._tops[workgroup, wave]]
        while call:
            lines.append(call.location.line)
            below, call = self._frames[below]
        return tuple(lines)

    def _above(self, top: int, call: Transfer) -> int:
        if (top, call) not in self._numbers:
            self._numbers[top, call] = len(self._frames)
            self._frames.append((top, call))
        return self._numbers[top, call]
