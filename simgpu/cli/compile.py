"""`simgpu compile`."""

from typing import TYPE_CHECKING, Annotated

import typer

from simgpu.cli.console import say
from simgpu.cli.options import Entry
from simgpu.cli.pipeline_options import with_pipeline_options
from simgpu.files import replacing

if TYPE_CHECKING:
    from simgpu.lowering.pipeline import Options

PrintAfterAll = Annotated[bool, typer.Option("--print-ir-after-all", help="Print the IR after each pass to stderr.")]
Output = Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="Where to write the IR; - is stdout.")]


def print_dump(name: str, text: str) -> None:
    """In MLIR's format, so that `simgpu bisect` and `--stage` read it."""
    say(f"// -----// IR Dump After {name} ({name}) //----- //\n{text}", err=True)


def write_ir(text: str, output: str) -> None:
    if output == "-":
        say(text.rstrip("\n"))
    else:
        with replacing(output) as stream:
            stream.write(text.encode())


@with_pipeline_options
def compile(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A func.func of linalg on tensors; - is stdin.")],
    target: Annotated[str, typer.Option(metavar="NAME", help="A chip or a product: gfx942, mi300x.")],
    output: Output = "-",
    entry: Entry = None,
    *,
    options: "Options",
    print_ir_after_all: PrintAfterAll = False,
) -> None:
    """Lower linalg to ROCDL."""
    from simgpu.api.compiling import stages_of
    from simgpu.frontends.source import source_at

    for stage in stages_of(source_at(source), target, options, entry):
        if print_ir_after_all:
            print_dump(stage.name, stage.text)
    write_ir(stage.text, output)
