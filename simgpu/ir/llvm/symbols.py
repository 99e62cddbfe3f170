"""Reads the first line of a function, and the line of a global."""

from __future__ import annotations

import re

from simgpu.errors import InputError
from simgpu.ir.attributes import UNIT, Attribute, DenseArray, Integer, Opaque
from simgpu.ir.core import Op, Region, Value
from simgpu.ir.llvm.body import Body
from simgpu.ir.llvm.instructions import promises_of
from simgpu.ir.llvm.operands import CONSTANT
from simgpu.ir.llvm.templates import Templates
from simgpu.ir.llvm.tokens import VOID, Definitions, Tokens, unquoted
from simgpu.ir.types import FunctionType
from simgpu.program.types import I32

KERNEL = "rocdl.kernel"

_LDS = 3
_LINKAGES = (
    "private", "internal", "available_externally", "linkonce", "linkonce_odr", "weak", "weak_odr", "extern_weak",
    "common", "appending", "external",
)  # fmt: skip
_ARGUMENT_FLAGS = ("noalias", "readonly", "readnone", "writeonly", "inreg")
_GLOBAL_KINDS = frozenset({"global", "constant", "alias", "ifunc"})
_STRING_ATTRIBUTES = {"target-cpu": "target_cpu", "amdgpu-flat-work-group-size": "rocdl.flat_work_group_size"}


def read_signature(text: str, line: int, definitions: Definitions) -> tuple[Op, list[Value]]:
    """An `llvm.func` with no body, and its arguments."""
    tokens = Tokens(text, definitions)
    tokens.take()
    while tokens.next[:1] == "!":
        tokens.take()
    words, result = tokens.attributes(), tokens.type()
    name = _symbol(tokens)
    tokens.expect("(")
    arguments: list[Value] = []
    promises, numbered = [], 0
    for _ in tokens.items(")"):
        if not tokens.accept("..."):
            type = tokens.type()
            promises.append(_argument_attributes(tokens.attributes(), definitions))
            arguments.append(Value(type, tokens.take() if tokens.next[:1] == "%" else f"%{numbered}"))
            numbered += arguments[-1].name[1:].isdecimal()
    attributes = {
        "sym_name": name,
        "function_type": FunctionType(tuple(value.type for value in arguments), () if result == VOID else (result,)),
        "linkage": _linkage(words),
        **promises_of(words),
        **({"arg_attrs": tuple(promises)} if any(promises) else {}),
        **({"CConv": Opaque("llvm.cconv", "amdgpu_kernelcc"), KERNEL: UNIT} if "amdgpu_kernel" in words else {}),
        **(_function_attributes(tokens) if text.startswith("define") else {}),
    }
    return Op("llvm.func", attributes=attributes, regions=[Region()], line=line), arguments


def read_global(text: str, line: int, templates: Templates) -> Op:
    tokens = templates.reader(text)
    name = _symbol(tokens)
    tokens.expect("=")
    words = tokens.attributes(_GLOBAL_KINDS)
    if tokens.next not in ("global", "constant"):
        raise tokens.unexpected("'global' or 'constant'")
    attributes: dict[str, Attribute] = {"constant": UNIT} if tokens.take() == "constant" else {}
    space, type, region = (
        Tokens("".join(words.get("addrspace", "0")), tokens.definitions).count(),
        tokens.type(),
        Region(),
    )
    attributes |= {"sym_name": name, "global_type": type, "linkage": _linkage(words), "addr_space": Integer(space, I32)}
    if "externally_initialized" in words:
        attributes["externally_initialized"] = UNIT
    if tokens.next not in (",", ""):
        value = tokens.constant(type)
        if value.name == CONSTANT:
            attributes["value"] = value.attributes["value"]
        elif space != _LDS:
            region = Body(templates).initializer(value, line)
    return Op("llvm.mlir.global", attributes=attributes, regions=[region], line=line)


def _symbol(tokens: Tokens) -> str:
    if tokens.next[:1] != "@":
        raise tokens.unexpected("a name that starts with @")
    return unquoted(tokens.take()[1:])


def _linkage(words: dict[str, list[str]]) -> Opaque:
    return Opaque("llvm.linkage", next((word for word in words if word in _LINKAGES), "external"))


def _argument_attributes(words: dict[str, list[str]], definitions: Definitions) -> dict[str, Attribute]:
    attributes = promises_of(words) | {f"llvm.{word}": UNIT for word in words if word in _ARGUMENT_FLAGS}
    for word in ("byval", "byref"):
        if words.get(word):
            attributes[f"llvm.{word}"] = Tokens(" ".join(words[word]), definitions).type()
    return attributes


def _function_attributes(tokens: Tokens) -> dict[str, Attribute]:
    """Those after the arguments, which bear on how the function runs."""
    words: dict[str, list[str]] = {}
    attributes: dict[str, Attribute] = {}
    while True:
        words |= tokens.attributes(frozenset({"personality", "prefix", "prologue"}))
        if tokens.next == "{" and not tokens.tokens[tokens.at + 1]:
            break
        if not tokens.next:
            raise tokens.unexpected("'{'")
        token = tokens.take()
        if token[0] == "#":
            words |= Tokens(_defined(tokens, token).strip("{} "), tokens.definitions).attributes()
        elif token == "!reqd_work_group_size":
            sizes = re.findall(r"i\d+ (\d{1,9})\b", _defined(tokens, tokens.take()))
            attributes["reqd_work_group_size"] = DenseArray(map(int, sizes), I32)
    strings = {unquoted(word): unquoted(value[0]) for word, value in words.items() if word[0] == '"' and value}
    attributes |= {name: strings.pop(key) for key, name in _STRING_ATTRIBUTES.items() if key in strings}
    if features := strings.pop("target-features", None):
        quoted = ", ".join(f'"{feature}"' for feature in features.split(","))
        attributes["target_features"] = Opaque("llvm.target_features", f"[{quoted}]")
    if "denormal_fpenv" in words:
        attributes["denormal_fpenv"] = _denormal_environment("".join(words["denormal_fpenv"]))
    return attributes | ({"passthrough": tuple(strings.items())} if strings else {})


def _defined(tokens: Tokens, name: str) -> str:
    if name not in tokens.definitions.texts:
        raise InputError(f"{name[:40]} is not defined, so the file was cut short")
    return tokens.definitions.texts[name]


def _denormal_environment(text: str) -> Opaque:
    """From `output|input, float: output|input`, of which any part may be left out."""
    modes = {"default": ["ieee"]}
    for setting in text.split(","):
        kind, _, pair = setting.rpartition(":")
        modes[kind or "default"] = pair.split("|")
    fields = [
        f"{kind}_{side}_mode = {modes.get(kind, modes['default'])[index]}"
        for kind in ("default", "float")
        for side, index in (("output", 0), ("input", -1))
    ]
    return Opaque("llvm.denormal_fpenv", ", ".join(fields))
