"""Branches, calls, traps and promises."""

from collections.abc import Sequence
from itertools import islice

from simgpu.errors import InputError
from simgpu.frontends.mlir import calls
from simgpu.frontends.mlir.assumptions import promise_defined, promised
from simgpu.frontends.mlir.call_graph import has_body, is_unread
from simgpu.frontends.mlir.dialects import cf, meaning_of, ub
from simgpu.frontends.mlir.dialects.llvm import library, memory, printing
from simgpu.frontends.mlir.dialects.llvm.layout import layout_of
from simgpu.frontends.mlir.dialects.llvm.storage import private
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.pointer_assumptions import is_aligned, is_not_null, is_plain, require_bytes
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.llvm.intrinsics import spelling_of
from simgpu.ir.verifier import verify
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I8, Type, VectorType
from simgpu.program.values import Datum

operation("llvm.br")(cf.jump)
operation("llvm.cond_br")(cf.branch)
operation("llvm.switch")(cf.switch)
operation("llvm.unreachable")(ub.unreachable)


@operation("llvm.intr.trap", "llvm.intr.ubsantrap")
def trap(op: Op, build: Translator, *_: Value) -> None:
    printing.trap(build)


@operation("llvm.call")
def call(op: Op, build: Translator, *arguments: Datum) -> Datum:
    if "callee" not in op.attributes:
        pointer, *passed = arguments
        return calls.call_through(op, build, pointer, lambda callee: _call(op, build, callee, passed))
    name = op.attributes["callee"].name
    if name.startswith("llvm."):
        return _intrinsic(op, build, name, arguments)
    callee = build.symbol(op.attributes["callee"])
    if not has_body(callee) and printing.is_known(name):
        return printing.call(op, build, name, *arguments)
    return _call(op, build, callee, arguments) if has_body(callee) else library.call(op, build, name, *arguments)


def _call(op: Op, build: Translator, callee: Op, arguments: Sequence[Datum]) -> list[Datum]:
    if is_unread(callee):
        build.translate(callee.body.ops)
    name, passed = callee.attributes["sym_name"], list(arguments)
    at_call = dict(enumerate(op.attributes.get("arg_attrs", ())))
    for position, attributes in enumerate(callee.attributes.get("arg_attrs", ())):
        unchecked = {key: value for key, value in attributes.items() if at_call.get(position, {}).get(key) != value}
        passed[position] = promised(build, passed[position], unchecked)
        if type := attributes.get("llvm.byval"):  # the callee has a copy of its own
            passed[position], octets = private(build, f"argument {position} of @{name}", type), _octets(type)
            memory.write(build, passed[position], memory.read(build, arguments[position], octets), octets)
    # A callee that never returns gives nothing.
    results = calls.call(build, callee, passed) or hint(op, build)
    return [promised(build, result, callee.attributes) for result in results]


@operation("llvm.unread")
def unread(op: Op, build: Translator) -> None:
    """What the reader of LLVM IR leaves in place of a body that it cannot read."""
    raise InputError(op.attributes["cause"], op.line)


@operation("llvm.call_intrinsic")
def call_intrinsic(op: Op, build: Translator, *arguments: Datum) -> Datum:
    count = op.attributes.get("operandSegmentSizes", [len(arguments)])[0]
    return _intrinsic(op, build, op.attributes["intrin"], arguments[:count])


@operation("llvm.intr.assume")
def assume(op: Op, build: Translator, condition: Value, *bundled: Datum) -> None:
    build.require(condition, kind="poison", message="the compiler's assumption does not hold")
    rest = iter(bundled if build.observed else ())
    for tag, size in zip(op.attributes.get("op_bundle_tags", ()), op.attributes.get("op_bundle_sizes", ())):
        if operands := list(islice(rest, size)):
            _assume_attribute(build, tag, *operands)


def _assume_attribute(build: Translator, tag: str, subject: Datum, *numbers: Datum) -> None:
    if tag == "noundef":
        promise_defined(build, subject)
    if not is_plain(subject) or not all(isinstance(number, Value) for number in numbers):
        return
    amount = build.fix(numbers[0]).integer if numbers else None
    if tag == "nonnull":
        build.require(is_not_null(build, subject), kind="poison", message="a pointer that is assumed `nonnull` is null")
    elif tag == "dereferenceable" and amount:
        require_bytes(build, subject, amount)
    elif tag == "align" and amount:
        start = indices.linear(build, (subject.offset,), *((indices.to_index(build, each), -1) for each in numbers[1:]))
        message = f"the pointer is not aligned to {amount} bytes, as is promised"
        build.require(is_aligned(build, subject._replace(offset=start), amount), kind="out-of-bounds", message=message)


@operation(
    "llvm.intr.expect",
    "llvm.intr.expect.with.probability",
    "llvm.intr.annotation",
    "llvm.intr.ptr.annotation",
    "llvm.intr.ssa.copy",
    "llvm.intr.arithmetic.fence",
    "llvm.intr.launder.invariant.group",
    "llvm.intr.strip.invariant.group",
)
def first_operand(op: Op, build: Translator, value: Datum, *_: Datum) -> Datum:
    return value


@operation(
    "llvm.intr.invariant.*",
    "llvm.intr.dbg.*",
    "llvm.intr.stacksave",
    "llvm.intr.stackrestore",
    "llvm.intr.var.annotation",
    "llvm.intr.fake.use",
    "llvm.intr.donothing",
    "llvm.intr.sideeffect",
    "llvm.intr.prefetch",
    "llvm.intr.debugtrap",
    "llvm.intr.is.constant",
)
def hint(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    """For the optimiser or a debugger. Zero is a valid answer from those that give one."""
    return [build.emit("llvm.mlir.zero", type=result.type) for result in op.results]


def _intrinsic(op: Op, build: Translator, intrinsic: str, arguments: tuple[Datum, ...]) -> Datum:
    spelling = spelling_of(intrinsic, len(arguments))
    operands, attributes = [], {name: op.attributes[name] for name in op.attributes.keys() & {"fastmathFlags"}}
    for parameter, argument, value in zip(spelling.parameters, arguments, op.operands):
        if parameter is None:
            operands.append(value)
        else:
            (attributes[parameter],) = immediates(op, [argument], parameter)
    inner = Op(spelling.name, operands, [ir.Value(result.type) for result in op.results], attributes, line=op.line)
    verify([inner] if meaning_of(inner.name) else [])
    build.translate([inner])
    return build.each(inner.results)


def _octets(type: Type) -> Type:
    return VectorType((layout_of(type).size,), I8)
