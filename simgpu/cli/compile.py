"""`simgpu compile`, and the pipeline's options, which `simgpu verify` takes too."""

from typing import Annotated

import typer

from simgpu.cli.output import say
from simgpu.files import replacing

Intrinsic = Annotated[
    str | None, typer.Option(metavar="NAME", help="The matrix instruction: a mnemonic, or IREE's name for it.")
]
DataTiled = Annotated[bool, typer.Option("--data-tiled", help="Multiply packed operands, without LDS.")]
Tile = Annotated[str | None, typer.Option(metavar="MxNxK", help="A workgroup's tile of a matmul.")]
Waves = Annotated[str | None, typer.Option(metavar="MxN", help="The waves that share that tile.")]
Wave = Annotated[int | None, typer.Option(metavar="LANES", help="The wave size, on a target that has two.")]
Saturate = Annotated[
    bool, typer.Option("--saturate-fp8-truncf", help="Clamp finite values that are narrowed to fp8, or they overflow.")
]
RoundToZero = Annotated[
    bool, typer.Option("--allow-packed-f16-round-to-zero", help="Narrow f32 to f16 in pairs, rounding towards zero.")
]
PrintAfterAll = Annotated[bool, typer.Option("--print-ir-after-all", help="Print the IR after each pass to stderr.")]
Output = Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="Where to write the IR; - is stdout.")]


def sizes(text: str | None) -> tuple[int, ...] | None:
    from simgpu.lowering.passes import parse_sizes

    return None if text is None else parse_sizes("a tile, or the waves,", text)


def print_dump(name: str, text: str) -> None:
    """In MLIR's format, so that `simgpu bisect` and `--stage` read it."""
    say(f"// -----// IR Dump After {name} ({name}) //----- //\n{text}", err=True)


def write_ir(text: str, output: str) -> None:
    if output == "-":
        say(text.rstrip("\n"))
    else:
        with replacing(output) as stream:
            stream.write(text.encode())


def compile(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A func.func of linalg on tensors; - is stdin.")],
    target: Annotated[str, typer.Option(metavar="NAME", help="A chip or a product: gfx942, mi300x.")],
    output: Output = "-",
    entry: Annotated[str | None, typer.Option(metavar="NAME", help="The function, if there are several.")] = None,
    intrinsic: Intrinsic = None,
    data_tiled: DataTiled = False,
    tile: Tile = None,
    waves: Waves = None,
    wave: Wave = None,
    saturate_fp8_truncf: Saturate = False,
    allow_packed_f16_round_to_zero: RoundToZero = False,
    print_ir_after_all: PrintAfterAll = False,
) -> None:
    """Lower linalg to ROCDL."""
    from simgpu.api.compiling import stages_of
    from simgpu.api.loading import source_at
    from simgpu.lowering.pipeline import Options

    options = Options(
        intrinsic, data_tiled, sizes(tile), sizes(waves), wave, saturate_fp8_truncf, allow_packed_f16_round_to_zero
    )
    for stage in stages_of(source_at(source), target, options, entry):
        if print_ir_after_all:
            print_dump(stage.name, stage.text)
    write_ir(stage.text, output)
