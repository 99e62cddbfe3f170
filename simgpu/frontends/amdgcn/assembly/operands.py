"""Reads operands as they are written, before it is known which form of the instruction takes them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reader, Reference
from simgpu.frontends.amdgcn.assembly.notations import NOTATIONS, read_notation
from simgpu.frontends.amdgcn.assembly.tokens import float_of, is_float
from simgpu.machine.targets import Target

_NUMBERED = {"v": "v", "s": "s", "a": "a", "acc": "a", "ttmp": "ttmp"}
_NUMBERED_NAME = re.compile(r"(v|s|a|acc|ttmp)([0-9]{1,9})(?:\.([lh]))?")
_PAIRS = ("vcc", "exec", "flat_scratch", "xnack_mask")
_SOURCES = (
    *("scc", "vccz", "execz", "lds_direct", "pops_exiting_wave_id"),
    *("shared_base", "shared_limit", "private_base", "private_limit"),
)
_SPECIAL = {
    **{file: (file, 0, 2) for file in _PAIRS},
    **{f"{file}_{half}": (file, number, 1) for file in _PAIRS for number, half in enumerate(("lo", "hi"))},
    **{prefix + file: (file, 0, 0) for file in _SOURCES for prefix in ("", "src_")},
    "m0": ("m0", 0, 1),
    "null": ("null", 0, 0),
}
_WRAPPERS = {"sext": "sext", "neg": "neg", "abs": "abs", "lit": "literal"}  # the outermost first
_MAX_REGISTER = 1023


@dataclass(frozen=True, slots=True)
class Registers:
    file: str
    number: int
    count: int  # 0 for what is no storage, and reads at any width
    half: int | None = None

    def __str__(self) -> str:
        file, number, count = self.file, self.number, self.count
        if file in _PAIRS:
            return file if count > 1 else f"{file}_{('lo', 'hi')[number]}"
        if file not in _NUMBERED:
            return file
        half = "" if self.half is None else (".l", ".h")[self.half]
        return f"{file}{number}{half}" if count == 1 else f"{file}[{number}:{number + count - 1}]"


@dataclass(slots=True)
class Written:
    value: Registers | int | float | Reference | None  # None for `off`
    notation: str = ""  # the type of operand that it is written as: hwreg, waitcnt...
    literal: bool = False  # even if it could be inline
    abs: bool = False
    neg: bool = False
    sext: bool = False

    def __str__(self) -> str:
        if isinstance(self.value, Reference):
            return getattr(self.value.expression, "name", "an address")[:80]
        return "off" if self.value is None else f"{self.notation}(...)" if self.notation else str(self.value)


def read_operand(reader: Reader, target: Target) -> Written:
    if registers := _registers(reader):
        return Written(registers)
    if reader.accept("off"):
        return Written(None)
    if reader.next in NOTATIONS and reader.after_next == "(":
        notation = NOTATIONS[reader.next]
        return Written(read_notation(reader, target), notation)
    operand, closers = Written(None), []
    if reader.next == "-" and _negates(reader.after_next, reader):
        operand.neg = bool(reader.take())
    for word, name in _WRAPPERS.items():
        if reader.next == word and reader.after_next == "(" and not getattr(operand, name):
            setattr(operand, name, bool(reader.take() and reader.take()))
            closers.append(")")
        elif name == "abs" and reader.accept("|"):
            operand.abs = True
            closers.append("|")
    operand.value = _registers(reader) or _number(reader, in_bars=closers[-1:] == ["|"])
    for closer in reversed(closers):
        reader.expect(closer)
    return operand


def _negates(token: str, reader: Reader) -> bool:
    """Before a number, a minus is part of it."""
    return token in ("|", "abs") or bool(_named(token)) or (token in _NUMBERED and not reader.symbols.is_defined(token))


def _number(reader: Reader, in_bars: bool) -> int | float | Reference:
    if reader.next == "-" and is_float(reader.after_next):
        return -float_of(reader.take() and reader.take())
    if is_float(reader.next):
        return float_of(reader.take())
    reference = reader.reference(one_term=in_bars)
    if isinstance(reference.expression, int) and not reference.relocation and not reader.saw_label:
        return reference.expression
    return reference  # as in LLVM, even the distance between two earlier labels is a literal


def _registers(reader: Reader) -> Registers | None:
    if named := _named(reader.next):
        reader.take()
        return named
    if reader.next in _NUMBERED and reader.after_next == "[":
        return _range(reader)
    return _listed(reader) if reader.accept("[") else None


@lru_cache(maxsize=4096)
def _named(token: str) -> Registers | None:
    if found := _NUMBERED_NAME.fullmatch(token):
        return Registers(_NUMBERED[found[1]], int(found[2]), 1, "lh".index(found[3]) if found[3] else None)
    return Registers(*_SPECIAL[token]) if token in _SPECIAL else None


def _range(reader: Reader) -> Registers:
    file, _ = _NUMBERED[reader.take()], reader.take()
    first = reader.bounded("a register's number", 0, _MAX_REGISTER)
    last = reader.bounded("the last register", first, _MAX_REGISTER) if reader.accept(":") else first
    reader.expect("]")
    half = (".l", ".h").index(reader.take()) if reader.next in (".l", ".h") and first == last else None
    return Registers(file, first, last + 1 - first, half)


def _listed(reader: Reader) -> Registers:
    """As `[s0, s1]`."""
    parts: list[Registers] = []
    while not parts or reader.accept(","):
        part = None if reader.next == "[" else _registers(reader)
        if part is None:
            raise reader.unexpected("a register")
        parts.append(part)
        if part != Registers(parts[0].file, parts[0].number + len(parts) - 1, 1):
            raise InputError("a list takes single registers of one kind, each the next after the last")
    reader.expect("]")
    return Registers(parts[0].file, parts[0].number, len(parts))
