"""From linalg to a kernel, through the included pipeline."""

import os
from collections.abc import Iterator, Sequence

from simgpu.api.kernel import Kernel
from simgpu.errors import owning_bugs
from simgpu.frontends.mlir.symbols import find_entry
from simgpu.frontends.source import Source, text_or_file
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Options, Stage, lower
from simgpu.machine.targets import find_target
from simgpu.runtime.loading import executable_of


@owning_bugs()
def compile(
    source: str | os.PathLike[str],
    *,
    target: str,
    entry: str | None = None,
    intrinsic: str | None = None,
    data_tiled: bool = False,
    tile: Sequence[int] | None = None,
    waves: Sequence[int] | None = None,
    wave: int | None = None,
    saturate_fp8_truncf: bool = False,
    allow_packed_f16_round_to_zero: bool = False,
) -> Kernel:
    """Lowers a function of linalg on tensors, given as a path or as its text. Launch it on `*inputs, *outputs`.

    `tile` is a workgroup's (M, N, K), `waves` the (M, N) that share it, and `wave` the number of lanes in one.
    """
    options = Options(intrinsic, data_tiled, tile, waves, wave, saturate_fp8_truncf, allow_packed_f16_round_to_zero)
    *_, last = stages_of(text_or_file(source), target, options, entry)
    return Kernel(executable_of(Source("<compiled>", last.text), None, None, None))


def stages_of(source: Source, target: str, options: Options, entry: str | None) -> Iterator[Stage]:
    chip = find_target(target)
    with source.named_in_errors():
        yield from lower(find_entry(read_mlir(source.text), entry), chip, options)
