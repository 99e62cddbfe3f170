"""gpu."""

from __future__ import annotations

from dataclasses import dataclass

from simgpu.ir.attributes import Integer
from simgpu.ir.mlir.elements import Draft, Element, Sheet, directive
from simgpu.ir.mlir.form import form, old_form
from simgpu.ir.mlir.forms.func import FUNCTION, RETURN, with_block
from simgpu.ir.mlir.kinds import (
    ANY,
    ARRAY32,
    INT32,
    INT64,
    NAME,
    PRESENT,
    SIZE,
    STRING,
    SYMBOL,
    angled,
    flag,
    keyword,
    list_of,
    one_of,
)
from simgpu.ir.mlir.reader import Reader
from simgpu.ir.mlir.scopes import Name
from simgpu.ir.types import OpaqueType
from simgpu.program.types import INDEX, Type


@directive
@dataclass
class Attributions(Element):
    """`workgroup(%tile : memref<...>)`: memory that the body gets as further arguments."""

    space: str

    def read(self, reader: Reader, draft: Draft) -> None:
        attributes = []

        def attribution() -> None:
            draft.arguments.append(reader.argument())
            attributes.append(reader.dictionary() if reader.at_dictionary() else {})

        if reader.accept_word(self.space):
            reader.enclosed("(", attribution)
        if any(attributes):
            draft.attributes[f"{self.space}_attrib_attrs"] = tuple(attributes)
        if self.space == "workgroup" and attributes:
            draft.attributes["workgroup_attributions"] = Integer(len(attributes))

    def write(self, sheet: Sheet) -> str:
        op = sheet.op
        sheet.attributes.pop("workgroup_attributions", None)
        extra = op.body.arguments[len(op.attributes["function_type"].inputs) :]
        shared = op.attributes.get("workgroup_attributions", 0)
        arguments = extra[:shared] if self.space == "workgroup" else extra[shared:]
        if f"{self.space}_attrib_attrs" in sheet.attributes:
            raise ValueError("only the generic form is written with these")
        return f"{self.space}({sheet.printer.declare(arguments).replace(': memref', ' : memref')})" if arguments else ""


@directive
class Cluster(Element):
    """`(size = 4)`, or `(size = 4, stride = 16)`."""

    places = ("cluster_size", "cluster_stride")

    def read(self, reader: Reader, draft: Draft) -> None:
        def entry() -> tuple[str, int]:
            name = one_of("size stride").read(reader)
            reader.expect("=")
            return f"cluster_{name}", INT32.read(reader)

        draft.attributes.update(reader.enclosed("(", entry))

    def write(self, sheet: Sheet) -> str:
        present = [name for name in self.places if name in sheet.attributes]
        return f"({', '.join(f'{name[8:]} = {sheet.attributes.pop(name):d}' for name in present)})"

    def is_present(self, sheet: Sheet) -> bool:
        return "cluster_size" in sheet.attributes


@directive
class Async(Element):
    """`async`: the operation returns a token."""

    def read(self, reader: Reader, draft: Draft) -> None:
        if reader.accept_word("async"):
            draft.types["TOKEN"] = OpaqueType("!gpu.async.token")

    def write(self, sheet: Sheet) -> str:
        return "async" if sheet.op.results else ""


@directive
class LaunchSizes(Element):
    """`blocks(%bx, %by, %bz) in (%gx = %a, ...) threads(...) in (...)`, or just `blocks in (%a, %b, %c) ...`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        def size() -> Name:
            if draft.name == "gpu.launch":
                sizes.append(reader.new_name())
                reader.expect("=")
            return reader.use()

        ids: list[Name] = []
        sizes: list[Name] = []
        for word in ("blocks", "threads"):
            reader.expect_word(word)
            ids += reader.enclosed("(", reader.new_name) if draft.name == "gpu.launch" else []
            reader.expect_word("in")
            if len(given := reader.enclosed("(", size)) != 3:
                raise reader.fail("expected three sizes")
            draft.groups |= {word + axis: [use] for axis, use in zip("xyz", given)}
        draft.arguments = [(name, INDEX) for name in ids + sizes]


@directive
class KernelOperands(Element):
    """`(%a : i32, %b : f32)`."""

    def read(self, reader: Reader, draft: Draft) -> None:
        def operand() -> tuple[Name, Type]:
            use = reader.use()
            reader.expect(":")
            return use, reader.type()

        pairs = reader.enclosed("(", operand)
        draft.groups["args"], draft.types["ARGS"] = [use for use, _ in pairs], [type for _, type in pairs]


_REDUCTION = keyword("gpu.all_reduce_op")

# fmt: off
form("gpu.module", "$sym_name `$targets` {attributes} @Body", "", with_block, sym_name=NAME, targets=list_of(ANY))
form("gpu.func", "`$sym_visibility` $sym_name@Signature @Attributions(workgroup) @Attributions(private) `$kernel` "
     "{attributes} @Body", kernel=flag("kernel"), known_block_size=ARRAY32, known_grid_size=ARRAY32,
     workgroup_attributions=INT64, **FUNCTION)
form("gpu.return yield", *RETURN)
form("gpu.terminator", "{}")
form("gpu.thread_id block_id block_dim grid_dim global_id cluster_id cluster_dim cluster_block_id cluster_dim_blocks",
     "$dimension `upper_bound $upper_bound` {}", "-> index", dimension=keyword("gpu.dim"), upper_bound=SIZE)
form("gpu.lane_id", "`upper_bound $upper_bound` {}", "-> index", upper_bound=SIZE)
form("gpu.subgroup_id num_subgroups subgroup_size", "`upper_bound $upper_bound` {} : R", "-> R", upper_bound=SIZE)
form("gpu.barrier", "`named(%named : NAMED)` `memfence $address_spaces` `scope $scope` {}", "named?",
     address_spaces=ANY, scope=angled("gpu.barrier_scope").defaults_to("workgroup"))
form("gpu.shuffle", "$mode %value, %offset, %width {} : VALUE", "value offset:i32 width:i32 -> VALUE i1",
     mode=keyword("gpu.shuffle_mode"))
form("gpu.rotate", "%value, $offset, $width {} : VALUE", "value -> VALUE i1", offset=INT32, width=INT32)
form("gpu.ballot", "%if {} : R", "if:i1 -> R")
form("gpu.subgroup_broadcast", "%value, $broadcast_type `%lane` {} : VALUE", "value lane?:i32 -> VALUE",
     broadcast_type=keyword("gpu.broadcast"))
form("gpu.subgroup_reduce", "$op %value `$uniform` `cluster@Cluster` {} : (VALUE) -> @Results", "value -> R*",
     op=_REDUCTION, uniform=flag("uniform"), cluster_size=INT32, cluster_stride=INT32.defaults_to(1))
form("gpu.all_reduce", "`$op` %value `$uniform` @Body {} : (VALUE) -> @Results", "value -> R*",
     op=_REDUCTION, uniform=flag("uniform"))
form("gpu.dynamic_shared_memory", "{} : R", "-> R")
form("gpu.printf", "$format {}`, %values : VALUES*`", "values*", format=STRING)
old_form("gpu.printf", "$format {} %values : VALUES*")
form("gpu.warp_execute_on_lane_0", "(%lane)[$warp_size] `args(%values : VALUES*)` `-> @Results(always)` "
     "@Body(gpu.yield) {}", "lane:index values* -> R*", warp_size=INT64)
form("gpu.initialize_named_barrier", "%count {} : COUNT -> R", "count -> R")
form("gpu.subgroup_mma_load_matrix", "%src[%at] `leadDimension $leadDimension` `$transpose` {} : SRC -> R",
     "src at*:index -> R", leadDimension=SIZE, transpose=flag("transpose"))
form("gpu.subgroup_mma_store_matrix", "%value, %dst[%at] `leadDimension $leadDimension` `$transpose` {} : VALUE, DST",
     "value dst at*:index", leadDimension=SIZE, transpose=flag("transpose"))
form("gpu.subgroup_mma_compute", "%a, %b, %c {()} : A, B -> C", "a b c -> C", a_transpose=PRESENT, b_transpose=PRESENT)
form("gpu.subgroup_mma_constant_matrix", "%value {} : R", "value -> R")
form("gpu.subgroup_mma_elementwise", "$opType %args {} : (ARGS*) -> R", "args* -> R",
     opType=keyword("gpu.mma_element_wise"))
form("gpu.subgroup_mma_extract_thread_local", "%src[%at] {} : SRC -> R", "src at*:index -> R")
form("gpu.subgroup_mma_insert_thread_local", "%value, %dst[%at] {} : VALUE, DST -> R", "value dst at*:index -> R")

_ASYNC = "@Async `[%waits]`"
_SIZES = "waits* blocksx blocksy blocksz threadsx threadsy threadsz clustersx? clustersy? clustersz? lds?:i32"
old_form("gpu.launch", f"{_ASYNC} @LaunchSizes `dynamic_shared_memory_size %lds` `module($module)` "
         "`function($function)` @Attributions(workgroup) @Attributions(private) @Body {}",
         f"{_SIZES} stream? -> TOKEN?", module=SYMBOL, function=SYMBOL)
old_form("gpu.launch_func", f"{_ASYNC} `<%stream : STREAM>` $kernel @LaunchSizes `: SIZES` "
         "`dynamic_shared_memory_size %lds` `args@KernelOperands` {}", f"{_SIZES} args* stream? -> TOKEN?",
         kernel=SYMBOL)
form("gpu.wait", f"{_ASYNC} {{}}", "waits* -> TOKEN?")
form("gpu.dealloc", f"{_ASYNC} %src {{}} : SRC", "waits* src -> TOKEN?")
form("gpu.memcpy memset", f"{_ASYNC} %dst, %src {{}} : DST, SRC", "waits* dst src -> TOKEN?")
form("gpu.host_register host_unregister", "%src {} : SRC", "src")
form("gpu.set_default_device", "{} %index", "index:i32")
