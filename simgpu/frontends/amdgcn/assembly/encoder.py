"""Puts written operands and modifiers into the fields of one form of an instruction."""

from collections.abc import Mapping, Sequence

from simgpu.frontends.amdgcn.assembly import numbers
from simgpu.frontends.amdgcn.assembly.expressions import Reference
from simgpu.frontends.amdgcn.assembly.modifiers import Setting
from simgpu.frontends.amdgcn.assembly.operands import Registers, Written
from simgpu.frontends.amdgcn.constants import LITERAL
from simgpu.frontends.amdgcn.printer import type_to_llvm
from simgpu.frontends.amdgcn.shapes import operand_type, register_count
from simgpu.machine.encodings import Form, Modifier, Slot, encodings_of
from simgpu.machine.formats import Field
from simgpu.machine.targets import Target

_VGPR = 256  # the code of v0, and how many there are
_NO_SADDR = 127  # on gfx9; later it is `null`
_NULL = Registers("null", 0, 0)
_KINDS = {"v": "a VGPR", "a": "an AGPR", "s": "an SGPR", "c": "an inline constant", "l": "a literal", "n": "a number"}


class Mismatch(Exception):
    """Why a form does not take what is written. Of several forms, the one that got furthest explains."""

    def __init__(self, progress: int, cause: str) -> None:
        self.progress, self.cause = progress, cause


class Encoder:
    """Makes one word. The halves of a dual issue share it."""

    def __init__(self, target: Target, wave: int) -> None:
        self.target, self.wave = target, wave
        self.word = 0
        self.literal: int | Reference | None = None
        self.branch: Reference | None = None
        self.placed: list[tuple[Form, Slot, Registers]] = []
        self.progress = 0
        self._files = encodings_of(target).files
        self._has_offset = False  # of SMEM: even 0 changes how an SGPR beside it is encoded
        self._taken = 0  # the bits that the text has decided

    def add(self, form: Form, operands: Sequence[Written], settings: Mapping[str, Setting]) -> None:
        self._form = form
        self.word |= form.bits
        if form.format.family == "SMEM":
            operands, settings = self._with_scalar_offset(list(operands), dict(settings))
        modifiers = self._put_modifiers(settings)
        for slot, type, operand in self._paired(operands, modifiers):
            self.progress += 1
            self._put_operand(slot, type, operand)

    def mismatch(self, cause: str) -> Mismatch:
        return Mismatch(self.progress, f"{self._form.mnemonic} {cause}")

    def _put(self, field: Field, value: int, what: object) -> None:
        word = field.put(self.word, value)
        if (word ^ self.word) & self._taken:
            raise self.mismatch(f"cannot have {what} together with the operands and modifiers beside it")
        self.word, self._taken = word, self._taken | field.mask

    def _put_modifiers(self, settings: Mapping[str, Setting]) -> dict[str, int]:
        form = self._form
        values = {each.name: each.default for each in form.modifiers}
        for name in settings:
            if name not in values:
                raise self.mismatch(f"takes no {name.replace('dpp_ctrl', 'DPP control')} here, on {self.target}")
        if form.format.extension.startswith("dpp") and not settings.keys() & {"dpp_ctrl", "dpp8"}:
            raise Mismatch(-1, f"{form.mnemonic} needs a DPP control, such as row_shr:1")
        self.progress += 1
        for each in form.modifiers:
            if each.name in settings:
                value = values[each.name] = self._value_of(each, settings[each.name])
                self._put(each.field, value | each.field.get(self.word) & ~each.mask, each.name)
            elif each.required:
                raise self.mismatch(f"needs {each.name}")
            elif each.default:
                self.word = each.field.put(self.word, each.default)
        return values

    def _value_of(self, modifier: Modifier, setting: Setting) -> int:
        if isinstance(setting, tuple):
            if any(entry and bit is None for entry, bit in zip(setting, modifier.entries)):
                raise self.mismatch(f"cannot have {modifier.name}:{list(setting)}")
            unused = modifier.default & ~modifier.mask
            return unused | sum(entry << bit for entry, bit in zip(setting, modifier.entries) if bit is not None)
        field = modifier.field
        if field.get(field.put(0, setting)) != setting or setting & ~modifier.mask:
            self.progress += 1
            width = f"{field.width} bits, {'signed' if field.signed else 'unsigned'}"
            raise self.mismatch(f"cannot have {modifier.name}:{setting} on {self.target}, where it has {width}")
        return setting

    def _with_scalar_offset(
        self, operands: list[Written], settings: dict[str, Setting]
    ) -> tuple[list[Written], dict[str, Setting]]:
        """SMEM's offset may be written as an operand. Returns them with it as a modifier."""
        roles = [slot.role for slot in self._form.slots]
        if "soffset" not in roles:
            return operands, settings
        at = roles.index("soffset")
        if at < len(operands) and isinstance(offset := operands[at].value, int) and "offset" not in settings:
            settings["offset"] = offset
            del operands[at]
        if len(operands) == at:
            operands.append(Written(None))
        self._has_offset = "offset" in settings
        return operands, settings

    def _paired(
        self, operands: Sequence[Written], modifiers: Mapping[str, int]
    ) -> list[tuple[Slot, str | None, Written]]:
        form = self._form
        last = zip(form.slots[-1:], operands[-1:])
        has_saddr = any(slot.role == "saddr" and operand.value not in (None, _NULL) for slot, operand in last)
        typed = [(slot, operand_type(form, slot, modifiers, self.wave, has_saddr=has_saddr)) for slot in form.slots]
        typed = [(slot, type) for slot, type in typed if type or slot.role == "vaddr"]
        if len(operands) < len(typed):
            needed = [(slot, type) for slot, type in typed if slot.place != "vcc" and type != "optional"]
            typed = needed if len(needed) == len(operands) else typed
        if len(operands) != len(typed):
            extra = operands[-1] if len(operands) > len(typed) else None
            if extra and isinstance(extra.value, Reference):
                raise self.mismatch(f"takes no {extra} here, on {self.target}")
            roles = ", ".join(slot.role for slot, _ in typed) or "none"
            hint = "; an atomic has a result only if it is told to return one" * ("_atomic_" in form.mnemonic)
            raise self.mismatch(f"takes {len(typed)} operands here ({roles}), not {len(operands)}{hint}")
        self.progress += 1
        return [(slot, type, operand) for (slot, type), operand in zip(typed, operands)]

    def _put_operand(self, slot: Slot, type: str | None, operand: Written) -> None:
        value, flags = operand.value, slot.flags
        if operand.abs or operand.neg or operand.sext:
            self._put_flags(slot, operand)
        if value is None:
            return self._put_off(slot, type)
        if type is None:
            raise self.mismatch(f"takes off as its {slot.role} here, not {operand}")
        if slot.accepts == "n":
            return self._put_number(slot, type, operand)
        if operand.notation:
            raise self._refusal(slot, operand)
        if isinstance(value, Registers):
            code = self._register_code(slot, type, value)
            self.placed.append((self._form, slot, value))
        else:
            code = self._constant_code(slot, operand)
        if "enabled" in flags:
            if "immediate" in flags and not self._has_offset:  # the offset's field names the SGPR
                return self._put(self._form.format.modifiers["offset"], code, operand)
            self.word |= flags["enabled"].mask | (flags["immediate"].mask if "immediate" in flags else 0)
        if "scalar" in flags and code < _VGPR:
            self.word |= flags["scalar"].mask
        if "named" in flags:
            if code == self._files["vcc"].start:
                return None
            self.word |= flags["named"].mask
        if slot.field:
            self._put(slot.field, code, operand)
        return None

    def _put_flags(self, slot: Slot, operand: Written) -> None:
        """Where there is no bit for it, a float's modifier is applied to a number at once."""
        for name in ("abs", "neg", "sext"):
            if getattr(operand, name) and name in slot.flags:
                self.word |= slot.flags[name].mask
            elif getattr(operand, name):
                is_float = slot.type(self.wave) in ("f16", "bf16", "f32", "f64") and self._form.family[:3] == "VOP"
                is_exact = isinstance(operand.value, float) or slot.type(self.wave) != "f64"
                if name == "sext" or not (is_float and is_exact and isinstance(operand.value, int | float)):
                    raise self.mismatch(f"cannot have {name} on its {slot.role} here")

    def _put_off(self, slot: Slot, type: str | None) -> None:
        if "immediate" in slot.flags:
            self.word |= slot.flags["immediate"].mask
        elif slot.field and (slot.role == "saddr" or (slot.role, self._form.family) == ("soffset", "SMEM")):
            self._put(slot.field, self._files["null"].start if "null" in self._files else _NO_SADDR, "off")
        elif type is not None and "enabled" not in slot.flags:
            raise self._refusal(slot, "off")

    def _put_number(self, slot: Slot, type: str, operand: Written) -> None:
        assert slot.field
        value, width = operand.value, slot.field.width
        if isinstance(value, Reference) and type == "branch":
            self.branch = value
        elif not isinstance(value, int) or operand.notation not in ("", type):
            raise self._refusal(slot, operand)
        elif not -(1 << width - 1) <= value < 1 << width:
            raise self.mismatch(f"has {width} bits for its {slot.role}, which do not hold {value}")
        else:
            self._put(slot.field, value, operand)

    def _register_code(self, slot: Slot, type: str, registers: Registers) -> int:
        file, number, count = registers.file, registers.number, register_count(type, self.wave)
        is_vector = file in ("v", "a")
        codes = range(_VGPR, 2 * _VGPR) if is_vector else self._files.get(file, range(0))
        if number + max(registers.count, 1) > len(codes):
            self.progress += 1
            raise self.mismatch(f"cannot have {registers}, which {self.target} does not have")
        if registers.count or file == "null":
            is_accepted = (file if is_vector else "s") in slot.accepts
        else:  # SCC, an aperture and their kin can only be read
            is_accepted = not slot.role.endswith("dst") and bool({"s", "c"} & set(slot.accepts))
            is_accepted &= slot.field is not None and slot.field.width > 7
        if not is_accepted or (slot.place == "vcc" and (file, number) != ("vcc", 0)):
            raise self._refusal(slot, registers)
        if registers.count not in (0, count):
            raise self.mismatch(f"takes {count} register{'s' * (count > 1)} as its {slot.role} here, not {registers}")
        alignment = 1 + self.target.has("unified_registers") if is_vector else min(count + count % 2, 4)
        if count > 1 and number % alignment and not self._form.mnemonic.endswith("b96_tr_b6"):
            self.progress += 1
            raise self.mismatch(f"cannot have {registers}, which must start at a multiple of {alignment}")
        if is_vector and "acc" in slot.flags:
            self._put(slot.flags["acc"], file == "a", registers)
        return codes[number] | self._half_bit(slot, registers)

    def _half_bit(self, slot: Slot, registers: Registers) -> int:
        """In the short forms, the half is the top bit of a VGPR's number."""
        flag = slot.flags.get("true16")
        if flag and slot.field and flag.mask & slot.field.mask and registers.file == "v":
            if registers.number >= 128:
                raise self.mismatch(f"reaches only v0 to v127 in this form, not {registers}")
            return 128 * (registers.half or 0)
        if registers.half is not None:
            if not flag or registers.file != "v":
                raise self.mismatch(f"cannot have half a register, {registers}, as its {slot.role}")
            self._put(flag, registers.half, registers)
        return 0

    def _constant_code(self, slot: Slot, operand: Written) -> int:
        value, literal = operand.value, None
        if isinstance(value, int | float):
            type = slot.element or slot.type(self.wave)
            type = f"b{self.wave}" if type == "mask" else type_to_llvm(type, self._form, self.target)
            absolute, negated = operand.abs and "abs" not in slot.flags, operand.neg and "neg" not in slot.flags
            bits = numbers.bits_of(value, type, absolute=absolute, negated=negated)
            code = None if bits is None or operand.literal else numbers.inline_code(bits, type)
            if code and "c" in slot.accepts:
                return code
            literal = None if bits is None else numbers.literal_of(bits, type, is_float=isinstance(value, float))
            if literal is None and "l" in slot.accepts:
                self.progress += 1
                raise self.mismatch(f"cannot hold {value} in its {slot.role}, which is of type {type}")
        if "l" not in slot.accepts:
            raise self._refusal(slot, operand)
        wanted = value if isinstance(value, Reference) else literal
        if self.literal not in (None, wanted):
            raise self.mismatch("has room for only one literal")
        self.literal = wanted
        return LITERAL

    def _refusal(self, slot: Slot, what: object) -> Mismatch:
        kinds = "vcc" if slot.place == "vcc" else " or ".join(_KINDS[kind] for kind in slot.accepts)
        return self.mismatch(f"takes {kinds} as its {slot.role} here, not {what}")
