"""Guesses what the ways back to a loop's header change. Too much costs steps, and too little another translation."""

from functools import cache
from typing import NamedTuple

from simgpu.frontends.amdgcn.flow import Stretch
from simgpu.frontends.amdgcn.instruction import Register
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.module import Located
from simgpu.frontends.amdgcn.registers import M0, SCC, Name
from simgpu.frontends.amdgcn.timing.footprints import destinations
from simgpu.program.graphs import immediate_dominators, reverse_postorder


class Changes(NamedTuple):
    names: frozenset[Name] = frozenset()
    widens: bool = False  # EXEC may come back with lanes that it cannot be shown to have had


class LoopChanges:
    def __init__(self, stretches: list[Stretch], build: Lifter) -> None:
        """Of stretches in reverse postorder."""
        self.stretches, self._build = stretches, build
        self.ranks = {stretch: rank for rank, stretch in enumerate(stretches)}
        self.dominators = immediate_dominators(stretches[0], lambda stretch: stretch.successors.values())
        self.around, self._within = cache(self._around), cache(self._by_stretch)

    def _around(self, header: Stretch) -> Changes:
        """Nothing, if no way leads back to it."""
        rank, dominator = self.ranks[header], self.dominators[header]
        latches = [each for each in header.predecessors if self.ranks[each] >= rank]
        body = reverse_postorder(latches, lambda each: () if each in (header, dominator) else each.predecessors)
        # A function that is not inlined looks like a loop that has other ways in: those to its later callers.
        is_irreducible = any(self.ranks[each] < rank for each in body)
        if is_irreducible:
            body = reverse_postorder([header], lambda each: () if each is dominator else each.predecessors)
        changes = [self._within(each) for each in body if each is not dominator or each is header]
        names = frozenset[Name]().union(*(each.names for each in changes))
        masks = self._build.mask_names("exec")
        if is_irreducible or any(each.widens for each in changes):
            return Changes(names.union(masks), widens=True)
        return Changes(names)

    def _by_stretch(self, stretch: Stretch) -> Changes:
        """A mask that was spilled to a lane, as all are in unoptimized code, comes back as mere bits."""
        names, reloaded, widens, names_of = {SCC}, set[Name](), False, self._build.names_of
        for _, located in stretch.code:
            assert isinstance(located, Located), "a wave goes no further than what cannot be decoded"
            instruction, mnemonic = located.instruction, located.instruction.mnemonic
            for register in destinations(instruction):
                written = names_of(register)
                if register.file != "exec" or mnemonic.startswith(("s_andn2_b", "s_and_not1_b")):
                    names.update(written)
                if register.file == "exec":
                    sources = (each for each in instruction.sources if isinstance(each, Register))
                    widens |= any(reloaded.intersection(names_of(each)) for each in sources)
                elif register.file == "s":
                    reloaded = reloaded.union(written) if mnemonic == "v_readlane_b32" else reloaded.difference(written)
            if mnemonic.startswith("s_set_gpr_idx"):
                names.add(M0)
        return Changes(frozenset(names), widens)
