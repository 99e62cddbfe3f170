"""`torch.compile`. Inductor sees an AMD GPU, and writes the kernels that it would write for one."""

from typing import Any

import torch


def install() -> None:
    torch._C._dynamo.guards._empty_strided_cuda = _empty_strided


def configure(config: Any) -> None:
    config.use_static_cuda_launcher = config.use_static_triton_launcher = False  # which would go round Triton's driver
    config.use_experimental_benchmarker = False  # so that it calls do_bench
    config.autotune_local_cache = config.autotune_remote_cache = False  # so that every run checks every configuration
    config.compile_threads = 1  # starting workers takes longer than what they would save


def _empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")
