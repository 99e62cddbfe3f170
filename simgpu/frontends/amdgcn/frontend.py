"""A kernel of machine code, as the runtime sees it."""

from collections.abc import Sequence
from math import prod

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.abi import start_wave
from simgpu.frontends.amdgcn.allocation import occupancy
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.memories import variables_in
from simgpu.frontends.amdgcn.module import Kernel, Module, find_kernel
from simgpu.frontends.amdgcn.parameters import parameters_of, refuse_integers_for_floats
from simgpu.frontends.amdgcn.translation import translate
from simgpu.frontends.names import variable_called
from simgpu.frontends.protocol import Needs, Result
from simgpu.program.inputs import Argument, Inputs
from simgpu.program.location import Location
from simgpu.program.program import Program
from simgpu.program.variables import Variable


class MachineCodeFrontend:
    assumes_wave = False
    coverage = "this machine code on these inputs"

    def __init__(self, module: Module, kernel: Kernel) -> None:
        self.module = module
        self.kernel = kernel
        self.source = module.source
        self.name = kernel.name
        self.lines = module.lines_of(kernel)
        self.line = self.lines.start
        self.target = module.target
        self.parameters = parameters_of(kernel, self.line)
        self.results: list[Result] = []
        self.stated_wave = 64 if self.target.major < 10 else kernel.descriptor.wave

    @property
    def needs(self) -> Needs:
        """Every wave is given its threads' ids; its workgroup's, if the descriptor asks for it."""
        start = Location(self.line, self.name)
        return Needs(block=start, grid=start if self.kernel.descriptor.workgroup_ids else None, whole_waves=True)

    def stated_block(self, inputs: Inputs) -> Sequence[int] | None:
        return self.kernel.required_block

    def stated_grid(self, inputs: Inputs) -> Sequence[int] | None:
        return None

    def stated_shared_bytes(self, inputs: Inputs) -> int:
        return 0

    def hidden_arguments(self, given: Sequence[Argument]) -> list[Argument]:
        return []

    def sibling(self, entry: str) -> "MachineCodeFrontend":
        return MachineCodeFrontend(*find_kernel([self.module], entry))

    def variable(self, name: str) -> Variable:
        variables = variables_in(self.module)
        return variables[variable_called(name, variables)]

    def build(self, inputs: Inputs, *, observed: bool, traced: bool) -> Program:
        self._check_sizes(inputs)

        def begin() -> Lifter:
            build = Lifter(self.target, inputs, Location(self.line, self.name), observed=observed, traced=traced)
            start_wave(build, self.module, self.kernel)
            return build

        program = translate(self.module, begin)
        program.occupancy = occupancy(self.kernel.descriptor, self.target, self.stated_wave)
        refuse_integers_for_floats(program, self.parameters, inputs)
        return program

    def _check_sizes(self, inputs: Inputs) -> None:
        """A GPU's runtime refuses these launches too."""
        block, required, most = inputs.geometry.block, self.kernel.required_block, self.kernel.max_threads
        if inputs.geometry.wave != self.stated_wave:
            raise InputError(f"it is compiled for waves of {self.stated_wave}, not {inputs.geometry.wave}", self.line)
        if required and tuple(required) != block:
            raise InputError(f"it is compiled for a block of {list(required)}, not {list(block)}", self.line)
        if most and prod(block) > most:
            raise InputError(f"it is compiled for at most {most} threads in a workgroup, not {prod(block)}", self.line)
