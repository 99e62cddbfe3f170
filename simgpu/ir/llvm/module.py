"""Reading a whole file: finding its functions and globals among whatever else a compiler printed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from simgpu.errors import InputError
from simgpu.garbage import collection_paused
from simgpu.ir.attributes import UNIT, Attribute, DenseArray
from simgpu.ir.core import Block, Op, Region
from simgpu.ir.llvm.body import Body
from simgpu.ir.llvm.lines import lines_of
from simgpu.ir.llvm.symbols import KERNEL, read_global, read_signature
from simgpu.ir.llvm.templates import Templates
from simgpu.ir.llvm.tokens import NAME, Definitions, Tokens, octets, unquoted
from simgpu.ir.types import FunctionType
from simgpu.program.types import I32

UNREAD = "simgpu.unread"
ASSUMED_WAVE = "simgpu.assumed_wave"  # marks a function whose wave size the file does not state

_WAVE = "gpu.known_subgroup_size"
_FUNCTION = re.compile(rf"(?:define|declare) [^@\n]*+@({NAME})\s*\(", re.ASCII)
_GLOBAL = re.compile(rf"@({NAME})\s*=", re.ASCII)
_DEFINITION = re.compile(rf"(?:(!\d+) *=|attributes (#\d+) *=|(%{NAME}) *= *type\b) *(.*)", re.ASCII)
_SIGN = re.compile(
    rf'^[ \t\ufeff]*+(?:define [^@\n]*+@{NAME}\s*\(|target (?:triple|datalayout) = "|; ModuleID = )', re.M
)
_TRIPLE = re.compile(r'target triple = "(([^-"]*)[^"]*)"')
_MODULE_FLAG = re.compile(r'!\{\s*i32 \d,\s*!("[\w.]+",\s*i32 \d+)')
_VERSIONED_TRIPLE = re.compile(r"amdgpu(\d+)\.(\w\w)")
# IREE opens its file with comments that say how to repeat its optimisation. They may be all that names the target.
_IREE_PREAMBLE = re.compile(r"^; To reproduce the \.optimized\.ll[^\n]*+\n; opt [^\n]*?-mcpu=(gfx\w+)", re.M)
_IREE_KERNEL = re.compile(r"_dispatch_\d")  # releases up to 3.1 have no such comments
_LAST_LANE = 63


def looks_like_llvm(text: str) -> bool:
    return "define " in text and _SIGN.search(text) is not None


@collection_paused()
def read_llvm(text: str) -> Op:
    """The module that the text holds.

    A function or global that cannot be read is kept, to be refused if it is ever reached. That fails the file only if
    no kernel is left.
    """
    lines = lines_of(text.removeprefix("\ufeff"))
    definitions = (_DEFINITION.match(line) for _, line in lines if line.startswith(("!", "%", "attributes")))
    templates = Templates(Definitions({found[1] or found[2] or found[3]: found[4] for found in definitions if found}))
    symbols: dict[str, Op] = {}
    failures: dict[Op, InputError] = {}
    processor = None
    numbered = iter(lines)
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
    from_triton = "global_smem" in symbols or "triton" in _producers(templates.definitions)
    preamble = _IREE_PREAMBLE.search(text)
    wave = _wave_attributes(symbols, from_iree=bool(preamble) or any(map(_IREE_KERNEL.search, symbols)))
    for function in functions:
        _complete(function, processor or (preamble[1] if preamble else None), from_triton)
        if "wavefrontsize" not in str(function.attributes.get("target_features")):
            function.attributes |= wave
    flags = tuple(
        " ".join(found[1].split())
        for text in templates.definitions.texts.values()
        if (found := _MODULE_FLAG.match(text))
    )
    body = Region([Block(ops=list(symbols.values()))])
    attributes: dict[str, Attribute] = {"simgpu.module_flags": flags}
    if formats := tuple(_printf_formats(lines, templates.definitions)):
        attributes["simgpu.printf_formats"] = formats
    return Op("builtin.module", attributes=attributes, regions=[body], line=1)


def _printf_formats(lines: list[tuple[int, str]], definitions: Definitions) -> Iterator[str]:
    """With a character for each byte."""
    listed = " ".join(line for _, line in lines if line.startswith("!llvm.printf.fmts"))
    for node in re.findall(r"!\d+", listed):
        if found := re.search(r'!("[^"]*")', definitions.texts.get(node, "")):
            yield octets(found[1]).decode("latin-1")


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
        if arguments is None and "amdgpu_kernel" in line.partition("@")[0].split():
            raise failure from None
        unread = Op("llvm.unread", attributes={"cause": failure.cause}, line=error.line or number)
        function.regions = [Region([Block(arguments or [], [unread])])]
    return function


def _statements(name: str, start: int, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        if line == "}":
            return
        if line.startswith("define "):
            break
        yield number, line
    raise InputError(f"@{name} has no closing '}}', so the file was cut short", start)


def _producers(definitions: Definitions) -> Iterator[str]:
    """The compilers that the debug information names."""
    for text in definitions.texts.values():
        if text.startswith(("distinct !DICompileUnit(", "!DICompileUnit(")):
            tokens = Tokens(text, definitions).tokens
            yield from (unquoted(value) for key, value in zip(tokens, tokens[2:]) if key == "producer")


def _wave_attributes(symbols: dict[str, Op], from_iree: bool) -> dict[str, Attribute]:
    """For functions whose features state no wave size. IREE tells only the backend its own."""
    setting = symbols.get("__oclc_wavefrontsize64")
    if setting and setting.name == "llvm.mlir.global" and setting.attributes.get("value"):
        return {_WAVE: 64}
    if setting and (setting.regions[0].blocks or "value" in setting.attributes):  # the device library is set to wave32
        return {}
    if any(
        map(
            _reads_last_lane,
            (op for symbol in symbols.values() for block in symbol.regions[0].blocks for op in block.ops),
        )
    ):
        return {_WAVE: 64, ASSUMED_WAVE: UNIT}
    return {ASSUMED_WAVE: UNIT} if from_iree else {}


def _reads_last_lane(op: Op) -> bool:
    lane = op.operands[-1].op if op.name == "rocdl.readlane" and op.operands else None
    return lane is not None and lane.attributes.get("value") == _LAST_LANE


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
    return None
