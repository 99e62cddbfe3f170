"""Printing. Names and lines from users' files stay text: no markup, and no control characters."""

import json
import re
from typing import Annotated

import typer

WRONG, CANNOT_RUN = 1, 2  # exit statuses

Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", *, color: str | None = None, err: bool = False) -> None:
    typer.secho(plain(text), fg=color, err=err)


def say_json(report: object) -> None:
    typer.echo(json.dumps(report, indent=2))
