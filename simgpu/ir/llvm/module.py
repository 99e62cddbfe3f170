"""Reading a whole file: finding its functions and globals among whatever else a compiler printed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from simgpu.errors import InputError
from simgpu.garbage import collection_paused
from simgpu.ir.attributes import DenseArray
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.llvm.body import Body
from simgpu.ir.llvm.symbols import KERNEL, read_global, read_signature
from simgpu.ir.llvm.templates import Templates
from simgpu.ir.llvm.tokens import NAME, Definitions, unquoted
from simgpu.ir.types import FunctionType
from simgpu.program.types import I32

UNREAD = "simgpu.unread"

_FUNCTION = re.compile(rf"(?:define|declare) [^@\n]*+@({NAME})\s*\(", re.ASCII)
_GLOBAL = re.compile(rf"@({NAME})\s*=", re.ASCII)
_DEFINITION = re.compile(rf"(?:(!\d+) *=|attributes (#\d+) *=|(%{NAME}) *= *type\b) *(.*)", re.ASCII)
_SIGN = re.compile(
    rf'^[ \t\ufeff]*+(?:define [^@\n]*+@{NAME}\s*\(|target (?:triple|datalayout) = "|; ModuleID = )', re.M
)
_DEBUG_LOCATION = re.compile(r", !dbg !\d+")
_HOST_BUNDLE = re.compile(
    r"^; __CLANG_OFFLOAD_BUNDLE____START__ host.*?(?:^; __CLANG_OFFLOAD_BUNDLE____END__|\Z)", re.M | re.S
)
_TRIPLE = re.compile(r'target triple = "(([^-"]*)[^"]*)"')
_VERSIONED_TRIPLE = re.compile(r"amdgpu(\d+)\.(\w\w)")
_COMMAND = re.compile(r"; opt .*?-mcpu=(gfx\w+)")  # IREE says in a comment how to repeat its optimisation
# IREE tells only the backend its wave size, but the device library's setting or a lane past 31 gives it away.
_SIGNS_OF_WAVE_64 = (
    re.compile(r"@__oclc_wavefrontsize64 = [^\n]{0,99} i8 1\b"),
    re.compile(r"@llvm\.amdgcn\.readlane[^\n]{0,99}, i32 63\)"),
)


def looks_like_llvm(text: str) -> bool:
    return "define " in text and _SIGN.search(text) is not None


@collection_paused()
def read_llvm(text: str) -> Op:
    """The module that the text holds.

    A function or global that cannot be read is kept, to be refused if it is ever reached. That fails the file only if
    no kernel is left.
    """
    text = _DEBUG_LOCATION.sub("", text.removeprefix("\ufeff"))
    if "__CLANG_OFFLOAD_BUNDLE__" in text:
        text = _HOST_BUNDLE.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = [line.strip() for line in text.split("\n")]
    definitions = (_DEFINITION.match(line) for line in lines if line.startswith(("!", "%", "attributes")))
    templates = Templates(Definitions({found[1] or found[2] or found[3]: found[4] for found in definitions if found}))
    symbols: dict[str, Op] = {}
    failures: dict[Op, InputError] = {}
    processor = None
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if found := _FUNCTION.match(line) or _GLOBAL.match(line):
            name = unquoted(found[1])
            if name in symbols:
                raise InputError(f"@{name} is defined again: keep one module, for one target, in the file", number)
            if not name.startswith("llvm."):
                symbols[name] = _read_symbol(name, line, number, numbered, templates, failures)
        elif line == "}":
            raise InputError("this '}' closes nothing, so the IR before it is damaged or its start is missing", number)
        else:
            processor = _processor(line, number) or processor
    functions = [op for op in symbols.values() if op.name == "llvm.func" and op.regions[0].blocks]
    if not functions:
        raise InputError("found no function here")
    entries = [op for op in functions if KERNEL in op.attributes] or functions
    if all(op in failures for op in entries):
        raise failures[entries[0]]
    from_triton = "global_smem" in symbols or 'producer: "triton"' in text
    wave_64 = any(sign.search(text) for sign in _SIGNS_OF_WAVE_64)
    for function in functions:
        _complete(function, processor, from_triton)
        if wave_64 and "wavefrontsize" not in str(function.attributes.get("target_features")):
            function.attributes["gpu.known_subgroup_size"] = 64
    return Op("builtin.module", regions=[Region([Block(ops=list(symbols.values()))])], line=1)


def _read_symbol(
    name: str,
    line: str,
    number: int,
    rest: Iterator[tuple[int, str]],
    templates: Templates,
    failures: dict[Op, InputError],
) -> Op:
    """A declaration or a global that cannot be read is marked `UNREAD`; a body is replaced by its error."""
    if not line.startswith("define"):
        try:
            if line[0] == "@":
                return read_global(line, number, templates)
            return read_signature(line, number, templates.definitions)[0]
        except InputError:
            kind = "llvm.mlir.global" if line[0] == "@" else "llvm.func"
            return Op(kind, attributes={"sym_name": name, UNREAD: line}, regions=[Region()], line=number)
    statements = list(_statements(name, number, rest))
    attributes = {"sym_name": name, "function_type": FunctionType((), ())}
    function, arguments = Op("llvm.func", attributes=attributes, line=number), None
    try:
        function, arguments = read_signature(line, number, templates.definitions)
        function.regions = [Body(templates, arguments).read(statements)]
    except InputError as error:
        failure = failures[function] = InputError(error.cause, error.line or number)
        if arguments is None and "amdgpu_kernel" in line:
            raise failure from None
        unread = Op("llvm.unread", attributes={"cause": failure.cause}, line=error.line or number)
        function.regions = [Region([Block(arguments or [], [unread])])]
    return function


def _statements(name: str, start: int, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The lines of a body, with those of a switch joined."""
    joined: list[str] = []
    for number, line in lines:
        if line[:1] == "}":
            return
        if line.startswith("define "):
            break
        if not joined and not (line.startswith("switch") and "]" not in line):
            yield number, line
            continue
        joined.append(line.partition(";")[0])
        if "]" in joined[-1]:
            yield number + 1 - len(joined), " ".join(joined)
            joined = []
    raise InputError(f"@{name} has no closing '}}', so the file was cut short", start)


def _complete(function: Op, processor: str | None, from_triton: bool) -> None:
    """Adds what the module says of all its functions. Triton's kernels need the largest block that they allow."""
    attributes = function.attributes
    if processor:
        attributes.setdefault("target_cpu", processor)
    if from_triton and (sizes := re.fullmatch(r"\d+, ?(\d{1,9})", attributes.get("rocdl.flat_work_group_size", ""))):
        attributes["gpu.known_block_size"] = DenseArray((int(sizes[1]), 1, 1), I32)


def _processor(line: str, number: int) -> str | None:
    if triple := _TRIPLE.match(line):
        if not triple[2].startswith(("amdgcn", "amdgpu")):
            raise InputError(f"this IR is for {triple[1][:60]}, not for an AMD GPU", number)
        version = _VERSIONED_TRIPLE.fullmatch(triple[2])
        return f"gfx{version[1]}{version[2]}" if version else None
    command = _COMMAND.match(line)
    return command[1] if command else None
