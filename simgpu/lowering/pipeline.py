"""The whole way from linalg on tensors to machine code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simgpu.ir.core import Block, Op, Region
from simgpu.ir.mlir import print_mlir
from simgpu.ir.verifier import verify
from simgpu.lowering.config import Config, without_config
from simgpu.lowering.kernels import decompose
from simgpu.lowering.llvm import backend
from simgpu.lowering.llvm.translate import to_llvm_ir
from simgpu.lowering.passes import Pass
from simgpu.lowering.rewriter import clone, functions
from simgpu.machine.targets import Target

_FIXED = (
    "lower-subgroup-reduce", "convert-amdgpu-to-rocdl", "convert-gpu-to-rocdl", "expand-arith", "expand-math",
    "lower-transfers", "canonicalize", "cse", "convert-to-llvm",
)  # fmt: skip


@dataclass(frozen=True)
class Options:
    """What the user may decide in place of `select-config` and `convert-arith-to-amdgpu`."""

    intrinsic: str | None = None
    data_tiled: bool = False
    tile: Sequence[int] | None = None  # M, N and K
    waves: Sequence[int] | None = None  # along M and N
    wave: int | None = None  # lanes
    saturate_fp8_truncf: bool = False
    allow_packed_f16_round_to_zero: bool = False

    def pick(self, *names: str) -> dict[str, object]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Stage(NamedTuple):
    name: str  # of the pass that left it
    text: str  # MLIR

    def same_kernel(self, other: "Stage") -> bool:
        """Whether a launch could not tell them apart. It does not read the configuration."""
        return without_config(self.text) == without_config(other.text)


class Compilation:
    """Of one function, or of a module that holds just one. That is left as it is."""

    def __init__(self, source: Op, target: Target, options: Options = Options()) -> None:
        (function,) = functions(source)
        verify(function.walk())
        self.target, self.options = target, options
        self._module = Op("builtin.module", regions=[Region([Block([], [clone(function)])])])

    def run_passes(self) -> Iterator[str]:
        """Gives the name of each pass once it has run. The rest of this class is for after the last."""
        for step in _passes(self._module, self.target, self.options):
            step.run(self._module)
            yield step.name

    def stages(self) -> Iterator[Stage]:
        return (Stage(name, self.mlir()) for name in self.run_passes())

    def mlir(self) -> str:
        return print_mlir(self._module)

    def llvm_ir(self) -> str:
        return to_llvm_ir(self._module)

    def assembly(self) -> str:
        return backend.assembly(self.llvm_ir(), self.target, self.target.wave_size(self.options.wave or None))

    def code_object(self) -> bytes:
        return backend.code_object(self.llvm_ir(), self.target, self.target.wave_size(self.options.wave or None))


def lower(module: Op, target: Target, options: Options = Options()) -> Iterator[Stage]:
    """The IR after each pass, ending in the LLVM dialect."""
    return Compilation(module, target, options).stages()


def _passes(module: Op, target: Target, options: Options) -> Iterator[Pass]:
    """Each is run before the next is asked for."""
    if any(map(decompose.is_composite, module.walk())):
        yield Pass("decompose")
    yield Pass("bufferize", {"chipset": target.name})
    yield Pass("select-config", options.pick("intrinsic", "data_tiled", "tile", "waves", "wave"))
    yield Pass("tile-to-workgroups")
    for strategy in dict.fromkeys(Config.of(function).strategy for function in functions(module)):
        yield Pass(f"distribute-{strategy}")
    yield Pass("convert-arith-to-amdgpu", options.pick("saturate_fp8_truncf", "allow_packed_f16_round_to_zero"))
    yield from map(Pass, _FIXED)
