"""`simgpu disassemble`."""

from itertools import islice
from typing import Annotated

import typer

from simgpu.cli.console import say


def disassemble(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A code object, an offload bundle, or a HIP executable or library."),
    ],
    target: Annotated[str | None, typer.Option(help="Whose code to list, if the file has several targets'.")] = None,
    entry: Annotated[str | None, typer.Option(help="List only this kernel.")] = None,
    line_numbers: Annotated[
        bool, typer.Option("--line-numbers", "-n", help="Number the lines, as findings do.")
    ] = False,
) -> None:
    """List machine code as llvm-objdump does. A binary's findings give lines of this listing."""
    from simgpu.frontends.amdgcn.binary.files import read_binary
    from simgpu.frontends.amdgcn.module import find_kernel
    from simgpu.machine.targets import find_target

    modules = read_binary(file, None if target is None else find_target(target))
    listing, numbers = modules[0].source, range(1, 2**62)
    with listing.named_in_errors():
        if entry is not None:
            module, kernel = find_kernel(modules, entry)
            numbers = module.lines_of(kernel)
            if not line_numbers:
                say(f"// from line {numbers.start} of the whole listing")
        lines = (f"{at:>7} {line}" if line_numbers else line for at, line in zip(numbers, listing.printed(numbers)))
        while batch := list(islice(lines, 1000)):
            say("\n".join(batch))
