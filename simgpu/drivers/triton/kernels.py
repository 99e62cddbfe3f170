"""Loads and launches what Triton has compiled."""

from collections.abc import Callable
from itertools import count
from math import prod
from operator import index
from typing import Any

from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager
from triton.runtime.driver import driver

from simgpu.drivers.launcher import Loaded
from simgpu.drivers.triton import memory, process
from simgpu.drivers.triton.arguments import Argument, flattened, packed
from simgpu.errors import InputError, KernelFault, owning_bugs
from simgpu.frontends.amdgcn.binary.files import modules_in
from simgpu.frontends.amdgcn.loading import kernel_in
from simgpu.frontends.amdgcn.module import Kernel
from simgpu.frontends.source import source_at
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.runtime.loading import executable_in
from simgpu.terminal import plain

_LONGEST_CONSTANT = 40
_FILE_NAME = 150  # characters that Triton's cache keeps of a kernel's name

BINARIES: dict[int, Loaded] = {}  # by handle
_handles = count(1)


def load_binary(name: str, image: bytes) -> tuple[int, Kernel]:
    try:
        with owning_bugs():
            frontend = kernel_in(modules_in(image, process.target(), f"{name}.hsaco"), name, None)
    except InputError as error:
        raise process.refusal(str(error)) from None
    handle = next(_handles)
    BINARIES[handle] = Loaded(Executable(frontend), image, name)
    return handle, frontend.kernel


class KernelLauncher:
    """Triton makes one for each kernel that it compiles, and calls it for each launch."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._metadata = source, metadata
        self._names = [key if isinstance(key, str) else f"arg{key}" for key in source.signature]
        self._types = list(source.signature.values())
        self._kernel: Loaded | None = None

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: int,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Callable[[object], None] | None,
        exit_hook: Callable[[object], None] | None,
        *values: Any,
    ) -> None:
        __tracebackhide__ = True
        grid = index(x), index(y), index(z)  # as on a GPU, `n / BLOCK` is a TypeError
        arguments = [*flattened(self._names, self._types, values), *self._scratch(prod(grid), stream)]
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if all(grid):
            self._kernel = self._kernel or self._load(BINARIES[function])
            outcome = self._launch(self._kernel, grid, arguments)
            if printed := str(outcome.launch.printed):
                print(plain(printed), end="", flush=True)
            if outcome.findings:
                fault = KernelFault(outcome.findings, outcome.suppressed)
                fault.add_note(plain(f"in {self._kernel.name} ({self._kernel.configuration})"))
                raise fault
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _launch(self, kernel: Loaded, grid: tuple[int, ...], arguments: list[Argument]) -> Outcome:
        metadata = self._metadata
        if metadata.launch_cooperative_grid and prod(grid) > process.target().resident_workgroups(
            metadata.num_warps, metadata.shared
        ):
            raise RuntimeError("Triton Error [HIP]: too many blocks in cooperative launch")
        with memory.heap() as heap:
            block = metadata.num_warps * metadata.warp_size
            settings = Settings(
                grid,
                block,
                metadata.warp_size,
                metadata.shared,
                heap=heap,
                plain_pointers=True,
                is_cooperative=metadata.launch_cooperative_grid,
            )
            return process.launcher().launch(kernel, [packed(each, heap) for each in arguments], settings)

    def _scratch(self, programs: int, stream: int) -> list[Argument]:
        """Two pointers that follow the caller's arguments."""
        metadata = self._metadata
        profile = driver.active.allocate_default_profile_scratch
        if _allocation.has_profile_allocator():
            profile = _allocation._profile_allocator.get()
        kinds = [
            (
                "global_scratch",
                metadata.global_scratch_size,
                metadata.global_scratch_align,
                _allocation._allocator.get(),
            ),
            ("profile_scratch", metadata.profile_scratch_size, metadata.profile_scratch_align, profile),
        ]
        return [
            Argument(name, "*i8", allocate(programs * size, alignment, stream) if size else None)
            for name, size, alignment, allocate in kinds
        ]

    def _load(self, binary: Loaded) -> Loaded:
        if process.options().level == "machine":
            return Loaded(binary.executable, binary.image, binary.name, self._configuration())
        path = get_cache_manager(self._metadata.hash).get_file(f"{self._source.name[:_FILE_NAME]}.llir")
        if path is None:
            raise process.refusal(f"Triton has not kept the LLVM IR of {binary.name}: unset TRITON_STORE_BINARY_ONLY")
        try:
            with owning_bugs():
                source = source_at(path)
                executable = executable_in(source, process.options().target, binary.name, None)
        except InputError as error:
            raise process.refusal(str(error)) from None
        return Loaded(executable, source.text.encode(), binary.name, self._configuration())

    def _configuration(self) -> str:
        """The constants that the kernel declares, and the options that autotuners vary."""
        constants, parameters = getattr(self._source, "constants", {}), getattr(self._source, "fn", None)
        declared = [
            each for each in getattr(parameters, "params", ()) if each.is_constexpr and (each.num,) in constants
        ]
        settings = {each.name: getattr(constants[each.num,], "value", constants[each.num,]) for each in declared}
        settings |= {name: getattr(self._metadata, name) for name in ("num_warps", "num_stages")}
        return ", ".join(f"{name}={value!s:.{_LONGEST_CONSTANT}}" for name, value in settings.items())
