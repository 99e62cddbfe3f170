"""A function of MLIR or LLVM IR, as the runtime sees a kernel."""

from collections.abc import Sequence
from functools import cached_property, partial

from simgpu.errors import InputError
from simgpu.frontends.mlir.dynamic_sizes import DynamicSizes
from simgpu.frontends.mlir.entry import bind_arguments, translate_entry
from simgpu.frontends.mlir.metadata import LaunchMetadata, SizeRule, first_worked_out, metadata_of
from simgpu.frontends.mlir.packed import split_packed
from simgpu.frontends.mlir.queries import Query, first_to_ask
from simgpu.frontends.mlir.signature import parameters_of
from simgpu.frontends.mlir.symbols import find_entry, name_of, ops_reached
from simgpu.frontends.mlir.tensors import functions, stages
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.validity import verify_kernel
from simgpu.frontends.mlir.variables import variable_in
from simgpu.frontends.protocol import Needs, Result
from simgpu.frontends.source import Source
from simgpu.ir.core import Op
from simgpu.ir.llvm import ASSUMED_WAVE
from simgpu.machine.targets import Target
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Argument, Inputs
from simgpu.program.location import Location
from simgpu.program.program import Program
from simgpu.program.variables import Variable

_WAVE_WIDE = ("gpu.", "amdgpu.", "rocdl.", "iree_codegen.inner_tiled")
_PER_LANE = (
    "gpu.func", "gpu.return", "gpu.printf", "gpu.block_id", "gpu.grid_dim", "amdgpu.fat_raw_buffer_cast", "rocdl.cvt.",
)  # fmt: skip


class MlirFrontend:
    coverage = "this IR on these inputs, not the backend that compiles it"

    def __init__(self, source: Source, module: Op, entry: Op, target: Target, metadata: LaunchMetadata) -> None:
        self.source = source
        self.module = module
        self.entry = entry
        self.name = name_of(entry)
        self.line = entry.line
        self.target = target
        self._sizes = DynamicSizes(entry, parameters_of(entry))
        self.parameters, self._packings = split_packed(entry, self._sizes.parameters)
        returned = zip(entry.attributes["function_type"].results, functions.result_types(entry))
        self.results = [Result(tensor or type, tensor is not None) for type, tensor in returned]
        self._metadata = metadata
        self._needs_constants = False

    @property
    def lines(self) -> range:
        lines = [op.line for op in self.entry.walk() if op.line] or [1]
        return range(min(lines), max(lines) + 1)

    @cached_property
    def needs(self) -> Needs:
        def first(query: Query) -> Location | None:
            op = first_to_ask(self._ops, query)
            return None if op is None else Location(op.line, op.name)

        names = {op.name for op in self._ops}
        return Needs(
            block=first(Query.THREAD_ID | Query.BLOCK_SIZE),
            grid=first(Query.WORKGROUP_ID | Query.GRID_SIZE),
            whole_waves=any(name.startswith(_WAVE_WIDE) and not name.startswith(_PER_LANE) for name in names),
            one_thread=stages.has_no_threads(self.entry),
            one_workgroup=stages.has_no_workgroups(self.entry),
        )

    @property
    def stated_wave(self) -> int | None:
        return self._metadata.wave

    @property
    def assumes_wave(self) -> bool:
        return ASSUMED_WAVE in self.entry.attributes

    def stated_block(self, inputs: Inputs) -> Sequence[int] | None:
        return self._worked_out(self._metadata.blocks, inputs) or self._metadata.block

    def stated_grid(self, inputs: Inputs) -> Sequence[int] | None:
        return self._sizes.grid(inputs.arguments) or self._worked_out(self._metadata.grids, inputs)

    def stated_shared_bytes(self, inputs: Inputs) -> int:
        return self._metadata.shared_bytes or (self._worked_out(self._metadata.shared, inputs) or [0])[0]

    def hidden_arguments(self, given: Sequence[Argument]) -> list[Argument]:
        return [packing.apply(given[packing.argument]) for packing in self._packings] + self._sizes.arguments(given)

    def sibling(self, entry: str) -> "MlirFrontend":
        function = find_entry(self.module, entry)
        verify_kernel(self.module, function)
        return MlirFrontend(self.source, self.module, function, self.target, metadata_of(self.module, function))

    def variable(self, name: str) -> Variable:
        return variable_in(self._translator(Inputs(Geometry((1, 1, 1), self.target.default_wave))), name)

    def build(self, inputs: Inputs, *, observed: bool, traced: bool) -> Program:
        translator = partial(self._translator, inputs, observed=observed, traced=traced)
        if not (self._needs_constants or self._is_structured):
            general = translator(specialised=False)
            try:
                return translate_entry(general)
            except InputError:
                # With the inputs as constants, a meaning may find the one that it needs, or be left unreached.
                if not general.binds_late:
                    raise
        program = translate_entry(translator(specialised=True))
        self._needs_constants = True
        return program

    @cached_property
    def _ops(self) -> list[Op]:
        return ops_reached(self.module, self.entry)

    @cached_property
    def _is_structured(self) -> bool:
        return stages.is_structured(self._ops)

    def _translator(self, inputs: Inputs, **options: bool) -> Translator:
        return Translator(self.module, self.entry, self.target, inputs, **options)

    def _worked_out(self, rules: Sequence[SizeRule], inputs: Inputs) -> list[int] | None:
        def scratch_translator() -> Translator:
            build = self._translator(inputs, specialised=True)
            bind_arguments(build)
            return build

        return first_worked_out(rules, scratch_translator)
