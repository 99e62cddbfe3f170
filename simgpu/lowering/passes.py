"""The passes by name, and the text of a pipeline. A pass's options are its function's keyword arguments."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.lowering.canonicalize import canonicalize
from simgpu.lowering.cse import cse
from simgpu.lowering.distribute_contraction import distribute_contraction
from simgpu.lowering.distribute_data_tiled import distribute_data_tiled
from simgpu.lowering.distribute_parallel import distribute_parallel
from simgpu.lowering.distribute_reduction import distribute_reduction
from simgpu.lowering.intrinsics.amdgpu_to_rocdl import convert_amdgpu_to_rocdl
from simgpu.lowering.intrinsics.arith_to_amdgpu import convert_arith_to_amdgpu
from simgpu.lowering.intrinsics.expand_arith import expand_arith
from simgpu.lowering.intrinsics.expand_math import expand_math
from simgpu.lowering.intrinsics.gpu_to_rocdl import convert_gpu_to_rocdl
from simgpu.lowering.intrinsics.lower_subgroup_reduce import lower_subgroup_reduce
from simgpu.lowering.intrinsics.lower_transfers import lower_transfers
from simgpu.lowering.kernels.bufferize import bufferize
from simgpu.lowering.kernels.decompose import decompose
from simgpu.lowering.llvm.convert import convert_to_llvm
from simgpu.lowering.select_config import select_config
from simgpu.lowering.tile_to_workgroups import tile_to_workgroups

PASSES: dict[str, Callable[..., None]] = {
    run.__name__.replace("_", "-"): run
    for run in (
        decompose,
        bufferize,
        select_config,
        tile_to_workgroups,
        distribute_parallel,
        distribute_reduction,
        distribute_contraction,
        distribute_data_tiled,
        convert_arith_to_amdgpu,
        lower_subgroup_reduce,
        convert_amdgpu_to_rocdl,
        convert_gpu_to_rocdl,
        expand_arith,
        expand_math,
        lower_transfers,
        canonicalize,
        cse,
        convert_to_llvm,
    )
}

_ANCHOR = re.compile(r"\s*(?:builtin\.module|func\.func|gpu\.module|gpu\.func|any)\s*\(")
_PASS = re.compile(r"\s*([\w.-]+)\s*(?:\{([^{}]*)\})?\s*")
_TRUTH = {"": True, "true": True, "1": True, "false": False, "0": False}


class Pass(NamedTuple):
    name: str
    options: Mapping[str, Any] = {}

    def run(self, module: Op) -> None:
        PASSES[self.name](module, **self.options)


def parse_pipeline(text: str) -> list[Pass]:
    """`a{x=1 y},b`. MLIR's nesting, `builtin.module(func.func(a))`, is accepted, and means nothing."""
    passes, at, depth = [], 0, 0
    while at < len(text):
        if found := _ANCHOR.match(text, at):
            at, depth = found.end(), depth + 1
        elif found := _PASS.match(text, at):
            passes.append(_pass(found[1], found[2] or ""))
            at = found.end()
        elif text[at] in ", \t\r\n" or (text[at] == ")" and depth):
            at, depth = at + 1, depth - (text[at] == ")")
        else:
            raise InputError(f"cannot read the pipeline from {text[at : at + 30]!r}; write 'PASS{{option=value}},...'")
    if depth:
        raise InputError("the pipeline lacks a closing parenthesis")
    return passes


def _pass(name: str, text: str) -> Pass:
    if name not in PASSES:
        raise InputError(f"unknown pass {name[:80]!r}; the passes are {', '.join(PASSES)}")
    defaults, options = PASSES[name].__kwdefaults__ or {}, {}
    for option in filter(None, re.split(r"\s+|,(?!\d)", text)):
        key, _, value = option.partition("=")
        keyword = key.replace("-", "_")
        if keyword not in defaults:
            known = ", ".join(defaults).replace("_", "-") or "none"
            raise InputError(f"{name} has no option {key[:80]!r}; it has {known}")
        options[keyword] = _value(f"{name}'s {key}", value.strip("\"'"), defaults[keyword])
    return Pass(name, options)


def _value(what: str, text: str, default: object) -> object:
    if isinstance(default, bool):
        if text.lower() not in _TRUTH:
            raise InputError(f"{what} is true or false, not {text[:80]!r}")
        return _TRUTH[text.lower()]
    if isinstance(default, int):
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise InputError(f"{what} is a whole number, not {text[:80]!r}")
        return int(text)
    if isinstance(default, str):
        return text
    if not re.fullmatch(r"[0-9]{1,9}([x,][0-9]{1,9})*", text):
        raise InputError(f"{what} is sizes, such as 64x32, not {text[:80]!r}")
    return tuple(map(int, re.split("[x,]", text)))
