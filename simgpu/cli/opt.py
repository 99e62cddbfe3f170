"""`simgpu opt`."""

from typing import Annotated

import typer

from simgpu.cli.compile import Output, PrintAfterAll, print_dump, write_output


def opt(
    file: Annotated[str, typer.Argument(metavar="FILE", help="MLIR; - is stdin.")],
    pass_pipeline: Annotated[
        str, typer.Option(metavar="PASSES", help="'PASS{option=value},...'. With none, the IR is printed as read.")
    ] = "",
    output: Output = "-",
    print_ir_after_all: PrintAfterAll = False,
) -> None:
    """Run single passes of the included pipeline, like mlir-opt."""
    from simgpu.frontends.source import source_at
    from simgpu.ir.mlir import print_mlir, read_mlir
    from simgpu.ir.verifier import verify
    from simgpu.lowering.passes import parse_pipeline

    passes, source = parse_pipeline(pass_pipeline), source_at(file)
    with source.named_in_errors():
        module = read_mlir(source.text)
        verify(module.walk())
        for step in passes:
            step.run(module)
            if print_ir_after_all:
                print_dump(step.name, print_mlir(module))
        text = print_mlir(module)
    write_output(text, output)
