"""Devices, streams, events and graphs."""

from __future__ import annotations

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.memory import Pool
from simgpu.drivers.hip.ordering import Clock, Timeline
from simgpu.drivers.hip.queues import Task


@dataclass(eq=False)
class Node:
    graph: Graph
    work: Any  # see work.py
    dependencies: dict[Node, None] = field(default_factory=dict)
    original: Node | None = None  # that it is a copy of
    is_enabled: bool = True


@dataclass(eq=False)
class Graph:
    nodes: dict[Node, None] = field(default_factory=dict)  # oldest first

    def add(self, work: Any, dependencies: list[Node]) -> Node:
        self.nodes[node := Node(self, work, dict.fromkeys(dependencies))] = None
        return node

    def copy_to(self, other: Graph) -> None:
        copies = {node: Node(other, node.work, original=node) for node in self.nodes}
        for node, copy in copies.items():
            copy.dependencies = {copies[each]: None for each in node.dependencies}
        other.nodes = dict.fromkeys(copies.values())

    def copy_of(self, original: Node) -> Node:
        for node in self.nodes:
            if node.original is original:
                return node
        raise HipError("InvalidValue", "the node is not one of those that the graph was made from")


class Instance(Graph):
    """A graph that can be launched."""

    def __init__(self, graph: Graph, flags: int = 0) -> None:
        graph.copy_to(self)
        try:
            self.order = list(TopologicalSorter({node: node.dependencies for node in self.nodes}).static_order())
        except CycleError:
            raise HipError("InvalidValue", "the graph has a cycle") from None
        self.flags = flags
        self.branches: list[Timeline] = []
        self.last_end: Clock = {}  # its launches take turns
        self.last_task: Task | None = None


@dataclass(eq=False)
class Capture:
    graph: Graph
    origin: Stream
    thread: object | None  # that may make no unsafe call meanwhile; None in the relaxed mode
    streams: list[Stream] = field(default_factory=list)
    is_invalidated: bool = False

    def broken(self, error: str, cause: str) -> HipError:
        self.is_invalidated = True
        return HipError(error, cause)


@dataclass(eq=False)
class Stream:
    timeline: Timeline
    flags: int = 0
    priority: int = 0
    capture: Capture | None = None
    tails: list[Node] = field(default_factory=list)  # what the next node that it captures depends on


@dataclass(eq=False)
class Mark:
    """A point in a stream."""

    task: Task  # that reaches it, and then fills in the rest
    clock: Clock = field(default_factory=dict)
    time: float = 0


@dataclass(eq=False)
class Event:
    device: int
    is_timed: bool = False
    mark: Mark | None = None  # of its last record
    capture: Capture | None = None  # if that was captured, with these nodes:
    tails: list[Node] = field(default_factory=list)


class Device:
    def __init__(self, number: int) -> None:
        self.number = number
        self.null = Stream(Timeline(f"the null stream of device {number}" if number else "the null stream", number))
        self.peers: set[int] = set()  # the devices whose memory it may reach
        self.default_pool = self.pool = Pool(number)
