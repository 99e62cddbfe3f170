"""Which of a target's opcodes have a meaning."""

from typing import NamedTuple

from simgpu.frontends.amdgcn.instruction import GRAPHICS
from simgpu.frontends.amdgcn.registry import meaning_of
from simgpu.machine.encodings import encodings_of
from simgpu.machine.targets import Target


class Support(NamedTuple):
    """Mnemonics, each once however many encodings it has. Graphics and image instructions are left out."""

    running: list[str]
    missing: list[str]

    @property
    def total(self) -> int:
        return len(self.running) + len(self.missing)


def support_on(target: Target) -> Support:
    encodings, support = encodings_of(target), Support([], [])
    for mnemonic in sorted(encodings.mnemonics):
        family = encodings.forms(mnemonic)[0].family
        if family not in GRAPHICS:
            (support.running if meaning_of(mnemonic, family) else support.missing).append(mnemonic)
    return support
