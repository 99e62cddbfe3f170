"""`simgpu targets`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from simgpu.cli.console import Json, say, say_json

if TYPE_CHECKING:
    from simgpu.machine.matrix import MatrixInstruction
    from simgpu.machine.targets import Target


def targets(
    name: Annotated[str | None, typer.Argument(help="A chip, product or generation: gfx942, MI300X, cdna3.")] = None,
    opcodes: Annotated[
        bool, typer.Option("--opcodes", help="Count the machine instructions that run; for one GPU, list the others.")
    ] = False,
    json: Json = False,
) -> None:
    """List the GPUs, or describe one: its limits, products and matrix instructions."""
    from simgpu.machine.matrix import all_instructions_of
    from simgpu.machine.targets import all_targets, find_target

    if opcodes:
        chosen = [find_target(name)] if name else [target for target in all_targets() if target.measured]
        _count_opcodes(chosen, lists=bool(name), json=json)
    elif name is None:
        summaries = [_summary(target) for target in all_targets()]
        (say_json if json else _list)(summaries)
    else:
        target = find_target(name)
        report = _summary(target) | {"instructions": [_instruction(each) for each in all_instructions_of(target)]}
        (say_json if json else _describe)(report)


def _summary(target: Target) -> dict[str, Any]:
    fields = (
        "name", "generation", "wave_sizes", "max_threads", "max_block", "max_grid",
        "lds_bytes", "lds_banks", "cache_line", "fp8", "bf8",
    )  # fmt: skip
    skus = [vars(sku) for sku in ([target.sku] if target.sku else target.skus)]
    return {field: getattr(target, field) for field in fields} | {"features": sorted(target.features), "skus": skus}


def _instruction(instruction: MatrixInstruction) -> dict[str, Any]:
    fields = ("mnemonic", "rocdl_name", "iree_name", "m", "n", "k", "blocks", "a", "b", "c", "formats", "fidelity")
    return {field: getattr(instruction, field) for field in fields} | {
        "model": instruction.arithmetic.model,
        "modifiers": sorted(instruction.modifiers),
    }


def _count_opcodes(chosen: list[Target], *, lists: bool, json: bool) -> None:
    from textwrap import fill

    from simgpu.frontends.amdgcn.support import support_on

    counts = {target.name: support_on(target) for target in chosen}
    if json:
        say_json([{"name": name, **support._asdict()} for name, support in counts.items()])
        return
    rows = [
        [name, str(each.total), str(len(each.running)), f"{1000 * len(each.running) // each.total / 10}%"]
        for name, each in counts.items()
    ]
    _table([["target", "compute opcodes", "run", "share"], *rows])
    for support in counts.values() if lists else ():
        say()
        say(fill(f"not modelled: {_joined(support.missing)}", 100))


def _list(summaries: list[Any]) -> None:
    rows = [
        [
            each["name"],
            each["generation"],
            _joined(each["wave_sizes"]),
            f"{each['lds_bytes'] // 1024} KiB",
            each["fp8"] or "-",
            _joined(sku["name"] for sku in each["skus"]),
        ]
        for each in summaries
    ]
    _table([["target", "generation", "wave", "LDS", "fp8", "products"], *rows])


def _describe(report: Any) -> None:
    from textwrap import wrap

    say(f"{report['name']} ({report['generation']})")
    features = wrap(_joined(report["features"]), 100)
    _table(
        [
            ["  wave sizes", _joined(report["wave_sizes"])],
            ["  workgroup", f"up to {report['max_threads']} threads"],
            ["  grid", f"up to {_joined(report['max_grid'], ' x ')} workgroups"],
            ["  LDS", f"{report['lds_bytes']} bytes a workgroup, {report['lds_banks']} banks"],
            ["  fp8, bf8", f"{report['fp8']}, {report['bf8']}" if report["fp8"] else "none"],
            *([" " if at else "  features", line] for at, line in enumerate(features)),
        ]
    )
    if report["skus"]:
        say()
        unit = "CUs" if report["generation"].startswith("cdna") else "WGPs"
        rows = [
            [
                sku["name"],
                str(sku["processors"]),
                str(sku["bandwidth"] or "-"),
                _joined(f"{type} {peak:g}" for type, peak in sku["tflops"].items()) or "-",
            ]
            for sku in report["skus"]
        ]
        _table([["product", unit, "TB/s", "peak TFLOPS"], *rows])
    say()
    rows = [
        [each["mnemonic"], each["model"], each["fidelity"], each["rocdl_name"], each["iree_name"] or "-"]
        for each in report["instructions"]
    ]
    _table([["instruction", "arithmetic", "fidelity", "ROCDL", "IREE"], *rows])


def _joined(items: Any, separator: str = ", ") -> str:
    return separator.join(map(str, items))


def _table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
