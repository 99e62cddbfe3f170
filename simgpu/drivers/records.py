"""The log of a run. All its processes append to one file, so what a killed process had found is not lost.

A record is a line of JSON with an `event` and a `process`:

| event | its other fields |
| --- | --- |
| `started` | `launch`, `kernel` |
| `ended` | `launch`, `kernel`, `seconds` |
| `failure` | those of `Failure` |
| `note`, `suppressed` | `kernel`, `finding` |
| `inexact` | `level`, `operation` |
| `remark`, `misfit` | `text` |
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_FILE = "records.jsonl"


@dataclass
class Failure:
    """A launch, or another call of the runtime, that was wrong or could not be carried out."""

    process: int
    launch: int | None = None  # counted from 1 in its process
    kernel: str | None = None
    configuration: str = ""
    grid: list[int] | None = None
    caller: str | None = None  # the line of the program that made the call
    test: str | None = None  # pytest's name for the test that was running
    findings: list[dict[str, Any]] = field(default_factory=list)  # each from `wording.finding_record`
    error: str | None = None  # why simgpu could not carry it out
    trace: str | None = None
    replay: str | None = None  # a shell command


def append(folder: str, event: str, **fields: Any) -> None:
    """One write, which starts a new line, so that a record which was cut short spoils no other."""
    with (
        suppress(FileNotFoundError),
        open(os.path.join(folder, _FILE), "ab", buffering=0) as log,
    ):  # the run may be over
        log.write(f"\n{json.dumps({'event': event, **fields})}".encode())


def read(folder: str) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError), Path(folder, _FILE).open("rb") as log:
        for line in log:
            with suppress(json.JSONDecodeError):
                yield json.loads(line)
