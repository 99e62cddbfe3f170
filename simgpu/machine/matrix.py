"""The matrix instructions (MFMA and WMMA, dense and sparse), found by name or by shape and types."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.machine import isa
from simgpu.machine.layouts import Layout, read_layout
from simgpu.machine.targets import Target, all_targets, who_has

SCALE_TYPE = "f8E8M0FNU"
SCALE_BLOCK = 32  # consecutive k that share a scale

_OLD_SPELLERS = ("cdna1", "cdna2")
_AXES = {
    "A": {"i": "row", "k": "col"},
    "index": {"i": "row", "k": "col"},
    "B": {"k": "row", "i": "col"},
    "C": {"i": "row", "j": "col"},
    "D": {"i": "row", "j": "col"},
}


def type_bits(name: str) -> int:
    """Of a type named as in MLIR, or of xf32, which fills 32 bits."""
    return int(re.findall(r"\d+", name)[0])


@dataclass(frozen=True)
class Arithmetic:
    """How products meet the accumulator: a row of `isa/arithmetic.toml`."""

    model: str
    step: int
    group: int
    interleaved: bool = False
    fraction_bits: int = 24
    drops_far_c: bool = False
    assumed: bool = False


class Registers(NamedTuple):
    """The type of an intrinsic's operand: a vector, or a scalar if `length` is 1."""

    length: int
    element: str


@dataclass(frozen=True)
class MatrixInstruction:
    """An instruction of one target. `a`, `b` and `c` are MLIR's names of the types, or `xf32`; D has C's type."""

    target: Target
    mnemonic: str
    m: int
    n: int
    k: int
    blocks: int
    a: str
    b: str
    c: str
    row: dict[str, Any] = field(compare=False, repr=False)  # of isa/matrix.toml

    def __str__(self) -> str:
        return self.mnemonic

    @property
    def family(self) -> str:
        """One of "mfma", "wmma", and their sparse kin "smfmac" and "swmmac"."""
        return self.row["rocdl"].partition(".")[0]

    @property
    def sparse(self) -> bool:
        """Whether A keeps only two of every four k, whose places among the four are the operand `index`."""
        return self.family in ("smfmac", "swmmac")

    @property
    def products(self) -> int:
        """In each element of D."""
        return self.k // 2 if self.sparse else self.k

    @property
    def rocdl_name(self) -> str:
        """The scaled and the unscaled f8f6f4 share theirs."""
        return f"rocdl.{self.row['rocdl']}"

    @property
    def iree_name(self) -> str | None:
        if "iree" not in self.row or (self.formats and not self.scaled and self._bits != (8, 8)):
            return None
        return self.row["iree"].replace("*", "_".join(dict.fromkeys((self.a, self.b))).upper())

    @property
    def scaled(self) -> bool:
        return self.row.get("scaled", False)

    @property
    def operands(self) -> tuple[str, ...]:
        return ("A", "B", "C", *(("scale_A", "scale_B") if self.scaled else ("index",) if self.sparse else ()))

    @property
    def formats(self) -> Sequence[str]:
        """The types that f8f6f4 takes, in the order of its cbsz and blgp; none for other instructions."""
        return self.row.get("formats", ())

    @property
    def arithmetic(self) -> Arithmetic:
        key = self.row["narrow_arithmetic" if self.formats and max(self._bits) < 8 else "arithmetic"]
        rule = isa.read("arithmetic")[self.target.generation][key]
        step = min(rule.get("step", self.products), self.products)
        return Arithmetic(**{"group": step, **rule, "step": step})

    @property
    def fidelity(self) -> Level:
        rule = self.arithmetic
        known = rule.model == "integer" or (self.target.measured and not rule.assumed)
        known &= not self.sparse
        return Level.EXACT if known else Level.ASSUMED

    @property
    def modifiers(self) -> frozenset[str]:
        """Which of cbsz (with abid), blgp, negate, opsel, signedness and clamp it obeys."""
        generation = self.target.generation
        if self.family == "smfmac":
            return frozenset()  # its cbsz and abid choose among sets of indices
        if self.family != "mfma":
            halves = generation == "rdna3" and type_bits(self.c) == 16
            return frozenset(["signedness", "clamp"] if self.c == "i32" else ["opsel"] if halves else [])
        if self.a == "f64":
            return frozenset([] if generation in _OLD_SPELLERS else ["negate"])
        permutes = self.blocks > 1 or self.a == "f32" or generation in _OLD_SPELLERS
        return frozenset(["cbsz"] * (self.blocks > 1) + ["blgp"] * permutes)

    def with_formats(self, a: str, b: str) -> MatrixInstruction:
        """An f8f6f4 instruction with these input types."""
        for name in (a, b):
            if name not in self.formats:
                raise InputError(
                    f"{self} takes {', '.join(self.formats or dict.fromkeys((self.a, self.b)))}, not {name}"
                )
        return replace(self, a=a, b=b)

    def without_scales(self) -> MatrixInstruction:
        return find_instruction(self.mnemonic.replace("_scale", ""), self.target).with_formats(self.a, self.b)

    def type_of(self, operand: str) -> str:
        types = {"A": self.a, "B": self.b, "C": self.c, "D": self.c}
        if self.scaled:
            types |= {"scale_A": SCALE_TYPE, "scale_B": SCALE_TYPE}
        if self.sparse:
            types["index"] = "i2"
        if operand not in types:
            raise InputError(f"{self} has the operands {', '.join(types)}, not {operand!r}")
        return types[operand]

    def layout(self, operand: str, wave: int | None = None) -> Layout:
        """Of "A" (i, k), "B" (k, j), "C" or "D" (i, j), "scale_A" (i, k / 32) or "scale_B" (k / 32, j).

        The k of a sparse "A", and of its "index", counts the elements that are kept.
        """
        return _layout(self, operand, self.target.wave_size(wave))

    def registers(self, operand: str, wave: int | None = None) -> Registers:
        """The type in which the ROCDL operation takes an operand."""
        if operand not in ("A", "B", "C", "D"):
            return Registers(1, "i32")
        layout = self.layout(operand, wave)
        element = self.row["carrier"] if operand in "AB" else "i16" if self.c == "bf16" else self.c
        return Registers(layout.slot_count * layout.bits // type_bits(element), element)

    @property
    def _bits(self) -> tuple[int, int]:
        return type_bits(self.a), type_bits(self.b)


def instructions_of(target: Target) -> tuple[MatrixInstruction, ...]:
    """The dense ones."""
    return tuple(each for each in all_instructions_of(target) if not each.sparse)


@cache
def all_instructions_of(target: Target) -> tuple[MatrixInstruction, ...]:
    """Each f8f6f4 instruction comes once, with fp8 inputs."""
    own = {"fp8": target.fp8, "bf8": target.bf8}
    found = []
    for family in isa.read("matrix")["family"]:
        for form in family["forms"]:
            row = family | form
            if target.generation in row["on"]:
                mnemonic = row.get("old_mnemonic") if target.generation in _OLD_SPELLERS else None
                (m, n, k), (a, b, c) = row["shape"], (own.get(name) or name for name in row["types"])
                blocks = row.get("blocks", 1)
                found.append(MatrixInstruction(target, mnemonic or row["mnemonic"], m, n, k, blocks, a, b, c, row))
    return tuple(found)


def find_instruction(name: str, target: Target | None) -> MatrixInstruction:
    """By ISA mnemonic, ROCDL or LLVM name, or IREE name. With no target, the oldest measured one that has it.

    The ROCDL name of f8f6f4 gives the scaled instruction.
    """
    key = _key(name)
    found = _find(lambda chip: _by_name(chip).get(key), target, name)
    if found:
        return found
    if key.startswith("vdmfma"):
        raise InputError(f"{name} is no instruction: IREE makes it of sparse ones, such as v_smfmac_f32_16x16x32_f16")
    from difflib import get_close_matches

    known = {key: found for chip in ([target] if target else _stand_ins()) for key, found in _by_name(chip).items()}
    near = dict.fromkeys(known[close].mnemonic for close in get_close_matches(key[:80], known))
    advice = f"did you mean {' or '.join(near)}?" if near else "`simgpu targets NAME` lists a target's"
    raise InputError(f"unknown matrix instruction {name[:80]!r}; {advice}")


def find_everywhere(name: str) -> list[MatrixInstruction]:
    """The instruction of that name on each target that has one."""
    found = [_by_name(target).get(_key(name)) for target in all_targets()]
    return [each for each in found if each] or [find_instruction(name, None)]


def select_instruction(
    family: str,
    shape: tuple[int, int, int],
    types: tuple[str, str, str],
    target: Target | None,
    *,
    blocks: int = 1,
    scaled: bool = False,
) -> MatrixInstruction:
    """That of a family, of shape (M, N, K) and types (A, B, C). With no target, the oldest that has one."""

    def match(chip: Target) -> MatrixInstruction | None:
        for each in all_instructions_of(chip):
            if (each.family, (each.m, each.n, each.k), each.blocks, each.scaled) == (family, shape, blocks, scaled):
                if types[0] in each.formats and types[1] in each.formats:
                    each = each.with_formats(*types[:2])
                if (each.a, each.b, each.c) == types:
                    return each
        return None

    wanted = (
        f"{'scaled ' * scaled}{_shape_name(*shape, blocks)} {family.upper()} of {types[0]} x {types[1]} + {types[2]}"
    )
    found = _find(match, target, f"a {wanted}")
    if found:
        return found
    shapes = dict.fromkeys(
        _shape_name(each.m, each.n, each.k, each.blocks)
        for chip in ([target] if target else _stand_ins())
        for each in all_instructions_of(chip)
        if (each.family, each.scaled, each.a, each.b, each.c) == (family, scaled, *types)
    )
    advice = f"; for these types {target or 'the ISA'} has {', '.join(shapes)}" if shapes else ""
    raise InputError(f"no modelled target has a {wanted}{advice}")


def _find(
    match: Callable[[Target], MatrixInstruction | None], target: Target | None, what: str
) -> MatrixInstruction | None:
    """None if no target has it; an error that names the others if only they do."""
    for chip in [target] if target else _stand_ins():
        if found := match(chip):
            return found
    others = [chip for chip in all_targets() if match(chip)]
    if target and others:
        flavour = (
            f" (its fp8 and bf8 are {target.fp8} and {target.bf8})" if target.fp8 and "f8e" in what.lower() else ""
        )
        raise InputError(f"{target} does not have {what}{flavour}; {who_has(others)}")
    return None


def _stand_ins() -> list[Target]:
    return [chip for chip in all_targets() if chip.measured]


def _shape_name(m: int, n: int, k: int, blocks: int) -> str:
    return f"{m}x{n}x{k}" + (f" ({blocks} blocks)" if blocks > 1 else "")


def _key(name: str) -> str:
    """Drops the dialect, and LLVM's overload suffixes. Dots stay dots: the mnemonics alone start with `v_`."""
    name = re.sub(r"^(rocdl|llvm\.amdgcn)\.|\.v\d+(i|f|bf)\d+(\.(v\d+)?(i|f|bf)\d+)*$", "", name.strip().lower())
    return name.replace("_", ".") if "." in name else name


@cache
def _by_name(target: Target) -> dict[str, MatrixInstruction]:
    names: dict[str, MatrixInstruction] = {}
    for each in all_instructions_of(target):
        mixes = [each.with_formats(a, b) for a in each.formats[:2] for b in each.formats[:2] if not each.scaled]
        names |= {_key(mix.iree_name): mix for mix in (each, *mixes) if mix.iree_name}
        spellings = (each.row.get("old_mnemonic"), each.row["mnemonic"], each.rocdl_name)
        names |= {_key(name): each for name in spellings if name}
    if target.generation == "rdna3":  # IREE had no R3 in these names before it knew RDNA4
        names |= {key.replace("wmmar3", "wmma"): each for key, each in names.items()}
    return names


@cache
def _layout(instruction: MatrixInstruction, operand: str, wave: int) -> Layout:
    bits = type_bits(instruction.type_of(operand))
    *inputs, result = instruction.row["layouts"]
    if operand in ("A", "B", "index"):
        name = inputs[-1 if operand == "B" else 0]
        name = instruction.row.get("byte_layout", name) if bits == 8 else name
    else:
        name = result if operand in ("C", "D") else "mfma_scale"
    groups, k = wave // (instruction.m * instruction.blocks), instruction.k if operand == "B" else instruction.products
    sizes = {"M": instruction.m, "B": instruction.blocks, "G": groups, "L": k // groups}
    return read_layout(name, wave, bits, _AXES[operand.removeprefix("scale_")], sizes)
