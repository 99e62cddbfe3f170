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
        unseen = next((other for other in pending if other not in seen), None)
        if unseen is not None:
            seen.add(unseen)
            path.append((unseen, reversed(list(successors(unseen)))))
        else:
            path.pop()
            if vertex is not None:
                order.append(vertex)
    return order[::-1]


def immediate_dominators(root: Vertex, successors: Callable[[Vertex], Iterable[Vertex]]) -> dict[Vertex, Vertex]:
    """For each vertex, the last other one on every path from the root (Cooper, Harvey and Kennedy)."""
    order = reverse_postorder([root], successors)
    numbers = {vertex: number for number, vertex in enumerate(order)}
    edges = [(number, numbers[other]) for number, vertex in enumerate(order) for other in successors(vertex)]
    dominators, changed = {0: 0}, True
    while changed:
        changed = False
        for source, target in edges:
            common, other = source, dominators.get(target, source)
            while common != other:
                common, other = min(common, other), dominators[max(common, other)]
            changed |= dominators.get(target) != common
            dominators[target] = common
    return {order[number]: order[dominator] for number, dominator in dominators.items()}
