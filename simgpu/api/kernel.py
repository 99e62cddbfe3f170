"""The public face of a kernel and of a run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from simgpu.errors import Finding, InputError, KernelFault, owning_bugs
from simgpu.fidelity import Inexact
from simgpu.files import check_writable
from simgpu.numerics.dtypes import Array
from simgpu.program.variables import Variables
from simgpu.runtime.executable import Executable, Settings
from simgpu.runtime.suppression import rules_of
from simgpu.terminal import plain


@dataclass(frozen=True)
class Run:
    """A launch that found nothing wrong."""

    fidelity: list[Inexact]  # (line, operation, level) of all that ran and was not exact
    notes: list[Finding]  # doubtful things, which fail nothing
    results: list[Array]  # one array per value that the function returns, indexed by thread
    suppressed: list[Finding]  # findings and notes that `suppress` has waived


class Kernel:
    """Made by `simgpu.load`, `parse` and `compile`."""

    def __init__(self, executable: Executable, variables: Variables | None = None) -> None:
        self._executable = executable
        self._variables = variables or Variables()

    def __repr__(self) -> str:
        executable = self._executable
        return f"<Kernel {executable.name}({', '.join(map(str, executable.parameters))}) on {executable.target}>"

    @owning_bugs()
    def sibling(self, entry: str) -> "Kernel":
        """Another kernel of the same module. The two share its device variables."""
        with self._executable.source.named_in_errors():
            return Kernel(Executable(self._executable.frontend.sibling(entry)), self._variables)

    @owning_bugs()
    def variable(self, name: str, dtype: DTypeLike = np.uint8) -> Array:
        """A device variable of the kernel's module, as a flat array that reads and writes it in place."""
        with self._executable.source.named_in_errors():
            variable = self._executable.frontend.variable(name)
            if variable.size % np.dtype(dtype).itemsize:
                raise InputError(f"the {variable.size} bytes of {name} are no whole number of {np.dtype(dtype)}")
        return self._variables.for_host(variable).view(dtype)

    @owning_bugs()
    def launch(
        self,
        *arguments: Any,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        wave: int | None = None,
        shared_bytes: int = 0,
        reachable: Sequence[Any] = (),
        only_workgroups: Sequence[int] | None = None,
        threads: int | None = None,
        check: bool = True,
        suppress: Sequence[str] = (),
        trace: str | os.PathLike[str] | None = None,
    ) -> Run:
        """Runs the kernel, updating its buffers in place.

        `reachable` lists the arrays that only stored pointers lead to, or that arguments are views into.
        `suppress` lists findings to waive, each as `KIND`, `KIND:KERNEL` or `KIND:KERNEL:LINE`.
        Raises `KernelFault` if the kernel is wrong, and `InputError` if it cannot be run.
        """
        if trace is not None:
            check_writable(trace)
        settings = Settings(
            grid,
            block,
            wave,
            shared_bytes,
            only_workgroups,
            threads,
            check,
            trace is not None,
            reachable,
            rules_of(suppress),
            note_unwritten=True,
            variables=self._variables,
        )
        outcome = self._executable.execute(arguments, settings)
        if printed := str(outcome.launch.printed):
            print(plain(printed), end="")
        if outcome.replay and trace is not None:
            outcome.replay.record(trace)
        if outcome.findings:
            raise KernelFault(outcome.findings, outcome.suppressed)
        return Run(outcome.fidelity, outcome.notes, outcome.results, outcome.suppressed)
