"""The included compiler's options, which `simgpu compile` and `simgpu verify` both take."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simgpu.cli.options import sizes

if TYPE_CHECKING:
    from simgpu.lowering.pipeline import Options


def _options(
    intrinsic: Annotated[
        str | None, typer.Option(metavar="NAME", help="The matrix instruction: a mnemonic, or IREE's name for it.")
    ] = None,
    data_tiled: Annotated[bool, typer.Option("--data-tiled", help="Multiply packed operands, without LDS.")] = False,
    tile: Annotated[str | None, typer.Option(metavar="MxNxK", help="A workgroup's tile of a matmul.")] = None,
    waves: Annotated[str | None, typer.Option(metavar="MxN", help="The waves that share that tile.")] = None,
    wave: Annotated[int | None, typer.Option(metavar="LANES", help="The wave size, on a target that has two.")] = None,
    saturate_fp8_truncf: Annotated[
        bool, typer.Option("--saturate-fp8-truncf", help="Clamp finite values narrowed to fp8, or they overflow.")
    ] = False,
    allow_packed_f16_round_to_zero: Annotated[
        bool, typer.Option("--allow-packed-f16-round-to-zero", help="Narrow f32 to f16 in pairs, rounding towards 0.")
    ] = False,
) -> "Options":
    from simgpu.lowering.pipeline import Options

    tiling = sizes(tile, "--tile"), sizes(waves, "--waves")
    return Options(intrinsic, data_tiled, *tiling, wave, saturate_fp8_truncf, allow_packed_f16_round_to_zero)


def with_pipeline_options(command: Callable[..., None]) -> Callable[..., None]:
    """Puts them in place of the command's parameter `options`, since Typer has no groups of options."""
    group = signature(_options).parameters

    @wraps(command)
    def gathering(**given: Any) -> None:
        options = _options(**{name: given.pop(name) for name in group})
        command(options=options, **given)

    parameters = [
        each.replace(kind=Parameter.KEYWORD_ONLY)
        for own in signature(command).parameters.values()
        for each in (group.values() if own.name == "options" else [own])
    ]
    gathering.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering
