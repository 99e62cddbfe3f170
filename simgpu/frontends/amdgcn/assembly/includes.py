"""The files that `.include` and `.incbin` may read: only those in the source's own folder, or below it."""

from pathlib import Path

from simgpu.errors import InputError

MAX_BYTES = 2**26  # of one


def included_file(name: str, folder: Path | None) -> Path:
    if folder is None:
        raise InputError(f"it includes {name[:200]!r}, and only a file that is given by its path may include others")
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise InputError(f"it includes {name[:200]!r}, which is outside its own folder; copy that file in")
        if not path.is_file():
            raise InputError(f"it includes {name[:200]!r}, and there is no such file in its folder")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it includes {name[:200]!r}, which is past the limit of {MAX_BYTES >> 20} MiB")
    except (OSError, ValueError, RuntimeError):
        raise InputError(f"it includes {name[:200]!r}, which is no path that can be followed") from None
    return path


def included_bytes(name: str, folder: Path | None) -> bytes:
    try:
        return included_file(name, folder).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {name[:200]!r}: {error.strerror}") from None
