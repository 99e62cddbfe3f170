"""Holds back the work that lies behind a callback. All other work runs as soon as it is given.

A callback runs on a thread of its own, as in HIP, so it may wait for the program. It starts late, as it may on a GPU:
when the host waits, or else after a delay. Until then the program cannot know that the work before it has finished.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Condition
from typing import Any

from simgpu.drivers.hip.memory import Origin
from simgpu.drivers.hip.ordering import Timeline

_FIRST_DELAY = 0.5  # seconds. It halves whenever it runs out, so a program loses at most twice that


@dataclass(eq=False)
class Task:
    timeline: Timeline
    origin: Origin
    work: Any = None  # see work.py
    after: list[Task] = field(default_factory=list)  # besides those before it on its timeline
    has_callback: bool = False
    is_awaited: bool = False
    is_done: bool = False

    def end(self) -> None:
        """It lets go of earlier tasks, or the last would keep them all alive."""
        self.is_done, self.after, self.work = True, [], None


class Queues:
    def __init__(self) -> None:
        self.lock = Condition()  # whoever answers a call holds it
        self._queues: dict[Timeline, deque[Task]] = {}  # none is empty
        self._delay = _FIRST_DELAY

    def last_tasks(self, matches: Callable[[Timeline], bool]) -> list[Task]:
        return [queue[-1] for timeline, queue in self._queues.items() if matches(timeline)]

    def ahead_of(self, timeline: Timeline) -> list[Task]:
        """What new work on it must wait for."""
        return self.last_tasks(lambda other: other is timeline or other.takes_turns_with(timeline))

    def put(self, task: Task) -> bool:
        """True if it starts a queue, which a new thread must then `serve`."""
        queue = self._queues.setdefault(task.timeline, deque())
        queue.append(task)
        return len(queue) == 1

    def serve(self, timeline: Timeline) -> Iterator[Task]:
        """Gives each when its turn comes."""
        queue = self._queues[timeline]
        while queue:
            task = queue[0]
            self._wait_for_turn(task)
            yield task
            task.end()
            queue.popleft()
            self.lock.notify_all()
        del self._queues[timeline]

    def _wait_for_turn(self, task: Task) -> None:
        self.lock.wait_for(lambda: are_done(task.after))
        if task.has_callback and not self.lock.wait_for(lambda: task.is_awaited, self._delay):
            self._delay /= 2

    def hurry(self) -> None:
        for queue in self._queues.values():
            for task in reversed(queue):
                if task.is_awaited:
                    break
                task.is_awaited = True
        self.lock.notify_all()

    def wait(self, tasks: list[Task], seconds: float | None = None) -> bool:
        """False if so many seconds pass in which no task ends."""
        if self._queues:
            self.hurry()
        while not are_done(tasks):
            waiting = sum(map(len, self._queues.values()))
            if not self.lock.wait(seconds) and waiting == sum(map(len, self._queues.values())):
                return False
        return True

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()


def are_done(tasks: Iterable[Task]) -> bool:
    return all(task.is_done for task in tasks)
