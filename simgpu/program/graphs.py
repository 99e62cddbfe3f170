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
