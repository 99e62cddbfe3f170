"""The functions that print and assert, where a module only declares them. Linked in, they run as they are written."""

from collections.abc import Callable, Sequence
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.mlir.dialects.llvm.layout import is_pointer
from simgpu.frontends.mlir.module_flags import printf_formats
from simgpu.frontends.mlir.printing import constant_string, print_formatted
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.host import allocate_record, hostcall
from simgpu.hardware.pointers import moved
from simgpu.ir.core import Op
from simgpu.program import host, indices
from simgpu.program.buffers import NULL_ID
from simgpu.program.control import conditional, counted_loop, exit_early
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import Trap
from simgpu.program.types import I8, I32, I64, Type, VectorType
from simgpu.program.values import Datum, Pointer

_LETTERS: dict[Type, str] = {I32: "i", I64: "l"}
_WORDS = host.PAYLOAD_WORDS - 1  # of a message, in one call
_ASSERTION = b"%s:%u: %s: Device-side assertion `%s' failed.\n"  # as HIP's headers have it


def is_known(name: str) -> bool:
    return name in _FUNCTIONS


def call(op: Op, build: Translator, name: str, *arguments: Datum) -> list[Datum]:
    function, signature = _FUNCTIONS[name]
    given = "".join("p" if is_pointer(each.type) else _LETTERS.get(each.type, "?") for each in op.operands)
    if not (given.startswith(signature[:-1]) if signature.endswith("*") else given == signature):
        raise op.error(f"@{name} does not take those arguments")
    result = function(build, *arguments)
    return [] if result is None else [result]


def _send(build: Translator, descriptor: Value, words: Value, length: Value, *, ends: Value) -> Value:
    """Adds the first `length` of a vector of words to a message. Gives its next descriptor."""
    kept = indices.combine(build, Opcode.AND, descriptor, build.constant(~(_WORDS << host.LENGTH_SHIFT), I64))
    shifted = build.elementwise(Opcode.SHL, indices.resize(build, length, I64), build.constant(host.LENGTH_SHIFT, I64))
    flag = indices.select(build, ends, build.constant(host.ENDS, I64), build.constant(0, I64))
    descriptor = build.elementwise(Opcode.OR, build.elementwise(Opcode.OR, kept, shifted), flag)
    payload = build.move(Opcode.CONCATENATE, descriptor, words, type=VectorType((1 + words.shape[0],), I64))
    answer = hostcall(build, build.constant(host.PRINTF, I32), payload)
    return build.move(Opcode.EXTRACT, answer, type=I64, immediate=(0,))


def _is_set(build: Translator, flag: Value) -> Value:
    return indices.compare(build, "ne", flag, build.constant(0, flag.type))


def _begin(build: Translator, control: int = 0) -> Value:
    zero, one = build.constant(0, I32), build.constant(1, I32)
    return _append_args(build, build.constant(host.BEGINS, I64), one, build.constant(control, I64), zero)


def _append_args(build: Translator, descriptor: Value, count: Value, *rest: Value) -> Value:
    *words, is_last = rest
    vector = build.move(Opcode.CONCATENATE, *words, type=VectorType((len(words),), I64))
    return _send(build, descriptor, vector, count, ends=_is_set(build, is_last))


def _append_string(build: Translator, descriptor: Value, string: Pointer, length: Value, is_last: Value) -> Value:
    """Its length counts its null. A null pointer stands for an empty string."""
    is_null = indices.compare(build, "eq", string.buffer, build.constant(NULL_ID, I32))
    size = indices.select(build, is_null, build.constant(0), indices.to_index(build, length))
    end, piece = indices.combine(build, Opcode.UMAX, size, 1), 8 * _WORDS

    def send_piece(start: Value, descriptor: Value) -> list[Value]:
        places = indices.add(build, start, indices.iota(build, (piece,), 0))
        inside, type = indices.compare(build, "ult", places, size), VectorType((piece,), I8)
        octets = build.load(moved(build, string, places), type, mask=inside)
        words = build.repack(indices.select(build, inside, octets, build.zeros(type)), VectorType((_WORDS,), I64))
        left = indices.combine(build, Opcode.SUB, end, start)
        count = indices.combine(build, Opcode.UMIN, indices.ceil_divide(build, left, 8), _WORDS)
        ends = build.elementwise(Opcode.AND, _is_set(build, is_last), indices.compare(build, "ule", left, piece))
        return [_send(build, descriptor, words, count, ends=ends)]

    return counted_loop(build, build.constant(0), end, build.constant(piece), [descriptor], send_piece)[0]


def _size_of(build: Translator, string: Pointer) -> Value:
    """With its null."""
    if (text := constant_string(build, string)) is not None:
        return build.constant(len(text) + 1)

    def count() -> Sequence[Value]:
        loop, after = BasicBlock(), BasicBlock()
        build.jump(loop, [build.constant(0)])
        (at,) = build.enter(loop)
        following = [indices.add(build, at, 1)]
        build.branch(_is_set(build, build.load(moved(build, string, at), I8)), loop, after, following, following)
        return build.enter(after)

    return conditional(build, _is_set(build, string.buffer), count, lambda: [build.constant(0)])[0]


def _assert_fail(build: Translator, assertion: Pointer, file: Pointer, line: Value, function: Pointer) -> None:
    no, yes = build.constant(0, I32), build.constant(1, I32)
    descriptor, format = _begin(build, host.TO_STDERR), _ASSERTION + b"\0"
    words = [build.constant(int.from_bytes(format[at : at + 8], "little"), I64) for at in range(0, len(format), 8)]
    descriptor = _append_args(build, descriptor, build.constant(len(words), I32), *words, no)
    descriptor = _append_string(build, descriptor, file, _size_of(build, file), no)
    descriptor = _append_args(build, descriptor, yes, indices.resize(build, line, I64), no)
    descriptor = _append_string(build, descriptor, function, _size_of(build, function), no)
    _append_string(build, descriptor, assertion, _size_of(build, assertion), yes)
    trap(build)


def trap(build: Translator) -> None:
    build.add(Trap())
    exit_early(build)


def _printf(build: Translator, format: Pointer, *arguments: Datum) -> Value:
    """OpenCL's, before the backend has turned it into a record of the printf buffer. It gives 0."""
    if (text := constant_string(build, format)) is None:
        raise InputError("the format of this printf must be a constant")
    print_formatted(build, text, arguments)
    return build.constant(0, I32)


def _hostcall(build: Translator, service: Value, *words: Value) -> Value:
    return hostcall(build, service, build.move(Opcode.CONCATENATE, *words, type=VectorType((len(words),), I64)))


# With the types that each takes: i32, i64 or a pointer.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "__ockl_printf_begin": (lambda build, version: _begin(build), "l"),
    "__ockl_fprintf_stdout_begin": (_begin, ""),
    "__ockl_fprintf_stderr_begin": (lambda build: _begin(build, host.TO_STDERR), ""),
    **dict.fromkeys(("__ockl_printf_append_args", "__ockl_fprintf_append_args"), (_append_args, f"li{'l' * _WORDS}i")),
    **dict.fromkeys(("__ockl_printf_append_string_n", "__ockl_fprintf_append_string_n"), (_append_string, "lpli")),
    "__ockl_hostcall_preview": (_hostcall, f"i{'l' * host.PAYLOAD_WORDS}"),
    "__ockl_hostcall_internal": (lambda build, _, *rest: _hostcall(build, *rest), f"pi{'l' * host.PAYLOAD_WORDS}"),
    "__printf_alloc": (lambda build, size: allocate_record(build, printf_formats(build), size), "i"),
    "printf": (_printf, "p*"),
    "__assert_fail": (_assert_fail, "ppip"),
    "abort": (trap, ""),
}
