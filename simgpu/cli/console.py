"""Printing. Names and lines from users' files stay text: no markup, and no control characters."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from simgpu.errors import InputError
from simgpu.terminal import plain

WRONG, CANNOT_RUN = 1, 2  # exit statuses

Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


def say(text: str = "", *, color: str | None = None, err: bool = False) -> None:
    try:
        typer.secho(plain(text), fg=color, err=err)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())
        if not isinstance(error, BrokenPipeError):  # a reader that has seen enough leaves the exit status as it is
            raise InputError(f"cannot write the report: {error.strerror}") from None


def say_json(report: object) -> None:
    say(json.dumps(report, indent=2))


@contextmanager
def errors_as_json(wanted: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if wanted:
            say_json({"verdict": "not run", "error": str(error), "file": error.file, "line": error.line})
        raise
