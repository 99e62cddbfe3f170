"""hal, util, flow and stream, as far as they occur in and around dispatches. Host code is left unread."""

from __future__ import annotations

from dataclasses import dataclass, replace

from simgpu.ir.attributes import Attribute, Integer, Symbol
from simgpu.ir.core import Region
from simgpu.ir.mlir.elements import Arguments, Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms import scf  # noqa: F401  (its elements)
from simgpu.ir.mlir.forms.arith import type_of_value
from simgpu.ir.mlir.forms.func import RETURN, with_region
from simgpu.ir.mlir.kinds import (
    ANY,
    NAME,
    SIZE,
    STRING,
    SYMBOL,
    TYPE,
    VISIBILITY,
    bits,
    flag,
    keyword,
    list_of,
    stripped,
)
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name
from simgpu.ir.mlir.spelling import type_text
from simgpu.program.types import INDEX, Type

_ASSUMPTION = stripped("util.int.assumption")
_LAYOUT = stripped("hal.pipeline.layout")


@directive
class Assumptions(Element):
    """`%a<umin = 0>, %b[<udiv = 2>, <udiv = 4>]`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        def assumed() -> tuple[Name, Attribute]:
            return reader.use(), list_of(_ASSUMPTION).read(reader) if reader.at("[") else (_ASSUMPTION.read(reader),)

        pairs = reader.separated(assumed)
        draft.groups["values"] = [name for name, _ in pairs]
        draft.attributes["assumptions"] = tuple(assumptions for _, assumptions in pairs)

    def write(self, sheet: Sheet) -> str:
        return ", ".join(
            sheet.printer.names([value])
            + (_ASSUMPTION.write(row[0]) if len(row) == 1 else list_of(_ASSUMPTION).write(row))
            for value, row in zip(sheet.groups["values"], sheet.attributes.pop("assumptions"), strict=True)
        )


@directive
@dataclass
class Sized(Element):
    """`tensor<?x4xf32>{%rows}, ...`: types, each with the values of its dynamic sizes."""

    variable: str
    group: str

    def read(self, reader: Reader, draft: Draft) -> None:
        sizes = draft.groups[self.group] = []

        def sized() -> Type:
            type = reader.type()
            sizes.extend(reader.sizes())
            return type

        draft.types[self.variable] = reader.separated(sized) if reader.at_type() else []

    def write(self, sheet: Sheet) -> str:
        sizes, texts = sheet.groups.get(self.group, []), []
        for text in map(type_text, sheet.types[self.variable]):
            count = text.partition(",")[0].count("?")
            texts.append(f"{text}{{{sheet.printer.names(sizes[:count])}}}" if count and sizes else text)
            sizes = sizes[count:]
        return ", ".join(texts)


@directive
class Encoding(Element):
    """`type` or `encoding as type`, of a tensor that is imported or exported."""

    def __init__(self, attribute: str, variable: str) -> None:
        self.attribute, self.variable = attribute, variable

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.attributes[self.attribute] = encoding = reader.type()
        draft.types[self.variable] = reader.type() if reader.accept_word("as") else encoding

    def write(self, sheet: Sheet) -> str:
        encoding, type = sheet.attributes.pop(self.attribute), sheet.types[self.variable]
        return f"{encoding} as {type}" if encoding != type else str(type)


@directive
class Dispatched(Element):
    """`(types) -> (types)`, with their sizes. A result may be tied to an operand: `%a`, or `%a as type`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        reader.expect("(")
        Sized("ARGS", "argument_sizes").read(reader, draft)
        reader.expect(")")
        reader.expect("->")
        operands = {name[0]: at for at, name in enumerate(draft.groups["args"][: len(draft.types["ARGS"])])}
        draft.groups["sizes"] = []

        def result() -> tuple[int, Type]:
            tied = reader.use() if reader.at("%") else None
            if tied and tied[0] not in operands:
                raise reader.fail(f"{tied[0]} is not an operand", tied.start())
            tie = operands[tied[0]] if tied else -1
            type = draft.types["ARGS"][tie] if tied and not reader.accept_word("as") else reader.type()
            draft.groups["sizes"] += reader.sizes()
            return tie, type

        results = reader.enclosed("(", result) if reader.at("(") else [result()]
        draft.types["R"] = [type for _, type in results]
        if results:
            draft.attributes["tied_operands"] = tuple(Integer(tie, INDEX) for tie, _ in results)

    def write(self, sheet: Sheet) -> str:
        results = Sized("R", "sizes").write(sheet)
        results = results if len(sheet.op.results) == 1 else f"({results})"
        return f"({Sized('ARGS', 'argument_sizes').write(sheet)}) -> {results}"


@directive
class EntryPoints(Element):
    """`@a::@b`, or several in braces."""

    places = ("entry_points",)

    def read(self, reader: Reader, draft: Draft) -> None:
        several = reader.enclosed("{", reader.attribute) if reader.at("{") else [SYMBOL.read(reader)]
        draft.attributes["entry_points"] = tuple(several)

    def write(self, sheet: Sheet) -> str:
        (entry,) = sheet.attributes.pop("entry_points")
        return SYMBOL.write(entry)


@directive
class Visibility(Element):
    """IREE writes `public`, though it need not."""

    places = ("sym_visibility",)

    def read(self, reader: Reader, draft: Draft) -> None:
        if not reader.at("@"):
            draft.attributes["sym_visibility"] = VISIBILITY.read(reader)

    def write(self, sheet: Sheet) -> str:
        return str(sheet.attributes.pop("sym_visibility", "public"))


@directive
class Condition(Element):
    """`(%device: !hal.device) -> i1 {...}`, of an export."""

    def read(self, reader: Reader, draft: Draft) -> None:
        arguments = reader.enclosed("(", reader.argument)
        reader.expect("->")
        draft.types["condition"] = reader.type()
        draft.regions.append(reader.region(draft.name, arguments))

    def write(self, sheet: Sheet) -> str:
        return f"{Arguments('1').write(sheet)} -> i1 {sheet.printer.region(sheet.op, sheet.op.regions[1])}"

    def is_present(self, sheet: Sheet) -> bool:
        return Arguments("1").is_present(sheet)


def _hide_result_type(sheet: Sheet) -> None:
    if not isinstance(sheet.attributes["value"], Symbol):
        del sheet.types["R"]


def _read_flags(parser: Parser) -> str:
    return parser.string() if parser.at('"') else parser.word()


def _finish_export(draft: Draft) -> None:
    with_region(draft)
    draft.attributes.setdefault("sym_name", draft.attributes["function_ref"].name)


def _two_regions(draft: Draft) -> None:
    draft.regions += [Region() for _ in range(2 - len(draft.regions))]


def _hide_no_ties(sheet: Sheet) -> None:
    if set(sheet.attributes.pop("tied_operands", ())) - {-1}:
        raise ValueError("only the generic form is written with tied results")


def _prepare_export(sheet: Sheet) -> None:
    if sheet.attributes["sym_name"] == sheet.attributes["function_ref"].name:
        del sheet.attributes["sym_name"]


def _finish_hal_export(draft: Draft) -> None:
    """The region that counts workgroups is the first, though it is written after the condition."""
    if draft.types.get("condition"):
        draft.regions = [*(draft.regions[1:] or [Region()]), draft.regions[0]]
    _two_regions(draft)


_FLAGS = bits(
    {"None": 0, "ReadOnly": 1, "Indirect": 2},
    lambda words: words[0] if len(words) == 1 else f'"{"|".join(words)}"',
    _read_flags,
)
_PUBLIC = VISIBILITY.defaults_to("public")
_NAMED = {"sym_visibility": _PUBLIC, "sym_name": NAME}
_SYMBOL = "@Visibility $sym_name"
_COUNT = "@Arguments -> (index, index, index) @Body"
_EXPORT = f"{_SYMBOL} `ordinal($ordinal)` layout($layout)"
_SUBSPAN = "binding($binding) `alignment($alignment)` `offset(%offset)` `flags($descriptor_flags)` {} : R`{%sizes}`"
_DISPATCH = "workload*:index args* argument_sizes*:index sizes*:index -> R*"

# fmt: off
form("hal.interface.binding.subspan", f"layout($layout) {_SUBSPAN}", "offset?:index sizes*:index -> R",
     layout=_LAYOUT, binding=SIZE, alignment=SIZE, descriptor_flags=_FLAGS)
old_form("hal.interface.binding.subspan", f"`layout($layout)` set($set) binding($binding) `type($descriptor_type)` "
         f"{_SUBSPAN.partition(' ')[2]}", set=SIZE, descriptor_type=keyword("hal.descriptor_type"))
form("hal.interface.constant.load",
     "layout($layout) ordinal($ordinal) `alignment($alignment)` `values($values)` {} : R", "-> R", layout=_LAYOUT,
     ordinal=SIZE, alignment=SIZE, values=ANY)
old_form("hal.interface.constant.load", "[$ordinal] `alignment($alignment)` `values($values)` {} : R")
form("hal.interface.workgroup.id interface.workgroup.count interface.workgroup.size",
     "[$dimension] `upper_bound $upper_bound` {} : R", "-> R", dimension=SIZE, upper_bound=SIZE)
form("hal.executable", f"{_SYMBOL} {{attributes}} @Body(hal.executable_end)", **_NAMED)
form("hal.executable.variant", f"{_SYMBOL} target($target) `objects($objects)` `sources($sources)` {{attributes}} "
     "@Body(hal.executable.variant_end)", **_NAMED, target=stripped("hal.executable.target"), objects=ANY, sources=ANY)
form("hal.executable.export", f"{_EXPORT} `condition@Condition` `fallback($condition_fallback)` `count{_COUNT}` {{<>}} "
     "{attributes}", "", _finish_hal_export, condition_fallback=SYMBOL, source_locs=ANY,
     **_NAMED, ordinal=SIZE, layout=replace(_LAYOUT, write=ANY.write),
     workgroup_size=ANY, subgroup_size=SIZE, workgroup_local_memory=SIZE)
old_form("hal.executable.export", f"{_EXPORT} {{attributes}} @Body")
form("hal.executable_end executable.variant_end flow.executable_end stream.executable.end", "{}")
form("hal.return util.return flow.return stream.return", *RETURN)
form("hal.tensor.import", "`on($affinity)` `wait(%fence) =>` `$consume` %src `$name` `offset(%offset)` : SRC -> "
     "@Encoding(target_encoding,R)`{%sizes}` {attributes}", "src sizes*:index offset?:index fence? -> R",
     affinity=ANY, consume=flag("consume"), name=STRING)
form("hal.tensor.export", "`on($affinity)` %src `$name` : @Encoding(source_encoding,SRC)`{%sizes}` -> R {attributes}",
     "src sizes*:index -> R", affinity=ANY, name=STRING)
form("hal.tensor.barrier", "join(%values : R*) => %fence : FENCE {attributes}", "values*:R fence -> R*")
form("hal.tensor.alias", "`on($affinity)` `wait(%fence) =>` %src : SRC`{%sizes}` to %storage : STORAGE {attributes}",
     "src sizes*:index storage fence? -> SRC", affinity=ANY)

form("util.func", f"{_SYMBOL}@Signature {{attributes}} `@Body`", "", with_region, _hide_no_ties, **_NAMED)
form("util.call", "$callee(%args) {} : @Dispatched", "args* -> R*", None, _hide_no_ties, callee=SYMBOL)
form("util.hoistable_conversion",
     "$tag inverts($inverseTag) @Carried : (INITS*) -> @Results@Declare(INITS) {attributes} "
     "@Body", "inits* -> R*", tag=STRING, inverseTag=STRING)
form("util.global", "@Visibility `$is_mutable` $sym_name {<>} `= $initial_value` `: $type`", **_NAMED,
     is_mutable=flag("mutable"), initial_value=ANY, type=TYPE, inlining_policy=ANY)
form("util.initializer", "{attributes} @Body")
form("util.global.load", "`$is_immutable` $global {} : R", "-> R", is_immutable=flag("immutable"), **{"global": SYMBOL})
form("util.global.store", "%value, $global {} : VALUE", "value", **{"global": SYMBOL})
form("util.assume.int", "@Assumptions : R* {}", "values*:R -> R*")
form("util.optimization_barrier", "{} `%values : R*`", "values*:R -> R*")
form("util.unfoldable_constant", "{} $value `: R`", "-> R", type_of_value, _hide_result_type, value=ANY)
form("util.align", "%a, %b {} : T", "a:T b:T -> T")

form("flow.executable", f"{_SYMBOL} {{attributes}} @Body(flow.executable_end)", **_NAMED)
form("stream.executable", f"{_SYMBOL} {{attributes}} @Body(stream.executable.end)", **_NAMED)
form("flow.executable.export stream.executable.export",
     f"@Visibility $function_ref `as($sym_name)` `workgroups{_COUNT}` "
     "{attributes}", "", _finish_export, _prepare_export, sym_visibility=_PUBLIC, function_ref=SYMBOL, sym_name=STRING)
form("flow.dispatch.region",
     "`[%workload]` `-> (@Sized(R,sizes))` {attributes} @Body `count@Arguments(1) -> (index, index, index) "
     "@Body(,1)`", "sizes*:index workload*:index -> R*", _two_regions)
form("flow.dispatch.workgroups", "`[%workload]`(%args) : @Dispatched {attributes} =@Newline@Arguments @Body "
     "`count@Arguments(1) -> (index, index, index) @Body(,1)`", _DISPATCH, _two_regions, _hide_no_ties)
form("flow.dispatch", "@EntryPoints`[%workload]`(%args) {} : @Dispatched", _DISPATCH, None, _hide_no_ties)
form("hal.executable.constant.load", "$key {} : R", "-> R", key=STRING)
form("flow.tensor.splat", "%value : R`{%sizes}` {attributes}", "value:element(R) sizes*:index -> R")
form("flow.tensor.empty flow.tensor.alloca", ": R`{%sizes}` {attributes}", "sizes*:index -> R")
form("flow.tensor.clone", "%src : SRC`{%sizes}` {attributes}", "src sizes*:index -> SRC")
form("flow.tensor.constant", "{attributes} $value", "-> R", type_of_value, value=ANY)
form("flow.tensor.load", "%src`[%at]` : SRC`{%sizes}` {attributes}", "src sizes*:index at*:index -> element(SRC)")
form("flow.tensor.store", "%value, %dst`[%at]` : DST`{%sizes}` {attributes}",
     "value:element(DST) dst sizes*:index at*:index -> DST")
form("flow.tensor.slice", "%src[%at for %lengths] : SRC`{%from}` -> R`{%to}` {attributes}",
     "src from*:index at*:index lengths*:index to*:index -> R")
form("flow.tensor.update", "%src, %dst[%at] : SRC`{%from}` -> `%dst as` DST`{%to}` {attributes}",
     "dst to*:index at*:index src from*:index -> DST")
form("hal.buffer_view.dim", "<%view : VIEW>[$index] : R {attributes}", "view -> R", index=SIZE)
form("flow.tensor.tie_shape", "%src : SRC`{%sizes}` {attributes}", "src sizes*:index -> SRC")
form("flow.tensor.reshape flow.tensor.bitcast", "%src : SRC`{%from}` -> R`{%to}` {attributes}",
     "src from*:index to*:index -> R")
form("flow.dispatch.workgroup.id dispatch.workgroup.count dispatch.workgroup.size stream.dispatch.workgroup.id "
     "stream.dispatch.workgroup.count stream.dispatch.workgroup.size", "[$dimension] {} : R", "-> R", dimension=SIZE)
form("flow.dispatch.tie_shape", "%src : SRC`{%sizes}` {}", "src sizes*:index -> SRC")
form("stream.binding.subspan", "%binding[%offset] {attributes} : BINDING -> R`{%sizes}`",
     "binding offset:index sizes*:index -> R")
