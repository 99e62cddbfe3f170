"""What a traced program tells of each instruction: its registers in every lane, as they were and as it left them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.registers import SCC, VSKIP, Name, Word, is_mask, spelled, words_of
from simgpu.frontends.amdgcn.registry import is_vector
from simgpu.frontends.amdgcn.timing.footprints import footprint_of
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.program.ssa import Value
from simgpu.program.steps import Executed
from simgpu.program.types import BF16, F16, F32, F64, I1, I64, FloatType, VectorType, width_of

_ELEMENTS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64, "b64": I64, "i64": I64}


@contextmanager
def announced(build: Lifter, instruction: Instruction) -> Iterator[None]:
    """Around the lifting of the instruction."""
    uses = footprint_of(instruction, build.wave, build.first_agpr).uses
    read = {tuple(build.names_of(use.register)): use.register.type for use in uses if not use.is_written}
    stated = {tuple(build.names_of(use.register)): use.register.type for use in uses if use.is_written}
    sources = {spelled(names): _contents(build, names, type) for names, type in read.items()}
    exec, vcc = (build.lanes_of(build.read_mask(build.named(file))) for file in ("exec", "vcc"))
    lanes = build.lanes_of(build.exec if is_vector(instruction) else True)
    yield
    results = {spelled(names): _contents(build, names, stated.get(tuple(names), "")) for names in build.written}
    build.add(
        Executed(
            operands=(*sources.values(), *results.values(), exec, vcc, lanes),
            names=list(results),
            data=list(results.values()),
            sources=sources,
            vectors={spelled(names) for names in (*read, *build.written) if names[0].is_vector},
            exec=exec,
            vcc=vcc,
            lanes=lanes,
        )
    )


def _contents(build: Lifter, names: Sequence[Name], stated: str) -> Value:
    """A lane mask is an i1. Other registers have the operand's type, or that of the floats that were put there."""
    cells = [build.cell(name) for name in names]
    if names[0] in (SCC, VSKIP):
        return build.gather(cells, I1)
    if len(names) == build.wave // WORD and (stated == "mask" or names[0].file == "exec" or all(map(is_mask, cells))):
        return build.lanes_of(build.mask_in(cells))
    first, element = cells[0], _ELEMENTS.get(stated.removeprefix("pk_"))
    if not element and isinstance(first, Word) and cells == words_of(first.value):
        element = first.value.element if isinstance(first.value.element, FloatType) else None
    bits = build.gather(cells, words(len(cells)))
    if not element or WORD * len(cells) % width_of(element):
        return bits
    count = WORD * len(cells) // width_of(element)
    return build.repack(bits, VectorType((count,), element) if count > 1 else element)
