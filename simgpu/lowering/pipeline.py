"""The whole way from linalg on tensors to ROCDL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simgpu.ir.core import Block, Op, Region
from simgpu.ir.mlir import print_mlir
from simgpu.ir.verifier import verify
from simgpu.lowering.config import Config, without_config
from simgpu.lowering.passes import Pass
from simgpu.lowering.rewriter import functions
from simgpu.machine.targets import Target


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
    text: str  # a kernel that takes the source's arguments, and then a buffer for each of its results

    def same_kernel(self, other: "Stage") -> bool:
        """Whether a launch could not tell them apart. It does not read the configuration."""
        return without_config(self.text) == without_config(other.text)


def lower(module: Op, target: Target, options: Options = Options()) -> Iterator[Stage]:
    """The IR after each pass, ending in ROCDL. `module` is one function, or holds just one, and is left as it is."""
    (source,) = functions(module)
    verify(source.walk())
    # bufferize gives the function a new body, and only reads the old one.
    function = Op(
        source.name, [], [], dict(source.attributes), [Region(list(source.regions[0].blocks))], [], source.line
    )
    kernel = Op("builtin.module", regions=[Region([Block([], [function])])])
    for step in _passes(function, target, options):
        step.run(kernel)
        yield Stage(step.name, print_mlir(kernel))


def _passes(function: Op, target: Target, options: Options) -> Iterator[Pass]:
    """Each is run before the next is asked for."""
    yield Pass("bufferize", {"chipset": target.name})
    yield Pass("select-config", options.pick("intrinsic", "data_tiled", "tile", "waves", "wave"))
    yield Pass("tile-to-workgroups")
    yield Pass(f"distribute-{Config.of(function).strategy}")
    yield Pass("convert-arith-to-amdgpu", options.pick("saturate_fp8_truncf", "allow_packed_f16_round_to_zero"))
    yield Pass("lower-subgroup-reduce")
    yield Pass("convert-amdgpu-to-rocdl")
    yield Pass("convert-gpu-to-rocdl")
    yield Pass("canonicalize")
    yield Pass("cse")
