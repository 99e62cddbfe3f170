"""Keeps Dynamo from tracing what stands in for torch's C++. It would trace any Python that a compiled function runs."""

from collections.abc import Iterator
from types import FunctionType, ModuleType

import torch


def hide(*modules: ModuleType) -> None:
    """Their functions and methods, and all that those call."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for module in modules:
        for function in _functions_in(module, module.__name__):
            codes = [function.__code__]
            for code in codes:
                frames.set_code_exec_strategy(code, skip)
                codes += [each for each in code.co_consts if isinstance(each, type(code))]


def _functions_in(scope: object, module: str) -> Iterator[FunctionType]:
    for member in vars(scope).values():
        member = getattr(member, "fget", None) or getattr(member, "__wrapped__", member)
        if isinstance(member, FunctionType | type) and member.__module__ == module:
            yield from [member] if isinstance(member, FunctionType) else _functions_in(member, module)
