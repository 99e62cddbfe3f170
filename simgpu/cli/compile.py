"""`simgpu compile`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from simgpu.cli.console import say
from simgpu.cli.options import Entry
from simgpu.cli.pipeline_options import with_pipeline_options
from simgpu.files import replacing

if TYPE_CHECKING:
    from simgpu.lowering.pipeline import Options

PrintAfterAll = Annotated[bool, typer.Option("--print-ir-after-all", help="Print the IR after each pass to stderr.")]
Output = Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="Where to write the result; - is stdout.")]


def print_dump(name: str, text: str) -> None:
    """In MLIR's format, so that `simgpu bisect` and `--stage` read it."""
    say(f"// -----// IR Dump After {name} ({name}) //----- //\n{text}", err=True)


def write_output(contents: str | bytes, output: str) -> None:
    if output == "-" and isinstance(contents, str):
        say(contents.rstrip("\n"))
    else:
        with replacing(output) as stream:
            stream.write(contents.encode() if isinstance(contents, str) else contents)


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
    """Compile linalg to the LLVM dialect (.mlir), LLVM IR (.ll), assembly (.s) or a code object (.hsaco)."""
    from simgpu.api.compiling import compilation_of
    from simgpu.frontends.source import source_at

    with compilation_of(source_at(source), target, options, entry) as compilation:
        for name in compilation.run_passes():
            if print_ir_after_all:
                print_dump(name, compilation.mlir())
        later: dict[str, Callable[[], str | bytes]] = {
            ".ll": compilation.llvm_ir,
            ".s": compilation.assembly,
            ".hsaco": compilation.code_object,
        }
        result = later.get(os.path.splitext(output)[1].lower(), compilation.mlir)()
    write_output(result, output)
