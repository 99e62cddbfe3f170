"""Options that several commands share."""

import re
from typing import Annotated

import typer

from simgpu.errors import InputError

MAX_LISTED = 1 << 24

TargetName = Annotated[str | None, typer.Option("--target", help="A chip or product, such as gfx942 or MI300X.")]
Entry = Annotated[str | None, typer.Option("--entry", help="The function to run, if the file has several.")]
Arguments = Annotated[
    list[str] | None,
    typer.Option(
        "--arg",
        metavar="SPEC",
        help="One per argument, in order: a.npy, a.bin, random, zeros, null, a number, or 64x32xf16=random.",
    ),
]


def sizes(text: str | None, option: str) -> list[int] | None:
    """`4`, `4,2,1`, `4x2` or `[4, 2, 1]`."""
    if text is None:
        return None
    parts = re.split(r"\s*[,x ]\s*", text.strip("[]() "))
    if not all(part.isdecimal() and len(part) < 20 for part in parts):
        raise InputError(f"{option} takes whole numbers such as 64 or 8,4,1, not {text!r:.60}")
    return [int(part) for part in parts]


def id_list(text: str | None, option: str) -> list[int] | None:
    """`0,5`, `8-11` (both ends included) or `8:12` (as in Python)."""
    if text is None:
        return None
    ids: list[int] = []
    for part in re.split(r"\s*[,\s]\s*", text.strip("[]() ")):
        if not (found := re.fullmatch(r"(\d{1,19})(?:([-:])(\d{1,19}))?", part)):
            raise InputError(f"{option} takes numbers such as 0,5,8-11, not {text!r:.60}")
        first, end = int(found[1]), int(found[3] or found[1]) + (found[2] != ":")
        if not 0 < end - first <= MAX_LISTED - len(ids):
            raise InputError(f"{option}: {part} must name from 1 to {MAX_LISTED:,} numbers")
        ids += range(first, end)
    return ids
