"""The symbols and functions that LLVM gives every file."""

import operator
from collections.abc import Callable
from functools import reduce

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.sections import Place
from simgpu.frontends.amdgcn.assembly.symbols import Function, Symbols
from simgpu.frontends.amdgcn.immediates import VERSION_BITS
from simgpu.machine.encodings import encodings_of
from simgpu.machine.targets import Target

# One past the last register that any instruction has named, since the symbol was last set.
NEXT_VGPR, NEXT_SGPR = ".amdgcn.next_free_vgpr", ".amdgcn.next_free_sgpr"
_PREFETCH_LINE = 128  # bytes


def predefined_symbols(target: Target, here: Callable[[], Place] | None = None) -> Symbols:
    symbols = Symbols(_functions(target), here)
    version = {"number": target.major, "minor": int(target.name[-2], 16), "stepping": int(target.name[-1], 16)}
    values = {f".amdgcn.gfx_generation_{part}": value for part, value in version.items()}
    values |= {NEXT_VGPR: 0, NEXT_SGPR: 0} | encodings_of(target).names["version"] | VERSION_BITS
    for name, value in values.items():
        symbols.define(name, value)
    return symbols


def extra_sgprs(target: Target, vcc: int, flat_scratch: int, xnack: int) -> int:
    """On gfx9 those pairs are the last of a wave's SGPRs, in that order from the end."""
    if target.major > 9 or not (flat_scratch or xnack or target.has("architected_scratch")):
        return 2 * bool(vcc)
    return 6 if flat_scratch or target.has("architected_scratch") else 4


def _functions(target: Target) -> dict[str, Function]:
    def total_vgprs(agprs: int, vgprs: int) -> int:
        return vgprs + -vgprs % 4 + agprs if agprs and target.has("unified_registers") else max(agprs, vgprs)

    def prefetched_lines(size: int) -> int:
        return min(-(-size // _PREFETCH_LINE), 63 if target.major < 12 else 255)

    return {
        "max": lambda *values: max(values),
        "min": lambda *values: min(values),
        "or": lambda *values: reduce(operator.or_, values),
        "alignto": _taking(2, lambda value, unit: value + -value % max(unit, 1)),
        "extrasgprs": _taking(3, lambda *reserved: extra_sgprs(target, *reserved)),
        "totalnumvgprs": _taking(2, total_vgprs),
        "instprefsize": _taking(1, prefetched_lines),
    }


def _taking(count: int, function: Function) -> Function:
    def checked(*values: int) -> int:
        if len(values) != count:
            raise InputError(f"a function that takes {count} arguments is given {len(values)}")
        return function(*values)

    return checked
