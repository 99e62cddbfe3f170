"""Loads that read more than they keep.

IREE lowers a masked load from a buffer resource to a whole one and a select. At the edge of a tile it then reads
elements that another workgroup writes, and drops them. Which ones it drops is not followed, so such a race is a note.
"""

from math import prod

import numpy as np

from simgpu.program.program import Program
from simgpu.program.steps import Load, MemoryStep, Move
from simgpu.program.values import UNIFORM

ADVICE = "the load keeps only some of its elements, so this is harmless if it drops that one"


def drops_elements(program: Program, load: MemoryStep) -> bool:
    """Whether its only uses are selects and extracts that may leave some elements behind."""
    value = load.result
    if not isinstance(load, Load) or load.pointer.descriptor is None or value is None or prod(value.shape) == 1:
        return False
    uses = [step for step in program.steps if value in step.operands]
    moves = [step for step in uses if isinstance(step, Move) and not step.across_lanes]
    if len(moves) < len(uses) or any(value in edge.sources for block in program.blocks for edge in block.end.edges):
        return False
    places = np.arange(prod(value.shape)).reshape(UNIFORM + value.shape)
    kept = np.zeros(places.size + 1, bool)  # the last stands for the elements of other values
    for move in moves:
        controls = [each.constant for each in move.operands[move.moved :]]
        if any(each is None or each.shape[: len(UNIFORM)] != UNIFORM for each in controls):
            return True
        moved = [places if each is value else np.full(UNIFORM + each.shape, -1) for each in move.operands[: move.moved]]
        kept[move.compute(*moved, *controls)] = True
    return not kept[:-1].all()
