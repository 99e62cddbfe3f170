"""Orders a program's nodes so that lanes reconverge, and finds where each value dies."""

from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import TypeVar

from simgpu.engine.memory import Load
from simgpu.engine.program import Loop, Node
from simgpu.engine.steps import Matrix, Pure, Step
from simgpu.engine.values import Register, registers_in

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


def rank_nodes(entry: Node, new_slot: Callable[[], int]) -> tuple[list[Node], frozenset[Loop]]:
    """The reachable nodes in topological order, with each loop kept together; and the loops with no exit."""
    ordered: list[Node] = []
    ranks = count()
    endless = set()

    def place(nodes: list[Node], loops: tuple[Loop, ...]) -> None:
        for component in _components(nodes):
            header, inside = component[0], set(component)
            edges = [edge for node in component for edge in node.end.edges]
            back_edges = [edge for edge in edges if edge.target is header]
            header.rank, header.loops = next(ranks), loops
            ordered.append(header)
            if back_edges:
                loop = Loop(header.end.op.line, new_slot())
                header.loops = (*loops, loop)
                place(component[1:], header.loops)
                latch = next(ranks)
                for edge in back_edges:
                    edge.rank, edge.repeats = latch, loop
                if all(edge.target in inside for edge in edges):
                    endless.add(loop)

    place(reverse_postorder([entry], _successors), ())
    for node in ordered:
        for edge in node.end.edges:
            edge.enters = tuple(loop for loop in edge.target.loops if loop not in node.loops)
            if edge.repeats is None:
                edge.rank = edge.target.rank
    return ordered, frozenset(endless)


def _successors(node: Node) -> list[Node]:
    return [edge.target for edge in node.end.edges]


def _components(nodes: list[Node]) -> list[list[Node]]:
    """The strongly connected parts, in topological order, each led by its earliest node (Kosaraju)."""
    position = {node: index for index, node in enumerate(nodes)}
    predecessors: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for successor in _successors(node):
            if successor in position:
                predecessors[successor].append(node)
    unplaced, components = set(nodes), []
    for node in reverse_postorder(nodes, lambda node: [other for other in _successors(node) if other in position]):
        if node in unplaced:
            members = reverse_postorder([node], lambda node: unplaced.intersection(predecessors[node]))
            unplaced.difference_update(members)
            components.append(sorted(members, key=position.__getitem__))
    return components


def find_deaths(nodes: list[Node]) -> None:
    """Fills in what is live at each node and what dies at each step and edge. Drops steps that nothing needs."""
    parameters = {node: _slots(registers_in(node.parameters)) for node in nodes}
    used: dict[Node, set[int]] = {}
    defined: dict[Node, set[int]] = {}
    for node in nodes:
        defined[node] = parameters[node] | {step.result.slot for step in node.steps if step.result}
        used[node] = _used_at_end(node).union(*(_slots(step.operands) for step in node.steps)) - defined[node]

    live = {node: set(used[node]) for node in nodes}
    changed = True
    while changed:
        changed = False
        for node in reversed(nodes):
            before = len(live[node])
            for successor in _successors(node):
                live[node] |= live[successor] - defined[node]
            changed |= len(live[node]) != before

    for node in nodes:
        node.live = (*live[node], *parameters[node], *(loop.trips for loop in node.loops))
        needed = _used_at_end(node).union(*(live[successor] for successor in _successors(node)))
        for edge in node.end.edges:
            edge.dead = tuple(needed - live[edge.target] - parameters[edge.target])
        steps, node.steps = node.steps, []
        for step in reversed(steps):
            if step.result and step.result.slot not in needed and _only_gives_a_result(step):
                continue
            node.steps.append(step)
            touched = _slots([*step.operands, step.result] if step.result else step.operands)
            node.dead_after.append(tuple(touched - needed))
            needed |= touched
            if step.result:
                needed.remove(step.result.slot)
        node.steps.reverse()
        node.dead_after.reverse()
        if node is nodes[0] and live[node]:
            culprits = (step for other in nodes for step in (*other.steps, other.end))
            culprit = next((step for step in culprits if _slots(step.operands) & live[node]), node.end)
            raise culprit.op.error("an operand is not defined on every path that leads here")


def _only_gives_a_result(step: Step) -> bool:
    return step.optional if isinstance(step, Load) else isinstance(step, Pure) and not isinstance(step, Matrix)


def _used_at_end(node: Node) -> set[int]:
    return _slots(node.end.operands).union(*(_slots(edge.sources) for edge in node.end.edges))


def _slots(registers: Iterable[Register]) -> set[int]:
    """Known values are in place from the start, and stay."""
    return {register.slot for register in registers if register.known is None}
