"""affine."""

from __future__ import annotations

from dataclasses import dataclass

from simgpu.ir.affine import AffineMap, Dim, Expr, IntegerSet, Sym
from simgpu.ir.attributes import Dense
from simgpu.ir.core import Value
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.func import RETURN
from simgpu.ir.mlir.forms.memref import PREFETCH
from simgpu.ir.mlir.forms.scf import with_else
from simgpu.ir.mlir.kinds import ARRAY64, INT64, SIZE, flag
from simgpu.ir.mlir.maps import ExpressionReader, expression_text
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name
from simgpu.ir.mlir.spelling import attribute_text
from simgpu.ir.types import TensorType
from simgpu.program.types import I32


@directive
@dataclass
class Applied(Element):
    """`affine_map<...>(%dims)[%symbols]`, or the same with a set."""

    attribute: str
    group: str

    def read(self, reader: Reader, draft: Draft) -> None:
        start, value = reader.position, reader.attribute()
        if not isinstance(value, IntegerSet if draft.name == "affine.if" else AffineMap):
            raise reader.fail("expected an affine map or set", start)
        dims = reader.enclosed("(", reader.use)
        symbols = reader.enclosed("[", reader.use) if reader.at("[") else []
        if len(dims) + len(symbols) != value.dims + value.symbols:
            raise reader.fail(f"it needs {value.dims} dimensions and {value.symbols} symbols", start)
        draft.attributes[self.attribute], draft.groups[self.group] = value, dims + symbols

    def write(self, sheet: Sheet) -> str:
        value, operands, names = sheet.attributes.pop(self.attribute), sheet.groups[self.group], sheet.printer.names
        symbols = f"[{names(operands[value.dims :])}]" if value.symbols else ""
        return f"{attribute_text(value)}({names(operands[: value.dims])}){symbols}"


@directive
@dataclass
class Bound(Applied):
    """A loop's bound: a number, a value, or the least or greatest result of a map."""

    extreme: str

    def read(self, reader: Reader, draft: Draft) -> None:
        reader.accept_word(self.extreme)
        if reader.at(("#", "affine_map")):
            super().read(reader, draft)
        elif reader.at("%"):
            draft.attributes[self.attribute], draft.groups[self.group] = AffineMap(0, 1, (Sym(0),)), [reader.use()]
        else:
            draft.attributes[self.attribute] = AffineMap(0, 0, (reader.integer(),))

    def write(self, sheet: Sheet) -> str:
        value = sheet.attributes[self.attribute]
        text = super().write(sheet)
        if len(value.results) > 1:
            return f"{self.extreme} {text}"
        if value == AffineMap(0, 1, (Sym(0),)):
            return sheet.names(self.group)
        return str(value.results[0]) if isinstance(value.results[0], int) and not sheet.groups[self.group] else text


class _InlineMap:
    """Reads expressions whose operands are written in place."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.dims: dict[str, Name] = {}
        self.symbols: dict[str, Name] = {}
        self.expression = ExpressionReader(reader, self._leaf).expression

    def finish(self, results: list[Expr]) -> tuple[AffineMap, list[Name]]:
        return AffineMap(len(self.dims), len(self.symbols), tuple(results)), [
            *self.dims.values(),
            *self.symbols.values(),
        ]

    def _leaf(self) -> Expr:
        is_symbol = self.reader.accept_word("symbol") and self.reader.accept("(")
        name, names = self.reader.use(), self.symbols if is_symbol else self.dims
        names.setdefault(name[0], name)
        if is_symbol:
            self.reader.expect(")")
        return (Sym if is_symbol else Dim)(list(names).index(name[0]))


@directive
@dataclass
class ParallelBounds(Element):
    """`(0, max(%i, 4))`: one map for all the counters, and how many of its results each has."""

    side: str
    extreme: str

    def read(self, reader: Reader, draft: Draft) -> None:
        def group() -> list[Expr]:
            return (
                reader.enclosed("(", inline.expression) if reader.accept_word(self.extreme) else [inline.expression()]
            )

        inline = _InlineMap(reader)
        groups = reader.enclosed("(", group)
        draft.attributes[f"{self.side}BoundsMap"], operands = inline.finish([expr for each in groups for expr in each])
        draft.attributes[f"{self.side}BoundsGroups"] = Dense(tuple(map(len, groups)), TensorType((len(groups),), I32))
        draft.groups["bounds"] = draft.groups.get("bounds", []) + operands
        draft.attributes |= {"steps": (1,) * len(groups), "reductions": ()}


@directive
@dataclass
class Listed(Element):
    """`(1, 2)` or `("addf", "muli")`."""

    attribute: str

    def read(self, reader: Reader, draft: Draft) -> None:
        draft.attributes[self.attribute] = tuple(reader.enclosed("(", reader.attribute))


@directive
class Subscripts(Element):
    """`[%i + 1, symbol(%n)]`: a map, with its operands written in place."""

    places = ("map",)

    def read(self, reader: Reader, draft: Draft) -> None:
        inline = _InlineMap(reader)
        draft.attributes["map"], draft.groups["at"] = inline.finish(reader.enclosed("[", inline.expression))

    def write(self, sheet: Sheet) -> str:
        value = sheet.attributes.pop("map")
        operands: list[Value] = sheet.groups["at"]

        def leaf(variable: Dim | Sym) -> str:
            if isinstance(variable, Dim):
                return sheet.printer.names([operands[variable.position]])
            return f"symbol({sheet.printer.names([operands[value.dims + variable.position]])})"

        return f"[{', '.join(expression_text(result, leaf) for result in value.results)}]"


def _linear_type(draft: Draft) -> None:
    if not draft.types["R"]:
        raise ValueError("the types of its results are missing")
    draft.types["LINEAR"] = draft.types["R"][0]


_BASIS = "(@Mixed(static_basis,basis))"

# fmt: off
form("affine.apply min max", "@Applied(map,values) {}", "values*:index -> index")
form("affine.delinearize_index", f"%linear into {_BASIS} {{}} : R*", "linear basis*:index -> R*", _linear_type,
     static_basis=ARRAY64)
form("affine.linearize_index", f"`$disjoint` [%values] by {_BASIS} {{}} : R", "values*:R basis*:index -> R",
     static_basis=ARRAY64, disjoint=flag("disjoint"))
form("affine.for", "@Counters = @Bound(lowerBoundMap,lower,max) to @Bound(upperBoundMap,upper,min) `step $step` "
     "`iter_args@Carried -> @Results(always)`@Declare @Body(affine.yield) {}",
     "lower*:index upper*:index inits*:R -> R*", step=SIZE.defaults_to(1))
form("affine.if", "@Applied(condition,values) `-> @Results` @Body(affine.yield) `else @Body(affine.yield,1)` {}",
     "values*:index -> R*", with_else)
old_form("affine.parallel", " (@Counters) = @ParallelBounds(lower,max) to @ParallelBounds(upper,min) "
         "`step @Listed(steps)` `reduce @Listed(reductions)` `-> @Results`@Declare(NONE) @Body(affine.yield) {}",
         "bounds*:index -> R*")
form("affine.load", "%src@Subscripts {} : SRC", "src at*:index -> element(SRC)", alignment=INT64)
form("affine.store", "%value, %dst@Subscripts {} : DST", "value:element(DST) dst at*:index", alignment=INT64)
form("affine.vector_load", "%src@Subscripts {} : SRC, R", "src at*:index -> R", alignment=INT64)
form("affine.vector_store", "%value, %dst@Subscripts {} : DST, VALUE", "value dst at*:index", alignment=INT64)
form("affine.prefetch", "%src@Subscripts, $isWrite, locality<$localityHint>, $isDataCache {} : SRC", "src at*:index",
     **PREFETCH)
form("affine.yield", *RETURN)
