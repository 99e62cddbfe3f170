"""One instruction, from text to its encoding."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.encoder import Encoder, Mismatch
from simgpu.frontends.amdgcn.assembly.expressions import Reader, Reference
from simgpu.frontends.amdgcn.assembly.modifiers import MIRRORS, Setting, read_setting
from simgpu.frontends.amdgcn.assembly.operands import Written, read_operand
from simgpu.frontends.amdgcn.assembly.predefined import predefined_symbols
from simgpu.frontends.amdgcn.assembly.restrictions import check_restrictions
from simgpu.frontends.amdgcn.assembly.symbols import Symbols, absolute
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.instruction import GRAPHICS, Instruction
from simgpu.machine.encodings import Form, encodings_of
from simgpu.machine.targets import Target, all_targets, who_has

_SUFFIX = re.compile(r"(.*?)(_e32|_e64)?(?:_(sdwa|dpp))?", re.DOTALL)
_ATTRIBUTE = re.compile(r"attr([0-5]?[0-9]|6[0-3])\.([xyzw])")
_PARAMETERS = ("p10", "p20", "p0")


class Encoded(NamedTuple):
    code: bytes
    waves: tuple[int, ...]  # the sizes of wave that it is written for
    next_vgpr: int = 0  # one past the last that it names
    next_sgpr: int = 0
    literal: Reference | None = None  # to be put in its last four bytes
    branch: Reference | None = None  # whose distance is to be put in its first two


class _Opcode(NamedTuple):
    forms: tuple[Form, ...]  # in the order in which they are tried
    flags: Mapping[str, tuple[str, int]]  # the modifiers that are one word, such as `glc` and `noglc`
    depends_on_wave: bool


class _Statement(NamedTuple):
    opcode: _Opcode
    operands: list[Written]
    settings: dict[str, Setting]


def parse_instruction(text: str, target: Target, wave: int) -> Instruction:
    """The record of one that stands alone, with no label or symbol of a file."""
    encoded = encode(text, target, predefined_symbols(target), (wave,))
    if reference := encoded.literal or encoded.branch:
        absolute(reference.expression)
        raise InputError("a relocation needs a file to be in")
    return decode(encoded.code, target, wave)


def encode(text: str, target: Target, symbols: Symbols, waves: Sequence[int]) -> Encoded:
    """It must fit at least one of those sizes of wave."""
    reader = Reader(text, symbols)
    opcode = _opcode(reader.take().lower(), target)
    if not opcode.forms[0].format.operands:  # graphics, which is refused if it is reached
        return Encoded(opcode.forms[0].bits.to_bytes(opcode.forms[0].format.size, "little"), tuple(waves))
    first = _statement(reader, opcode, target)
    second = _statement(reader, _opcode(reader.take().lower(), target), target) if reader.accept("::") else None
    reader.end()
    if (opcode.forms[0].family == "VOPD") != bool(second):
        raise InputError("a dual issue is two v_dual_ instructions with :: between them")
    if second and 32 not in waves:
        raise InputError(f"{opcode.forms[0].mnemonic} needs waves of 32 lanes")
    mismatches = []
    for form in opcode.forms:
        fitting = {}
        for wave in [32] if second else waves if opcode.depends_on_wave else waves[:1]:
            try:
                fitting[wave] = _encoded(form, first, second, Encoder(target, wave))
            except Mismatch as mismatch:
                mismatches.append((mismatch.progress, not form.format.extension, form.format.size, mismatch.cause))
        if fitting:
            is_narrowed = second or opcode.depends_on_wave
            return next(iter(fitting.values()))._replace(waves=tuple(fitting if is_narrowed else waves))
    raise InputError(max(mismatches, key=lambda each: each[:3])[3])


def _encoded(form: Form, first: _Statement, second: _Statement | None, encoder: Encoder) -> Encoded:
    if form.format.name == "VOPD.second":
        raise Mismatch(-1, f"{form.mnemonic} can only be the second of a dual issue")
    encoder.add(form, first.operands, first.settings)
    if second:
        partner = next((each for each in second.opcode.forms if each.format.name == "VOPD.second"), None)
        if partner is None:
            raise encoder.mismatch("can only be paired with another v_dual_ instruction")
        encoder.add(partner, second.operands, second.settings)
    check_restrictions(encoder, form)
    code, literal = encoder.word.to_bytes(form.format.size, "little"), encoder.literal
    if literal is not None:
        code += (literal if isinstance(literal, int) else 0).to_bytes(4, "little")
    ends = {"v": 0, "s": 0}
    for _, _, registers in encoder.placed:
        if registers.file in ends:
            ends[registers.file] = max(ends[registers.file], registers.number + registers.count)
    return Encoded(code, (), ends["v"], ends["s"], literal if isinstance(literal, Reference) else None, encoder.branch)


def _statement(reader: Reader, opcode: _Opcode, target: Target) -> _Statement:
    """As in LLVM, commas may be left out."""
    statement, form = _Statement(opcode, [], {}), opcode.forms[0]
    while reader.next and reader.next != "::":
        setting: tuple[str, Setting] | None = None
        if reader.after_next == ":" or reader.next in MIRRORS:
            setting = read_setting(reader, form.mnemonic, target)
        elif reader.next in opcode.flags:
            setting = opcode.flags[reader.take()]
        else:
            interpolated = form.family in GRAPHICS and _interpolated(reader)
            statement.operands.append(interpolated or read_operand(reader, target))
        if setting:
            if setting[0] in statement.settings:
                raise InputError(f"{form.mnemonic} has {setting[0]} twice")
            statement.settings[setting[0]] = setting[1]
        reader.accept(",")
    return statement


def _interpolated(reader: Reader) -> Written | None:
    if found := _ATTRIBUTE.fullmatch(reader.next):
        reader.take()
        return Written(int(found[1]) | "xyzw".index(found[2]) << 6, "attribute")
    return Written(_PARAMETERS.index(reader.take()), "parameter") if reader.next in _PARAMETERS else None


@lru_cache(maxsize=8192)
def _opcode(name: str, target: Target) -> _Opcode:
    forms = _forms(name, target)
    if not forms:
        raise InputError(_lacking(name, target))
    names = {each.name for form in forms for each in form.modifiers if each.field.width == 1}
    flags = {prefix + name: (name, value) for name in names for value, prefix in enumerate(("no", ""))}
    slots = [slot for form in forms for slot in form.slots]
    return _Opcode(forms, flags, any(slot.types[0] != slot.types[1] or "mask" in slot.types for slot in slots))


def _forms(name: str, target: Target) -> tuple[Form, ...]:
    encodings, found = encodings_of(target), _SUFFIX.fullmatch(name)
    assert found
    mnemonic, size, extension = found.groups()
    return tuple(
        form
        for form in encodings.forms(mnemonic) or encodings.forms(encodings.old_names.get(mnemonic, ""))
        if (not size or (size == "_e64") == (form.format.family in ("VOP3", "VOP3P")))
        and (form.format.extension.startswith(extension) if extension else not (size and form.format.extension))
    )


def _lacking(name: str, target: Target) -> str:
    if others := [other for other in all_targets() if _forms(name, other)]:
        return f"{target} does not have {name}; {who_has(others)}"
    near = get_close_matches(name[:60], encodings_of(target).mnemonics, 1, 0.85)
    return f"{name[:60]!r} is not an instruction, a directive or a macro" + (
        f"; did you mean {near[0]}?" if near else ""
    )
