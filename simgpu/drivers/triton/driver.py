"""Takes the place of the driver in Triton's AMD backend. The compiler stays Triton's own."""

import os
import sys
from dataclasses import replace
from hashlib import sha256
from typing import Any

from triton import knobs
from triton.backends import backends
from triton.backends.amd.driver import HIPDriver
from triton.runtime.jit import JITCallable

from simgpu.drivers.triton import process
from simgpu.drivers.triton.properties import properties


def install() -> None:
    os.environ["TRITON_DEFAULT_BACKEND"] = "amd"  # even if this machine has another GPU
    if knobs.runtime.interpret:
        process.remark("TRITON_INTERPRET is set, so Triton runs its kernels itself, unchecked. Unset it.")
    backends["amd"] = replace(backends["amd"], driver=Driver)
    # Triton's cache would serve a kernel from another file with the same text, and findings would name that file.
    key = JITCallable.cache_key.fget
    JITCallable.cache_key = property(lambda code: sha256(os.fsencode(key(code) + code.file_name)).hexdigest())


class Driver(HIPDriver):
    def __init__(self) -> None:
        self.utils = Utilities()

    @staticmethod
    def is_active() -> bool:
        return True

    @staticmethod
    def launcher_cls(source: Any, metadata: Any) -> Any:
        from simgpu.drivers.triton.kernels import KernelLauncher

        return KernelLauncher(source, metadata)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        self.get_device_interface().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return int(self.get_device_interface().current_stream().cuda_stream) if "torch" in sys.modules else 0

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return properties().major, properties().minor

    def get_empty_cache_for_benchmark(self) -> Any:
        import torch

        return torch.empty(1, dtype=torch.int, device="cuda")  # there is no cache to flush


class Utilities:
    def get_device_properties(self, device: int) -> dict[str, Any]:
        known = properties()
        return {
            "arch": known.gcnArchName,
            "warpSize": known.warp_size,
            "multiprocessor_count": known.multi_processor_count,
            "max_shared_mem": known.shared_memory_per_block,
            "max_num_regs": known.regs_per_multiprocessor,
            "max_threads_per_sm": known.max_threads_per_multi_processor,
            "sm_clock_rate": known.clock_rate,
            "mem_clock_rate": known.memory_clock_rate,
            "mem_bus_width": known.memory_bus_width,
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, image: bytes, shared: int, device: int) -> tuple[int, int, int, int, int]:
        """Gives a module, a function, its registers, the words that it spills, and its most threads."""
        from simgpu.drivers.triton.kernels import load_binary

        handle, kernel = load_binary(name, image)
        registers, spills = kernel.metadata.get(".vgpr_count", 0), kernel.descriptor.scratch_bytes // 4
        return handle, handle, registers, spills, kernel.max_threads or process.target().max_threads

    def unload_module(self, module: int) -> None:
        sys.modules["simgpu.drivers.triton.kernels"].BINARIES.pop(module)
