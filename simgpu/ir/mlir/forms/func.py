"""builtin, func and cf, and the signatures and switches that other dialects share."""

from __future__ import annotations

from dataclasses import dataclass

from simgpu.ir.attributes import Attribute, Dense, DenseArray, Integer
from simgpu.ir.core import Block, Region
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form
from simgpu.ir.mlir.kinds import ANY, ARRAY32, NAME, PRESENT, STRING, SYMBOL, VISIBILITY
from simgpu.ir.mlir.numbers import number
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.spelling import entries_text, type_text
from simgpu.ir.types import FunctionType
from simgpu.program.types import I32, INDEX, IntegerType, Type, VectorType

Annotated = tuple[Type, dict[str, Attribute]]


@directive
@dataclass
class Signature(Element):
    """`(%a: i32 {attributes}) -> (f32 {attributes})`. That of a call goes to the types ARGS and R."""

    of: str = "function"
    places = ("arg_attrs", "res_attrs")

    def read(self, reader: Reader, draft: Draft) -> None:
        def result_type() -> Type:
            """One of `util.func` may be tied to an argument: `%arg0`, or `%arg0 as type`."""
            if not (reader.at("%") and draft.name == "util.func"):
                ties.append(-1)
                return reader.type()
            names, tied = [name[0] for name, _ in draft.arguments], reader.use()
            if tied[0] not in names:
                raise reader.fail(f"{tied[0]} is not an argument", tied.start())
            ties.append(names.index(tied[0]))
            return reader.type() if reader.accept_word("as") else draft.arguments[ties[-1]][1]

        def annotated() -> Annotated:
            return result_type(), reader.dictionary() if reader.at_dictionary() else {}

        def argument() -> Annotated:
            if reader.accept("..."):
                return FunctionType((), ()), {"...": True}
            name = reader.new_name() if reader.at("%") else None
            if name:
                reader.expect(":")
            type, attributes = annotated()
            reader.skip_location()
            if name:
                draft.arguments.append((name, type))
            return type, attributes

        ties: list[int] = []
        inputs = reader.enclosed("(", argument)
        if inputs and "..." in inputs[-1][1]:
            inputs.pop()
            draft.attributes["simgpu.variadic"] = True
        results: list[Annotated] = []
        if reader.accept("->"):
            if reader.at("("):
                results = reader.enclosed("(", annotated)
            else:
                results = reader.separated(lambda: (result_type(), {}))
        if results and draft.name == "util.func":
            draft.attributes["tied_operands"] = tuple(Integer(tie, INDEX) for tie in ties[-len(results) :])
        for name, entries in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(attributes for _, attributes in entries):
                draft.attributes[name] = tuple(attributes for _, attributes in entries)
        input_types, result_types = [type for type, _ in inputs], [type for type, _ in results]
        if self.of == "call":
            draft.types |= {"ARGS": input_types, "R": result_types}
        else:
            draft.attributes["function_type"] = FunctionType(tuple(input_types), tuple(result_types))

    def write(self, sheet: Sheet) -> str:
        def annotated(types: list[Type], name: str) -> list[str]:
            entries = sheet.attributes.pop(name, None) or [{}] * len(types)
            return [
                type_text(type) + (f" {{{entries_text(entry)}}}" if entry else "")
                for type, entry in zip(types, entries, strict=True)
            ]

        if self.of == "call":
            type = FunctionType(tuple(sheet.types["ARGS"]), tuple(sheet.types["R"]))
        else:
            type = sheet.attributes.pop("function_type")
        inputs, results = annotated(list(type.inputs), "arg_attrs"), annotated(list(type.results), "res_attrs")
        if self.of != "call" and sheet.op.regions and sheet.op.regions[0].blocks:
            names = [sheet.printer.introduce([argument]) for argument in sheet.op.body.arguments]
            inputs = [f"{name}: {text}" for name, text in zip(names, inputs)]
        if sheet.attributes.pop("simgpu.variadic", False):
            inputs.append("...")
        if len(results) == 1 and not results[0].startswith("(") and not results[0].endswith("}"):
            return f"({', '.join(inputs)}) -> {results[0]}"
        return f"({', '.join(inputs)})" + (f" -> ({', '.join(results)})" if results or self.of == "call" else "")


@directive
class Cases(Element):
    """The default and the cases of `cf.switch` (`default: ^a, 1: ^b`), or the cases of `llvm.switch`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        flag, sizes = draft.types["FLAG"], []
        values: list[int | float] = []
        if not isinstance(flag, IntegerType):
            raise reader.fail(f"cannot switch on {flag}")
        draft.groups["cases"], draft.types["CASES"] = [], []
        while not reader.at("]"):
            if values or draft.name == "cf.switch":
                reader.expect(",")
            start, text = reader.position, str(reader.integer())
            values.append(reader.within(start, lambda: number(text, flag)))  # noqa: B023
            reader.expect(":")
            block, names, types = reader.successor()
            draft.successors.append(block)
            draft.groups["cases"] += names
            draft.types["CASES"] += types
            sizes.append(len(names))
        draft.attributes["case_operand_segments"] = DenseArray(sizes, I32)
        if values:
            draft.attributes["case_values"] = Dense(tuple(values), VectorType((len(values),), flag))

    def write(self, sheet: Sheet) -> str:
        sizes = sheet.attributes.pop("case_operand_segments", ())
        values = sheet.attributes.pop("case_values").elements if sizes else ()
        operands, cases = sheet.groups["cases"], []
        for value, block, size in zip(values, sheet.op.successors[1:], sizes, strict=True):
            cases.append(f"\n{sheet.printer.indent}  {value:d}: {sheet.printer.successor(block, operands[:size])}")
            operands = operands[size:]
        return "," * (bool(cases) and sheet.op.name == "cf.switch") + ",".join(cases) + f"\n{sheet.printer.indent}"


def with_region(draft: Draft) -> None:
    """A declaration has a region all the same, with no block."""
    draft.regions = draft.regions or [Region()]


def with_block(draft: Draft) -> None:
    draft.regions[0].blocks = draft.regions[0].blocks or [Block()]


def _indirect_call(draft: Draft) -> None:
    draft.types["CALLEE"] = FunctionType(tuple(draft.types["ARGS"]), tuple(draft.types["R"]))


FUNCTION = {"sym_visibility": VISIBILITY, "sym_name": NAME}
RETURN = "{} `%values : VALUES*`", "values*"
BRANCH = "@Successor(values) {}", "values*"
CONDITIONAL = "%if `weights($branch_weights)`, @Successor(yes), @Successor(no,1) {}", "if:i1 yes* no*"

# fmt: off
form("builtin.module", "`$sym_name` {attributes} @Body", "", with_block, sym_name=NAME)
form("builtin.unrealized_conversion_cast", "`%values : VALUES*` to R* {}", "values* -> R*")

form("func.func", "`$sym_visibility` $sym_name@Signature {attributes} `@Body`", "", with_region, **FUNCTION)
form("func.return", *RETURN)
form("func.call", "$callee(%args) {<>} : (ARGS*) -> @Results", "args* -> R*",
     callee=SYMBOL, arg_attrs=ANY, res_attrs=ANY, no_inline=PRESENT)
form("func.call_indirect", "%callee(%args) {} : (ARGS*) -> @Results", "callee args* -> R*", _indirect_call)
form("func.constant", "{} $value : R", "-> R", value=SYMBOL)

form("cf.br", *BRANCH)
form("cf.cond_br", *CONDITIONAL, branch_weights=ARRAY32)
form("cf.assert", "%if, $msg {}", "if:i1", msg=STRING)
form("cf.switch", "%flag : FLAG, [@Newline()default: @Successor(default)@Cases] {}", "flag default* cases*")
