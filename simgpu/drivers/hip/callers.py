"""Finds the program's own line from an address in its host code, if it was built with debug information."""

from functools import cache
from pathlib import Path

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.dwarf import Dwarf
from simgpu.frontends.amdgcn.binary.elf import Elf
from simgpu.frontends.amdgcn.binary.image import Image
from simgpu.positions import Frames


@cache
def frames_of(process: int, returns: tuple[int, ...]) -> Frames:
    """Of a call, from the addresses that it and its callers return to, as far as the first outside HIP's headers."""
    frames: Frames = ()
    for address in returns:
        own = _frames_at(process, address - 1)
        frames += own
        if not own or any(each.is_own for each in own):
            break
    return frames


def _frames_at(process: int, address: int) -> Frames:
    try:
        starts: dict[str, int] = {}
        for line in Path(f"/proc/{process}/maps").read_text(errors="surrogateescape").splitlines():
            addresses, _, _, _, _, path = [*line.split(maxsplit=5), ""][:6]
            start, stop = (int(each, 16) for each in addresses.split("-"))
            base = starts.setdefault(path, start)
            if start <= address < stop and (found := _debug_information(path)):
                dwarf, is_relocated = found
                return dwarf.frames_at(address - base * is_relocated)
    except (OSError, InputError):  # a sandbox may hide the process
        pass
    return ()


@cache
def _debug_information(path: str) -> tuple[Dwarf, bool] | None:
    if not path.startswith("/"):
        return None
    elf = Elf(Path(path).read_bytes())
    if not any(section.name == ".debug_line" for section in elf.sections):
        return None
    return Dwarf(Image(elf)), elf.header.e_type == "ET_DYN"
