"""Finds a program's loops, and orders its blocks so that lanes reconverge."""

from collections.abc import Callable
from itertools import count

from simgpu.program.graphs import reverse_postorder
from simgpu.program.ssa import BasicBlock, Loop


def rank_blocks(entry: BasicBlock, new_slot: Callable[[], int]) -> tuple[list[BasicBlock], frozenset[Loop]]:
    """The reachable blocks in topological order, with each loop kept together; and the loops with no exit."""
    ordered: list[BasicBlock] = []
    ranks = count()
    endless = set()

    def place(blocks: list[BasicBlock], loops: tuple[Loop, ...]) -> None:
        for component in _components(blocks):
            header, inside = component[0], set(component)
            edges = [edge for block in component for edge in block.end.edges]
            back_edges = [edge for edge in edges if edge.target is header]
            header.rank, header.loops = next(ranks), loops
            ordered.append(header)
            if back_edges:
                is_of_calls = all(block.calls for block in component if header in block.successors)
                loop = Loop(header.end.location.line, new_slot(), is_of_calls)
                header.loops = (*loops, loop)
                place(component[1:], header.loops)
                latch = next(ranks)
                for edge in back_edges:
                    edge.rank, edge.repeats = latch, loop
                if all(edge.target in inside for edge in edges):
                    endless.add(loop)

    place(reverse_postorder([entry], lambda block: block.successors), ())
    for block in ordered:
        for edge in block.end.edges:
            edge.enters = tuple(loop for loop in edge.target.loops if loop not in block.loops)
            if edge.repeats is None:
                edge.rank = edge.target.rank
    return ordered, frozenset(endless)


def _components(blocks: list[BasicBlock]) -> list[list[BasicBlock]]:
    """The strongly connected parts, in topological order, each led by its earliest block (Kosaraju)."""
    position = {block: index for index, block in enumerate(blocks)}
    predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            if successor in position:
                predecessors[successor].append(block)
    unplaced, components = set(blocks), []
    for block in reverse_postorder(blocks, lambda block: [other for other in block.successors if other in position]):
        if block in unplaced:
            members = reverse_postorder([block], lambda block: unplaced.intersection(predecessors[block]))
            unplaced.difference_update(members)
            components.append(sorted(members, key=position.__getitem__))
    return components
