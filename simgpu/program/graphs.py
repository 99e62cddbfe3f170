"""Walking a directed graph."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)


def reverse_postorder(roots: Iterable[Vertex], successors: Callable[[Vertex], Iterable[Vertex]]) -> list[Vertex]:
    """Every vertex that the roots reach, each after those that dominate it."""
    order: list[Vertex] = []
    seen: set[Vertex] = set()
    path: list[tuple[Vertex | None, Iterable[Vertex]]] = [(None, iter(roots))]
    while path:
        vertex, pending = path[-1]
        for other in pending:
            if other not in seen:
                seen.add(other)
                path.append((other, reversed(list(successors(other)))))
                break
        else:
            path.pop()
            if vertex is not None:
                order.append(vertex)
    return order[::-1]


def breadth_first(roots: Iterable[Vertex], successors: Callable[[Vertex], Iterable[Vertex]]) -> list[Vertex]:
    """Every vertex that the roots reach, the nearest first."""
    order = list(dict.fromkeys(roots))
    seen = set(order)
    for vertex in order:
        for other in successors(vertex):
            if other not in seen:
                seen.add(other)
                order.append(other)
    return order


def immediate_dominators(root: Vertex, successors: Callable[[Vertex], Iterable[Vertex]]) -> dict[Vertex, Vertex]:
    """For each vertex, the last other one on every path from the root (Cooper, Harvey and Kennedy)."""
    order = reverse_postorder([root], successors)
    numbers = {vertex: number for number, vertex in enumerate(order)}
    sources: list[list[int]] = [[] for _ in order]  # the latest first, so that the walks up the tree add up to one
    for number in reversed(range(len(order))):
        for successor in successors(order[number]):
            sources[numbers[successor]].append(number)
    dominators, changed = {0: 0}, True
    while changed:
        changed = False
        for target in range(1, len(order)):
            common, *others = (source for source in sources[target] if source in dominators)
            for other in others:
                while common != other:
                    common, other = min(common, other), dominators[max(common, other)]
            changed |= dominators.get(target) != common
            dominators[target] = common
    return {order[number]: order[dominator] for number, dominator in dominators.items()}


def dominance(root: Vertex, successors: Callable[[Vertex], Iterable[Vertex]]) -> Callable[[Vertex, Vertex], bool]:
    """Gives a test of whether one vertex lies on every path from the root to another."""
    parents = immediate_dominators(root, successors)  # each comes after its own
    sizes = dict.fromkeys(parents, 1)
    for vertex in list(parents)[:0:-1]:
        sizes[parents[vertex]] += sizes[vertex]
    # The tree is numbered so that each vertex starts the range of those that it dominates.
    numbers, free = {root: 0}, {root: 1}
    for vertex in list(parents)[1:]:
        numbers[vertex] = free[parents[vertex]]
        free[parents[vertex]] += sizes[vertex]
        free[vertex] = numbers[vertex] + 1
    return lambda upper, lower: 0 <= numbers[lower] - numbers[upper] < sizes[upper]
