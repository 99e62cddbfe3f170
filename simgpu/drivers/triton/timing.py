"""simgpu does not model time. So a benchmark runs its function once, which checks it, and every result is a tie."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import signature
from typing import Any

import triton.testing
from triton.runtime.autotuner import Autotuner

from simgpu.drivers.triton import process

_MILLISECONDS = 1.0


def install() -> None:
    for name in ("do_bench", "do_bench_cudagraph"):
        setattr(triton.testing, name, _run_once(getattr(triton.testing, name)))
    Autotuner.check_disk_cache = _tune_afresh


def _run_once(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def bench(*arguments: Any, **keywords: Any) -> Any:
        call = signature(original).bind(*arguments, **keywords)
        call.apply_defaults()
        process.remark(process.TIMES_MEAN_NOTHING)
        for tensor in call.arguments["grad_to_none"] or ():
            tensor.grad = None
        call.arguments["fn"]()
        return triton.testing._summarize_statistics(
            [_MILLISECONDS], call.arguments["quantiles"], call.arguments["return_mode"]
        )

    return bench


def _tune_afresh(tuner: Autotuner, key: object, configs: Sequence[object], benchmark: Callable[[], None]) -> bool:
    """A stored choice would leave configurations unchecked, and ours must not be stored for a real GPU to find."""
    benchmark()
    return False
