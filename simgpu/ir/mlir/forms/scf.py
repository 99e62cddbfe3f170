"""scf."""

from __future__ import annotations

from dataclasses import dataclass

from simgpu.ir.core import Region
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form
from simgpu.ir.mlir.forms.func import RETURN, with_block
from simgpu.ir.mlir.kinds import ARRAY64, flag
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name
from simgpu.program.types import INDEX


@directive
@dataclass
class Counters(Element):
    """`%i, %j`: the first arguments of a loop's body."""

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.groups["counters"] = reader.separated(reader.new_name) if reader.at("%") else []

    def write(self, sheet: Sheet) -> str:
        arguments = sheet.op.body.arguments
        return sheet.printer.introduce(arguments[: len(arguments) - len(sheet.groups.get("inits", ()))])


@directive
class Carried(Element):
    """`(%a = %x, %b = %y)`: the last arguments of a loop's body, with their first values."""

    def read(self, reader: Reader, draft: Draft) -> None:
        def assignment() -> tuple[Name, Name]:
            name = reader.new_name()
            reader.expect("=")
            return name, reader.use()

        pairs = reader.enclosed("(", assignment)
        draft.groups["carried"] = [name for name, _ in pairs]
        draft.groups["inits"] = [value for _, value in pairs]

    def write(self, sheet: Sheet) -> str:
        printer, inits = sheet.printer, sheet.groups["inits"]
        pairs = zip(sheet.op.body.arguments[-len(inits) :], inits, strict=True)
        return f"({', '.join(f'{printer.introduce([name])} = {printer.names([value])}' for name, value in pairs)})"

    def is_present(self, sheet: Sheet) -> bool:
        return bool(sheet.groups["inits"])


@directive
@dataclass
class Declare(Element):
    """Nothing is written here, but the types of the body's arguments are known by now."""

    carried_types: str = "R"

    def read(self, reader: Reader, draft: Draft) -> None:
        counter = draft.types.setdefault("T", INDEX)
        carried, types = draft.groups.get("carried", []), draft.types.get(self.carried_types, [])
        if len(carried) != len(types):
            raise reader.fail(f"{len(carried)} values are carried, but {len(types)} types are given")
        draft.arguments = [*((name, counter) for name in draft.groups.get("counters", ())), *zip(carried, types)]

    def write(self, sheet: Sheet) -> str:
        return ""


@directive
class SwitchRegions(Element):
    """`case 1 {...} default {...}`. The default is the first region."""

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.attributes["cases"] = cases = []
        while reader.accept_word("case"):
            cases.append(reader.integer())
            draft.regions.append(reader.region(draft.name))
        reader.expect_word("default")
        draft.regions.insert(0, reader.region(draft.name))
        for region in draft.regions:
            reader.terminate(region, "scf.yield")

    def write(self, sheet: Sheet) -> str:
        op, printer = sheet.op, sheet.printer
        labels = [*(f"case {case:d}" for case in op.attributes["cases"]), "default"]
        regions = zip(labels, [*op.regions[1:], op.regions[0]], strict=True)
        return "".join(f"\n{printer.indent}{label} {printer.region(op, region)}" for label, region in regions)


def with_else(draft: Draft) -> None:
    draft.regions += [Region()] * (2 - len(draft.regions))


def _hide_index(sheet: Sheet) -> None:
    if sheet.types["T"] == INDEX:
        del sheet.types["T"]


def _check_rank(draft: Draft) -> None:
    """`in (4, 8)` counts from 0, by 1."""
    rank = len(draft.groups["counters"])
    for name, default in (("staticLowerBound", 0), ("staticUpperBound", 0), ("staticStep", 1)):
        draft.attributes.setdefault(name, ARRAY64.normal([default] * rank))
        if len(draft.attributes[name]) != rank:
            raise ValueError("it needs a bound and a step for each counter")


def _hide_plain_counting(sheet: Sheet) -> None:
    if any(sheet.attributes.pop("staticLowerBound")) or set(sheet.attributes.pop("staticStep")) - {1}:
        raise ValueError("it does not count from 0, by 1")


_UPPER = "(@Mixed(staticUpperBound,upper))"
_SHARED = "`shared_outs@Carried -> @Results(always)`@Declare @Body(scf.forall.in_parallel) {}"
_FORALL = "lower*:index upper*:index step*:index inits*:R -> R*"
_BOUNDS = {"staticLowerBound": ARRAY64, "staticUpperBound": ARRAY64, "staticStep": ARRAY64}

# fmt: off
form("scf.for", "`$unsignedCmp` @Counters = %lower to %upper step %step `iter_args@Carried -> @Results(always)` ` : T`"
     "@Declare @Body(scf.yield) {}", "lower:T upper:T step:T inits*:R -> R*", None, _hide_index,
     unsignedCmp=flag("unsigned"))
form("scf.forall", f" (@Counters) in {_UPPER} {_SHARED}", _FORALL, _check_rank, _hide_plain_counting, **_BOUNDS)
form("scf.forall",
     f" (@Counters) = (@Mixed(staticLowerBound,lower)) to {_UPPER} step (@Mixed(staticStep,step)) {_SHARED}", _FORALL,
     _check_rank, **_BOUNDS)
form("scf.forall.in_parallel", "@Body {}", "", with_block)
form("scf.parallel", "`$unsignedCmp` (@Counters) = (%lower) to (%upper) step (%step) `init (%starts)` `-> @Results`"
     "@Declare(NONE) @Body(scf.reduce) {}", "lower*:index upper*:index step*:index starts*:R -> R*",
     unsignedCmp=flag("unsigned"))
form("scf.reduce", "(%values : VALUES*) @Body `, @Body(,1)` `, @Body(,2)` `, @Body(,3)` {}", "values*")
form("scf.reduce", "{}")
form("scf.reduce.return", "%value {} : VALUE", "value")
form("scf.if", "%if `-> @Results(always)` @Body(scf.yield) `else @Body(scf.yield,1)` {}", "if:i1 -> R*", with_else)
form("scf.while", "`@Carried` : (INITS*) -> @Results@Declare(INITS) @Body do @Body(,1) {attributes}", "inits* -> R*")
form("scf.condition", "(%if) {} `%values : VALUES*`", "if:i1 values*")
form("scf.execute_region", "`-> @Results` `$no_inline` @Body {}", "-> R*", no_inline=flag("no_inline"))
form("scf.index_switch", "%index {} `-> R*` @SwitchRegions", "index:index -> R*",
     None, lambda sheet: sheet.attributes.pop("cases"), cases=ARRAY64)
form("scf.yield", *RETURN)
