"""From linalg to a kernel, through the included pipeline."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from simgpu.api.kernel import Kernel
from simgpu.errors import owning_bugs
from simgpu.frontends.mlir.symbols import find_entry
from simgpu.frontends.source import Source, text_or_file
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Compilation, Options
from simgpu.machine.targets import find_target
from simgpu.runtime.sequences import KernelSequence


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
    """Compiles a function of linalg on tensors, given as a path or as its text. Launch it on `*inputs, *outputs`.

    `tile` is a workgroup's (M, N, K), `waves` the (M, N) that share it, and `wave` the number of lanes in one.
    """
    options = Options(intrinsic, data_tiled, tile, waves, wave, saturate_fp8_truncf, allow_packed_f16_round_to_zero)
    with compilation_of(text_or_file(source), target, options, entry) as compilation:
        list(compilation.run_passes())
        return Kernel(KernelSequence.of(compilation.mlir()).in_machine_code(compilation.code_object()))


@contextmanager
def compilation_of(source: Source, target: str, options: Options, entry: str | None) -> Iterator[Compilation]:
    """Errors inside name the source."""
    chip = find_target(target)
    with source.named_in_errors():
        yield Compilation(find_entry(read_mlir(source.text), entry), chip, options)
