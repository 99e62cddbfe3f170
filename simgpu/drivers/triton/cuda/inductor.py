"""`torch.compile`. Inductor sees an AMD GPU, and writes the kernels that it would write for one."""

from collections.abc import Callable
from typing import Any

import torch

from simgpu.drivers.triton import process


def install() -> None:
    torch._C._dynamo.guards._empty_strided_cuda = _empty_strided


def adapt(module: Any) -> None:
    if module.__name__ == "torch._inductor.compile_fx":
        module.cudagraphify = _without_graph
        return
    module.use_static_cuda_launcher = module.use_static_triton_launcher = False  # which would go round Triton's driver
    module.use_experimental_benchmarker = False  # so that it calls do_bench
    module.autotune_local_cache = module.autotune_remote_cache = False  # so that every run checks every configuration
    module.compile_threads = 1  # starting workers takes longer than what they would save


def _empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


def _without_graph(model: Callable[..., Any], *arguments: object, **keywords: object) -> Callable[..., Any]:
    process.remark("Graphs are not modelled, so torch.compile launched its kernels one by one.")
    return model
