"""Work that touches no memory itself: callbacks, events, and whole graphs."""

from dataclasses import dataclass

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.calls import Call
from simgpu.drivers.hip.ordering import Clock, Timeline
from simgpu.drivers.hip.queues import Task
from simgpu.drivers.hip.streams import Event, Instance, Mark, Node
from simgpu.drivers.hip.work import NodeType, Reach, Work, finish


@dataclass
class Callback(Work):
    """It may tell other threads that the stream has come so far."""

    type = NodeType.HOST
    function: int
    arguments: tuple[int, ...]

    def given(self, call: Call, task: Task) -> Work:
        task.has_callback = True
        return self

    def run(self, call: Call, timeline: Timeline) -> None:
        finish(call, timeline.now())
        call.context.guards.settle(call.thread)
        with call.context.queues.unlocked():
            call.thread.call(self.function, *self.arguments)


@dataclass
class Record(Work):
    type = NodeType.EVENT_RECORD
    event: Event

    def given(self, call: Call, task: Task) -> Work:
        self.event.mark, self.event.capture = (mark := Mark(task)), None
        return Reach(mark)


@dataclass
class Wait(Work):
    type = NodeType.WAIT_EVENT
    event: Event

    def given(self, call: Call, task: Task) -> Work:
        if (mark := self.event.mark) is None:
            return Work()
        task.after += [mark.task] * (mark.task is not task)
        return _Follow(mark)


@dataclass
class _Follow(Work):
    mark: Mark

    def run(self, call: Call, timeline: Timeline) -> None:
        timeline.wait(self.mark.clock)


@dataclass
class RunGraph(Work):
    type = NodeType.GRAPH
    graph: Instance

    def given(self, call: Call, task: Task) -> Work:
        graph = self.graph
        task.after += [graph.last_task] if graph.last_task else []
        graph.last_task = task
        works = {node: node.work.given(call, task) if node.is_enabled else Work() for node in graph.order}
        return _RunNodes(graph, works)


@dataclass
class _RunNodes(Work):
    """A node goes on the timeline of one that it depends on, if that is still free; else on a branch of its own."""

    graph: Instance
    works: dict[Node, Work]

    def run(self, call: Call, timeline: Timeline) -> None:
        """The nodes after a fault run too, since the program may be waiting for a callback among them."""
        graph, branches, errors = self.graph, 0, []
        timeline.wait(graph.last_end)
        ends: dict[Node | None, Clock] = {None: timeline.now()}
        free: dict[Node | None, Timeline] = {None: timeline}  # by the last node on it
        for node, work in self.works.items():
            before: list[Node | None] = [*node.dependencies] or [None]
            if not (own := next((free.pop(each) for each in before if each in free), None)):
                if branches == len(graph.branches):
                    graph.branches.append(Timeline(f"branch {branches + 2} of a graph"))
                own, branches = graph.branches[branches], branches + 1
                own.device = timeline.device
            for each in before:
                own.wait(ends[each])
            call.context.ordering.advance(own)
            try:
                work.run(call, own)
            except HipError as error:
                if error.cause:
                    call.context.report(getattr(work, "origin", call.origin), error)
                errors.append(error.code)
            ends[node], free[node] = own.now(), own
        for branch in graph.branches:
            timeline.wait(branch.now())
        graph.last_end = timeline.now()
        if errors:
            raise HipError.numbered(errors[0])
