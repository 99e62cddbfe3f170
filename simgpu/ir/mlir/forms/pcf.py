"""pcf, IREE's parallel control flow."""

from __future__ import annotations

from simgpu.ir.attributes import Integer
from simgpu.ir.core import Region
from simgpu.ir.mlir.elements import Draft, Element, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.iree_runtime import Sized
from simgpu.ir.mlir.forms.memref import SLICE, SLICED, STATIC
from simgpu.ir.mlir.kinds import ANY, FALSE, INT64
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name


@directive
class Execute(Element):
    """`-> (%leading: type) execute(%ref = %init, %new)[%id: index] : (types) -> (results) {...}`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        def reference() -> tuple[Name, Name | None]:
            return reader.new_name(), reader.use() if reader.accept("=") else None

        leading = reader.enclosed("(", reader.argument) if reader.accept("->") else []
        reader.expect_word("execute")
        references = reader.enclosed("(", reference) if reader.at("(") else []
        indices = reader.enclosed("[", reader.argument)
        types, draft.types["R"] = [], []
        if reader.accept(":"):
            types = reader.enclosed("(", reader.type)
            reader.expect("->")
            reader.expect("(")
            Sized("R", "sizes").read(reader, draft)
            reader.expect(")")
        if not len(references) == len(types) == len(draft.types["R"]):
            raise reader.fail("it needs a type and a result for each reference")
        draft.groups["inits"] = [init for _, init in references if init]
        draft.attributes["is_tied"] = tuple(bool(init) for _, init in references)
        if draft.name == "pcf.generic":
            draft.regions = draft.regions or [Region()]
            draft.attributes |= {"num_leading_args": Integer(len(leading)), "num_index_args": Integer(len(indices))}
        arguments = [*leading, *zip((name for name, _ in references), types), *indices]
        draft.regions.append(reader.region(draft.name, arguments))


_PROPERTIES = {"scope": ANY, "is_tied": ANY, "sync_on_return": FALSE}

# fmt: off
old_form("pcf.generic", "`sync $sync_on_return` scope($scope) `initialize @Body` @Execute {}",
         "inits* sizes*:index -> R*", **_PROPERTIES, num_index_args=INT64, num_leading_args=INT64)
old_form("pcf.loop", "`sync $sync_on_return` scope($scope) count(%count) @Execute {}",
         "count*:index inits* sizes*:index -> R*", **_PROPERTIES)
form("pcf.alloc", "(%sizes) {} : R", "sizes*:index -> R")
form("pcf.write_slice", f"%src into %dst{SLICE} {{}} : SRC into DST", f"src dst {SLICED}", **STATIC)
form("pcf.read_slice get_memref", f"%src{SLICE} {{}} : SRC to R", f"src {SLICED} -> R", **STATIC)
form("pcf.br.cond_return", "%if @Successor(values) {}", "if:i1 values*")
form("pcf.yield", "{} %values : VALUES*", "values*")
form("pcf.return", "{}")
