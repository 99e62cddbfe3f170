"""Writing outputs so that a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from simgpu.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Catches a mistyped path before the work that would fill it."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"{path!r} is not a path to write to")
    if os.path.isdir(path) or not os.path.isdir(Path(path).parent):
        cause = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise InputError(f"cannot write it: {cause}", file=os.fspath(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. A device or pipe is written directly."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                yield stream
            return
        final = Path(path).resolve()
        partial = final.with_name(f".simgpu-{secrets.token_hex(8)}.partial")
        try:
            with open(partial, "xb") as stream:
                yield stream
            if final.exists():
                shutil.copymode(final, partial)
            os.replace(partial, final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror or error}", file=os.fspath(path)) from None
