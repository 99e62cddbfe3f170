"""What the device says of itself."""

import os
from dataclasses import dataclass
from functools import cache

from simgpu.drivers.triton import process


@dataclass(frozen=True)
class Properties:
    """By torch's names. Clocks and caches are not modelled: their figures are only there for programs to divide by."""

    name: str
    gcnArchName: str
    major: int
    minor: int
    multi_processor_count: int
    warp_size: int
    max_threads_per_block: int
    max_threads_per_multi_processor: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    total_memory: int
    regs_per_multiprocessor: int = 65536
    L2_cache_size: int = 4 << 20
    clock_rate: int = 2_000_000  # kHz
    memory_clock_rate: int = 1_000_000
    memory_bus_width: int = 4096
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    uuid: str = "00000000-0000-0000-0000-000000000000"


@cache
def properties() -> Properties:
    target = process.target()
    return Properties(
        name=f"AMD {target.sku.name.upper() if target.sku else target.name} (simgpu)",
        gcnArchName=target.name,
        major=target.major,
        minor=int(target.name[-2], 16),
        multi_processor_count=target.processors,
        warp_size=target.default_wave,
        max_threads_per_block=target.max_threads,
        max_threads_per_multi_processor=target.processor_waves * target.default_wave,
        shared_memory_per_block=target.lds_bytes,
        shared_memory_per_block_optin=target.lds_bytes,
        shared_memory_per_multiprocessor=target.processor_lds_bytes,
        total_memory=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),  # the host's, which holds the tensors
    )
