"""Puts simgpu in place, in each module that `startup/sitecustomize.py` watches, as soon as it has been imported."""

import sys
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from simgpu.drivers.triton import process
from simgpu.drivers.triton.versions import torch_misfit, triton_misfit


def after_import(module: Any) -> None:
    process.options()  # now, since the program may change its environment
    match module.__name__:
        case "triton":
            _adopt_triton(module)
        case "torch":
            _adopt_torch(module)
        case "torch._inductor.config" if "simgpu.drivers.triton.cuda.inductor" in sys.modules:
            from simgpu.drivers.triton.cuda import inductor

            inductor.configure(module)


def _adopt_triton(triton: Any) -> None:
    if misfit := triton_misfit(triton):
        process.report_misfit(misfit)
        with suppress(AttributeError):  # nothing is known of that release, not even how it launches
            triton.runtime.jit.KernelInterface.__getitem__ = partial(_refuse, misfit)
        return
    from simgpu.drivers.triton import driver, timing

    driver.install()
    timing.install()


def _adopt_torch(torch: ModuleType) -> None:
    """A program that does not ask torch for a GPU runs with any version."""
    if misfit := torch_misfit(torch):
        process.report_misfit(misfit)
        torch.cuda._lazy_init = partial(_refuse, misfit)
        return
    from simgpu.drivers.triton.cuda import backend

    backend.install()


def _refuse(misfit: str, *arguments: object) -> None:
    raise process.refusal(misfit)
