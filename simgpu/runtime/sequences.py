"""Runs a function that the included compiler has lowered: its kernels in turn, as its plan says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir.frontend import MlirFrontend
from simgpu.frontends.mlir.loading import kernel_of
from simgpu.frontends.mlir.memref_layouts import stored_bits
from simgpu.frontends.mlir.signature import parameter_of
from simgpu.frontends.protocol import Frontend
from simgpu.frontends.source import Source
from simgpu.ir.llvm import read_llvm
from simgpu.ir.mlir import read_mlir
from simgpu.ir.types import MemRefType
from simgpu.lowering.plan import Buffer, Plan
from simgpu.program.inputs import Argument, Memory
from simgpu.runtime.arguments import bind, bind_reachable
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.runtime.geometry import settle

_UNWRITTEN = 0xFF  # in each byte of a new temporary: a NaN of most floats


class KernelLaunch(NamedTuple):
    executable: Executable[Frontend]
    arguments: list[Argument]
    settings: Settings


class KernelSequence(Executable[Frontend]):
    """It takes the function's arguments, and then a buffer for each result. Its `frontend` is its first kernel's."""

    def __init__(self, plan: Plan, typed: Sequence[MlirFrontend], code: Sequence[Frontend] = ()) -> None:
        """`code` is the same kernels in a later language, which are launched as their MLIR says."""
        super().__init__((code or typed)[0])
        self.plan, self.typed, self.is_translated = plan, typed, bool(code)
        self.kernels: list[Executable[Frontend]] = [Executable(each) for each in code or typed]
        self.name = plan.name
        given = enumerate(plan.buffers[: plan.inputs + plan.results])
        self.parameters = [parameter_of(f"arg{at}", buffer.type) for at, buffer in given]

    @classmethod
    def of(cls, text: str) -> "KernelSequence":
        """Of any stage from `bufferize` to the LLVM dialect."""
        source, module = Source("<compiled>", text), read_mlir(text)
        plan = Plan.of(module)
        return cls(plan, [kernel_of(source, module, None, name) for name in plan.kernels])

    def in_llvm_ir(self, text: str) -> "KernelSequence":
        source, module = Source("<compiled>", text), read_llvm(text)
        return KernelSequence(
            self.plan, self.typed, [kernel_of(source, module, self.target, name) for name in self.plan.kernels]
        )

    def in_machine_code(self, code_object: bytes) -> "KernelSequence":
        from simgpu.frontends.amdgcn.binary.files import modules_in
        from simgpu.frontends.amdgcn.loading import kernel_in

        modules = modules_in(code_object, None, "<compiled>")
        for module in modules:
            module.target = self.target  # which differs if LLVM knows only a later chip of its generation
        return KernelSequence(self.plan, self.typed, [kernel_in(modules, name, None) for name in self.plan.kernels])

    def execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        """It stops at the first kernel that has a finding. The outcome is that of the last that ran, with all notes."""
        outcomes: list[Outcome] = []
        for launch in self.launches(given, settings):
            outcomes.append(launch.executable.execute(launch.arguments, launch.settings))
            if outcomes[-1].findings:
                break
        return replace(
            outcomes[-1],
            notes=[note for each in outcomes for note in each.notes],
            suppressed=[finding for each in outcomes for finding in each.suppressed],
            fidelity=[record for each in outcomes for record in each.fidelity],
        )

    def launches(self, given: Sequence[Any], settings: Settings) -> Iterator[KernelLaunch]:
        """Each must have run before the next is asked for."""
        if len(self.kernels) > 1 and any(
            each is not None for each in (settings.grid, settings.block, settings.only_workgroups)
        ):
            raise InputError(f"{self.name} is {len(self.kernels)} kernels, each with its own grid and block")
        buffers = self._buffers(bind(self.parameters, given, bind_reachable(settings.reachable)))
        for typed, kernel, numbers in zip(self.typed, self.kernels, self.plan.kernels.values()):
            own = [buffers[number] for number in numbers]
            hidden = typed.hidden_arguments(own)
            sizes = settle(typed, own + hidden, grid=settings.grid, block=settings.block, wave=settings.wave)
            launch = replace(settings, grid=sizes.grid, block=sizes.block, wave=sizes.wave)
            yield KernelLaunch(kernel, own + hidden if self.is_translated else own, launch)

    def _buffers(self, given: list[Argument]) -> list[Argument]:
        symbols = [size for at in range(self.plan.inputs) for size in self._dynamic_sizes(at, given[at])]
        buffers = list(given)
        for at, (buffer, shape) in enumerate(zip(self.plan.buffers, self.plan.shapes(symbols))):
            if at >= len(given):
                buffers.append(_temporary(f"buffer{at}", buffer, shape, buffers))
            elif isinstance(memory := given[at], Memory) and memory.sizes not in (None, shape):
                raise self.parameters[at].error(
                    f"must be {list(shape)} for these inputs, not {list(memory.sizes or ())}"
                )
        return buffers

    def _dynamic_sizes(self, at: int, argument: Argument) -> list[int]:
        shape = getattr(self.plan.buffers[at].type, "shape", ())
        if None not in shape:
            return []
        if not isinstance(argument, Memory) or argument.sizes is None:
            raise self.parameters[at].error("takes its dynamic sizes from an array, so it cannot be null")
        return [size for size, static in zip(argument.sizes, shape) if static is None]


def _temporary(name: str, buffer: Buffer, shape: tuple[int, ...], earlier: Sequence[Argument]) -> Argument:
    """Or else another shape of an earlier buffer."""
    assert isinstance(buffer.type, MemRefType)
    bits = stored_bits(buffer.type.element)
    if buffer.reshapes is not None:
        whole = earlier[buffer.reshapes]
        return whole._replace(shape=shape, sizes=shape, element_bits=bits) if isinstance(whole, Memory) else None
    try:
        return Memory(name, np.full(prod(shape) * bits // 8, _UNWRITTEN, np.uint8), shape, bits, sizes=shape)
    except (MemoryError, ValueError):
        raise InputError(f"there is not enough memory for a temporary of {list(shape)}") from None
