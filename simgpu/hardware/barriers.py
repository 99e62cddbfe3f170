"""The workgroup's barrier: whole, fenced, and split into a signal and a wait."""

from dataclasses import replace

from simgpu.errors import InputError
from simgpu.program.builder import Builder
from simgpu.program.ordering import Fence, ImplicitWait

WORKGROUP_BARRIER = -1  # the id that split barriers give it


def meet(build: Builder) -> None:
    if not build.target.has("barrier_without_wait"):
        build.notice(ImplicitWait())
    build.arrive()
    build.wait()


def fenced_barrier(build: Builder, *, lds: bool, global_memory: bool) -> None:
    release = Fence(release=True, acquire=False, lds=lds, global_memory=global_memory)
    build.notice(release)
    meet(build)
    build.notice(replace(release, release=False, acquire=True))


def split_barrier(build: Builder, barrier: int, *, signal: bool) -> None:
    build.target.require("split_barriers", "split barriers")
    if barrier != WORKGROUP_BARRIER:
        raise InputError(f"barrier {barrier} is not modelled, only the workgroup's, {WORKGROUP_BARRIER}")
    if signal:
        build.arrive()
    else:
        build.wait()
