"""Inline assembly that only waits, synchronises or schedules."""

import re

from simgpu.errors import InputError
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.barriers import split_barrier
from simgpu.hardware.waits import combined_wait, single_wait, wait_for, wait_until_idle
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value

_COMMENT = re.compile(r"/\*.*?\*/|(?:;|//)[^\n]*", re.DOTALL)
_OPERAND = re.compile(r"\$\{?(\d+)(?::\w)?\}?")
_COUNT = re.compile(r"(vmcnt|lgkmcnt|expcnt)(?:_sat)?\s*\(\s*(\w+)\s*\)")
_HINTS = ("s_nop", "s_setprio", "s_sleep", "s_wakeup", "s_delay_alu", "s_wait_alu", "s_waitcnt_depctr", "v_nop")


@operation("llvm.inline_asm")
def inline_asm(op: Op, build: Translator, *operands: Value) -> Value | None:
    """Its one result may be its first operand, tied to it: that only hides the value from the optimiser."""

    def constant(match: re.Match[str]) -> str:
        operand = dict(enumerate(operands, len(op.results))).get(int(match[1]))  # results are numbered first
        return str(operand.integer) if isinstance(operand, Value) and operand.literal else match[0]

    for line in _COMMENT.sub("", op.attributes["asm_string"]).splitlines():
        if words := _OPERAND.sub(constant, line).lower().split(maxsplit=1):
            _instruction(build, words[0], "".join(words[1:]).strip())
    if op.results and not re.match(r"=&?[vsa],0(,|$)", op.attributes["constraints"]):
        raise op.error("assembly that gives a result is not modelled")
    return operands[0] if op.results else None


def _instruction(build: Translator, name: str, arguments: str) -> None:
    if name in _HINTS:
        return
    if name == "s_barrier":
        if build.target.has("split_barriers"):
            raise InputError(f"{build.target} does not have s_barrier: it has s_barrier_signal and s_barrier_wait")
        build.arrive()  # the backend cannot see into assembly, so it adds no wait even on gfx908
        build.wait()
    elif name in ("s_barrier_signal", "s_barrier_wait"):
        barrier = _number(arguments)
        split_barrier(build, -1 if barrier == 0xFFFF else barrier, signal=name == "s_barrier_signal")
    elif name == "s_waitcnt":
        named = not _COUNT.sub("", arguments).strip(" \t&,")
        counts = {counter: _number(count) for counter, count in _COUNT.findall(arguments)}
        combined_wait(build, counts if counts and named else _number(arguments))
    elif re.fullmatch(r"s_waitcnt_(vs|vm|lgkm|exp)cnt", name):
        build.target.require("store_counter", name)
        if build.target.has("split_counters"):
            raise InputError(f"{build.target} does not have {name}: it has s_wait_storecnt, s_wait_loadcnt and so on")
        wait_for(build, {name.removeprefix("s_waitcnt_"): _number(re.sub(r"^null\s*,?", "", arguments))})
    elif name == "s_wait_idle":
        build.target.require("store_counter", name)
        wait_until_idle(build)
    elif name.startswith("s_wait_"):
        single_wait(build, name.removeprefix("s_wait_"), _number(arguments))
    else:
        raise InputError(
            f"the instruction {name[:40]} is not modelled: assembly may only wait, synchronise or schedule"
        )


def _number(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise InputError(f"{text[:40]!r} stands where the assembly needs a number") from None
