"""hal, util, flow and stream, as far as they occur in and around dispatches. Host code is left unread."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from simgpu.ir.attributes import Attribute, Integer
from simgpu.ir.core import Region
from simgpu.ir.mlir.elements import Draft, Element, Name, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.arith import type_of_value
from simgpu.ir.mlir.forms.func import FUNCTION, RETURN, with_region
from simgpu.ir.mlir.kinds import (
    ANY,
    SIZE,
    STRING,
    SYMBOL,
    VISIBILITY,
    bits,
    flag,
    keyword,
    list_of,
    stripped,
)
from simgpu.ir.mlir.parser import Parser
from simgpu.ir.mlir.spelling import type_text
from simgpu.ir.types import INDEX, Type

if TYPE_CHECKING:
    from simgpu.ir.mlir.reader import Reader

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
            if reader.at("{%"):
                sizes.extend(reader.enclosed("{", reader.use))
            return type

        draft.types[self.variable] = reader.separated(sized) if reader.at_type() else []

    def write(self, sheet: Sheet) -> str:
        sizes, texts = sheet.groups[self.group], []
        for text in map(type_text, sheet.types[self.variable]):
            count = text.partition(",")[0].count("?")
            texts.append(f"{text}{{{sheet.printer.names(sizes[:count])}}}" if count else text)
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


def _read_flags(parser: Parser) -> str:
    return parser.string() if parser.at('"') else parser.word()


def _finish_export(draft: Draft) -> None:
    with_region(draft)
    draft.attributes.setdefault("sym_name", draft.attributes["function_ref"].name)


def _two_regions(draft: Draft) -> None:
    draft.regions += [Region() for _ in range(2 - len(draft.regions))]


def _finish_util_function(draft: Draft) -> None:
    with_region(draft)
    if results := draft.attributes["function_type"].results:
        draft.attributes.setdefault("tied_operands", (Integer(-1, INDEX),) * len(results))


def _prepare_util_function(sheet: Sheet) -> None:
    if set(sheet.attributes.pop("tied_operands", ())) - {-1}:
        raise ValueError("only the generic form is written with tied results")


_FLAGS = bits(
    {"None": 0, "ReadOnly": 1, "Indirect": 2},
    lambda words: words[0] if len(words) == 1 else f'"{"|".join(words)}"',
    _read_flags,
)
_SYMBOL = "`$sym_visibility` $sym_name"
_COUNT = "@Arguments -> (index, index, index) @Body"
_EXPORT = f"{_SYMBOL} `ordinal($ordinal)` layout($layout)"
_SUBSPAN = "binding($binding) `alignment($alignment)` `offset(%offset)` `flags($descriptor_flags)` {} : R`{%sizes}`"

# fmt: off
form("hal.interface.binding.subspan", f"layout($layout) {_SUBSPAN}", "offset?:index sizes*:index -> R",
     layout=_LAYOUT, binding=SIZE, alignment=SIZE, descriptor_flags=_FLAGS)
old_form("hal.interface.binding.subspan", f"`layout($layout)` set($set) binding($binding) `type($descriptor_type)` "
         f"{_SUBSPAN.partition(' ')[2]}", set=SIZE, descriptor_type=keyword("hal.descriptor_type"))
form("hal.interface.constant.load", "layout($layout) ordinal($ordinal) `alignment($alignment)` `values($values)` {} : R",
     "-> R", layout=_LAYOUT, ordinal=SIZE, alignment=SIZE, values=ANY)
old_form("hal.interface.constant.load", "[$ordinal] `alignment($alignment)` `values($values)` {} : R")
form("hal.interface.workgroup.id interface.workgroup.count interface.workgroup.size",
     "[$dimension] `upper_bound $upper_bound` {} : R", "-> R", dimension=SIZE, upper_bound=SIZE)
form("hal.executable", f"{_SYMBOL} {{attributes}} @Body(hal.executable_end)", **FUNCTION)
form("hal.executable.variant", f"{_SYMBOL} target($target) `objects($objects)` `sources($sources)` {{attributes}} "
     "@Body(hal.executable.variant_end)", **FUNCTION, target=stripped("hal.executable.target"), objects=ANY, sources=ANY)
form("hal.executable.export", f"{_EXPORT} `count{_COUNT}` {{<>}} {{attributes}}", "", _two_regions,
     **FUNCTION, ordinal=SIZE, layout=replace(_LAYOUT, write=ANY.write),
     workgroup_size=ANY, subgroup_size=SIZE, workgroup_local_memory=SIZE)
old_form("hal.executable.export", f"{_EXPORT} {{attributes}} @Body")
form("hal.executable_end executable.variant_end flow.executable_end stream.executable.end", "{}")
form("hal.return util.return flow.return stream.return", *RETURN)
form("hal.tensor.import", "`on($affinity)` `wait(%fence) =>` `$consume` %src `$name` `offset(%offset)` : SRC -> "
     "@Encoding(target_encoding,R)`{%sizes}` {attributes}", "src sizes*:index offset?:index fence? -> R",
     affinity=ANY, consume=flag("consume"), name=STRING)
form("hal.tensor.export", "`on($affinity)` %src `$name` : @Encoding(source_encoding,SRC)`{%sizes}` -> R {attributes}",
     "src sizes*:index -> R", affinity=ANY, name=STRING)

form("util.func", f"{_SYMBOL}@Signature {{attributes}} `@Body`", "", _finish_util_function, _prepare_util_function, **FUNCTION)
form("util.call", "$callee(%args) {} : (ARGS*) -> @Results", "args* -> R*", callee=SYMBOL)
form("util.assume.int", "@Assumptions : R* {}", "values*:R -> R*")
form("util.optimization_barrier", "{} `%values : R*`", "values*:R -> R*")
form("util.unfoldable_constant", "{} $value", "-> R", type_of_value, value=ANY)
form("util.align", "%a, %b {} : T", "a:T b:T -> T")

form("flow.executable", f"{_SYMBOL} {{attributes}} @Body(flow.executable_end)", **FUNCTION)
form("stream.executable", f"{_SYMBOL} {{attributes}} @Body(stream.executable.end)", **FUNCTION)
form("flow.executable.export stream.executable.export", f"`$sym_visibility` $function_ref `as($sym_name)` `workgroups{_COUNT}` "
     "{attributes}", "", _finish_export, sym_visibility=VISIBILITY, function_ref=SYMBOL, sym_name=STRING)
form("flow.dispatch.region", f"`[%workload]` `-> (@Sized(R,sizes))` {{attributes}} @Body `count@Arguments(1) -> (index, index, index) @Body(,1)`",
     "sizes*:index workload*:index -> R*", _two_regions)
form("flow.tensor.tie_shape", "%src : SRC`{%sizes}` {attributes}", "src sizes*:index -> SRC")
form("flow.tensor.reshape flow.tensor.bitcast", "%src : SRC`{%from}` -> R`{%to}` {attributes}", "src from*:index to*:index -> R")
form("flow.dispatch.workgroup.id dispatch.workgroup.count dispatch.workgroup.size stream.dispatch.workgroup.id "
     "stream.dispatch.workgroup.count stream.dispatch.workgroup.size", "[$dimension] {} : R", "-> R", dimension=SIZE)
form("flow.dispatch.tie_shape", "%src : SRC`{%sizes}` {}", "src sizes*:index -> SRC")
form("stream.binding.subspan", "%binding[%offset] {attributes} : BINDING -> R`{%sizes}`", "binding offset:index sizes*:index -> R")
