"""Learns an opcode's operands and modifiers, by changing one field at a time and reading what LLVM prints."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from simgpu.machine.formats import Field, Format, formats_of
from tools.encodings.llvm import Llvm

FLAT = ("FLAT", "GLOBAL", "SCRATCH")
_LITERAL = 0x1234
_TOKEN = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^\s,])+")
_SUFFIX = re.compile(r"(_e32|_e64_dpp|_e64|_sdwa|_dpp)?$")
_EIGHTH = re.compile(r"([vas])(?:8(\.l)?|\[8:(\d+)\])")
_PRINTED_AS = {"omod": ("mul", "div"), "dpp_ctrl": ("quad_perm", "row_newbcast")}
_SYMBOLIC = {
    "s_waitcnt": "waitcnt",
    "s_waitcnt_depctr": "depctr",
    "s_wait_alu": "depctr",
    "s_delay_alu": "delay",
    "s_version": "version",
    "s_endpgm": "optional",
}


@dataclass
class Operand:
    field: str  # of the format; or `vcc` or `literal`
    position: int  # among the words of the text
    count: int = 1  # of registers, in wave64
    count32: int = 1
    accepts: str = ""
    flags: list[str] = field(default_factory=list)
    role: str = ""
    type: str = ""
    element: str = ""


@dataclass
class Opcode:
    format: Format
    number: int
    mnemonic: str
    suffix: str
    word: int = 0  # an example
    text: str = ""  # likewise
    operands: list[Operand] = field(default_factory=list)
    modifiers: list[str] = field(default_factory=list)  # as the table spells them
    free: int = 0  # the bits that operands and modifiers set
    fixed: int = 0  # of the rest, those that the assembler sets


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


class Prober:
    def __init__(self, target: str) -> None:
        self.formats = formats_of(target)
        self.llvm, self.llvm32 = Llvm(target), Llvm(target, 32)
        self.off = 124 if self.llvm.is_rdna else 127

    def opcodes(self) -> Iterator[Opcode]:
        for format in self.formats.values():
            for number in range(1 << format.opcode.width):
                if opcode := self._opcode(format, number):
                    yield opcode

    def text(self, format: Format, word: int, *, wave32: bool = False) -> str:
        """Empty unless LLVM reads the word as an instruction of this format."""
        if next(each for each in self.formats.values() if word & each.mask in each.patterns).mask != format.mask:
            return ""
        code = (word | _LITERAL << 8 * format.size).to_bytes(24, "little")
        text, size = (self.llvm32 if wave32 or format.family == "VOPD" else self.llvm).disassemble(code) or ("", 0)
        return text if size >= format.size else ""

    def words(self, format: Format, word: int, *, wave32: bool = False) -> list[str]:
        return tokens(self.text(format, word, wave32=wave32).split(" :: ")[-1 if "second" in format.name else 0])

    def _opcode(self, format: Format, number: int) -> Opcode | None:
        start = format.opcode.put(format.patterns[0], number)
        word = next((word for word in self._examples(format, start) if self.text(format, word)), None)
        if word is None:
            return None
        mnemonic, suffix, _ = _SUFFIX.split(self.words(format, word)[0], maxsplit=1)
        opcode = Opcode(format, number, mnemonic, suffix or "", word)
        if format.operands:
            self._find_operands(opcode)
            self._find_modifiers(opcode)
            opcode.text = self.text(format, opcode.word)
        return opcode

    def _examples(self, format: Format, word: int) -> Iterator[int]:
        """Words that may be valid. The first that is shows all of its operands, and as many VGPRs as it can."""
        if not format.operands:  # images need a mask of channels, and some need more
            extras: tuple[int, ...] = (
                0,
                0x100,
                0xF00,
                0x9F00,
                0x9F80,
                1 << 22,
                15 << 22,
                15 << 22 | 0x10,
                0x7C << 55 | 15 << 22 | 0x10,
            )
            extras += (1 << 40 | 1 << 49 | 1 << 58,)  # and VINTERP needs VGPRs
            yield from (word | extra for extra in extras if not extra & (format.mask | format.opcode.mask))
            return
        choices: list[tuple[Field, tuple[int, ...]]] = []
        for name, each in format.modifiers.items():
            if name == "dpp_ctrl":
                choices.append((each, (0, 0x150)))
            elif name in ("gds", "lds", "offen", "op_sel_hi"):
                choices.append((each, {"offen": (1, 0), "op_sel_hi": (0, 7)}.get(name, (0, 1))))
            elif name in ("glc", "th") and format.family != "SMEM":
                choices.append((each, (1, 0)))
            elif name in ("dst_sel", "src0_sel", "src1_sel") and not ("C" in format.family and name == "dst_sel"):
                choices.append((each, (6, 0)))
        choices += [(each, (1, 0)) for name, each in format.flags.items() if name.endswith(("enabled", "immediate"))]
        if format.family == "SCRATCH" and not self.llvm.is_rdna and self.llvm.target < "gfx940":
            choices.pop()
        if format.family in FLAT:
            choices.append((format.operands["saddr"], (self.off, 0)))
        if format.family == "VOPD":
            other = self.formats["VOPD" if "second" in format.name else "VOPD.second"]
            word = other.operands["src0"].put(other.opcode.put(word, 8), 128)  # v_dual_mov_b32
        choices += [(each, (256, 0)) for each in format.operands.values() if each.width == 9]
        if format.family == "VOP3":
            choices.append((format.operands["vdst"], (0, 126)))
        for values in itertools.product(*(values for _, values in choices)):
            example = word
            for (each, _), value in zip(choices, values):
                example = each.put(example, value)
            yield example

    def _find_operands(self, opcode: Opcode) -> None:
        found = [self._operand(opcode, name) for name in opcode.format.operands]
        opcode.operands = [operand for operand in found if operand]
        taken = {operand.position for operand in opcode.operands}
        for position, token in enumerate(self.words(opcode.format, opcode.word)):
            if position not in taken and token in ("vcc", "vcc_lo"):
                opcode.operands.append(Operand("vcc", position, 2, accepts="s"))
            elif position not in taken and token == hex(_LITERAL):
                opcode.operands.append(Operand("literal", position, accepts="l"))
        opcode.operands.sort(key=lambda operand: operand.position)

    def _operand(self, opcode: Opcode, name: str) -> Operand | None:
        format, place = opcode.format, opcode.format.operands[name]
        interpolates = opcode.mnemonic.startswith("v_interp")
        if name == "attribute" or (interpolates and name == "src0"):
            return Operand(name, 3, accepts="n", type=name) if interpolates and name == "attribute" else None
        if (opcode.mnemonic, name) == ("v_interp_mov_f32", "src1"):
            return Operand(name, 2, accepts="n", type="parameter")
        flags = {key.partition(".")[2]: each for key, each in format.flags.items() if key.startswith(f"{name}.")}
        word = flags["named"].put(opcode.word, 1) if "named" in flags else opcode.word
        for code in (264, 8) if place.width == 9 else (8,):
            eighth = place.put(word, code)
            shown = self.words(format, eighth)
            if found := next(((at, m) for at, token in enumerate(shown) if (m := _EIGHTH.fullmatch(token))), None):
                break
        else:
            return self._number(opcode, name)
        position, register = found

        def token(word: int, wave32: bool = False) -> str:
            words = self.words(format, word, wave32=wave32)
            return words[position] if len(words) > position and words[0] == shown[0] else ""

        narrow = _EIGHTH.fullmatch(token(eighth, wave32=True))
        assert narrow, shown
        operand = Operand(name, position, int(register[3] or 8) - 7, int(narrow[3] or 8) - 7, register[1])
        effects = {"abs": f"|{register[0]}|", "neg": f"-{register[0]}", "sext": f"sext({register[0]})"}
        effects |= {"acc": f"a{register[0][1:]}"} if register[1] == "v" else {}
        operand.flags = [
            key for key, text in effects.items() if key in flags and token(flags[key].put(eighth, 1)) == text
        ]
        if opcode.mnemonic.startswith("global_atomic") and self.llvm.target.startswith(("gfx94", "gfx95")):
            operand.flags = ["acc"] * ("acc" in flags)  # LLVM overlooks the bit in two of them, if they return
        operand.accepts += "a" * ("acc" in operand.flags)
        operand.flags += ["true16"] * bool(register[2])
        operand.flags += [key for key in ("scalar", "named", "immediate") if key in flags]
        if "enabled" in flags and flags["enabled"].get(word):
            operand.flags.append("enabled")
        scalar = flags["scalar"].put(word, 1) if "scalar" in flags else word
        if place.width == 9 or "scalar" in flags or (register[1] == "s" and place.width == 8 and name != "vdst"):
            if register[1] != "s" and re.match(r"s\[?8", token(place.put(scalar, 8))):
                operand.accepts += "s"
            if token(place.put(scalar, 130)) == "2":
                operand.accepts += "c"
            has_room = not format.extension and (format.size == 4 or (self.llvm.is_rdna and "VOP" in format.family))
            has_room &= "barrier" not in opcode.mnemonic  # a literal there crashes LLVM
            if has_room and token(place.put(scalar, 255)) == hex(_LITERAL):
                operand.accepts += "l"
        if name in ("src3", "src4"):  # scales may be what v_mfma_ld_scale_b32 takes, as other releases of LLVM know
            operand.accepts = "vsc"
        opcode.free |= place.mask
        for key in operand.flags:
            opcode.free |= flags[key].mask if key in flags else 0
        return operand

    def _number(self, opcode: Opcode, name: str) -> Operand | None:
        """An operand that is no register: a number, a symbol for one, or a constant alone."""
        format, place = opcode.format, opcode.format.operands[name]
        if not format.family.startswith(("SOP", "SMEM")):
            return None
        zero, three, large = (self.words(format, place.put(opcode.word, value)) for value in (0, 3, 0x1234 | 0x70))
        if (two := self.words(format, place.put(opcode.word, 130)))[1:] and place.width == 8 and two[-1] == "2":
            operand = Operand(name, len(two) - 1, accepts="sc")
        elif three and three != zero:
            position = next(at for at, token in enumerate(three) if token not in zero[at : at + 1])
            symbol = re.match(r"(hwreg|sendmsg|gpr_idx)\(", three[position])
            plain = (
                "hex" if three[position] == "0x3" else "number" if "0x" in "".join(large[position:][:1]) else "decimal"
            )
            operand = Operand(
                name, position, accepts="n", type=_SYMBOLIC.get(opcode.mnemonic, symbol[1] if symbol else plain)
            )
            if re.match("s_c?branch|s_call|s_subvector", opcode.mnemonic):
                operand.type = "branch"
        else:
            return None
        opcode.free |= place.mask
        return operand

    def _find_modifiers(self, opcode: Opcode) -> None:
        format = opcode.format
        for key, place in format.modifiers.items():
            if place.mask & format.opcode.mask:
                continue
            name = key.partition(".")[0]
            if key.endswith(".swap") and "swap" not in opcode.mnemonic:
                continue
            if format.family == "SMEM" and name == "offset":
                spelling = key if "0x10" in " ".join(self.words(format, place.put(opcode.word, 16))) else None
            else:
                spelling = self._modifier(opcode, key, name, place)
            if spelling:
                is_required = spelling.endswith("!")  # and then it is printed right after the offset
                opcode.modifiers.insert(1 if is_required else len(opcode.modifiers), spelling)
                opcode.free |= 0 if is_required else place.mask
        if opcode.mnemonic.startswith("v_interp"):
            opcode.modifiers.sort(key=lambda spelling: spelling.startswith("op_sel"))

    def _modifier(self, opcode: Opcode, key: str, name: str, place: Field) -> str | None:
        def shown(value: int) -> str | None:
            """What follows the modifier's name, if it is printed."""
            for token in self.words(opcode.format, place.put(opcode.word, value))[1:]:
                if token.partition(":")[0] in _PRINTED_AS.get(name, (name,)):
                    return token.partition(":")[2]
            return None

        if name in ("dst_sel", "dst_unused", "src0_sel", "src1_sel", "dpp_ctrl", "dpp8", "format"):
            return key if shown(2 if name == "format" else place.get(opcode.word)) is not None else None
        samples = {bit: shown(1 << bit) for bit in range(place.width)}
        if name in ("op_sel", "op_sel_hi", "neg_lo", "neg_hi", "neg"):
            lists = {bit: text[1:-1].split(",") for bit, text in samples.items() if text}
            if not lists:
                return None
            entries = ["-"] * len(next(iter(lists.values())))
            for bit, values in lists.items():
                if "1" in values:
                    entries[values.index("1")] = str(bit)
            default = (1 << len(entries)) - 1 if shown(0) and "-" not in entries else 0
            return f"{key}[{''.join(entries)}]" + (f"={default}" if default else "")
        seen = {bit: text for bit, text in samples.items() if text is not None}
        if name in ("byte_sel", "index_key", "offset", "offset0", "offset1"):
            seen = {bit: text for bit, text in seen.items() if text.lstrip("-") == str(1 << bit) or "swizzle" in text}
            if name == "index_key" and len(seen) == 1:
                return f"{key}[0]"
            if len(seen) < min(2, place.width):
                return None
        if not seen:
            return None
        if place.width == 1 and not self.text(opcode.format, place.put(opcode.word, 0)):
            return f"{key}!"
        return key
