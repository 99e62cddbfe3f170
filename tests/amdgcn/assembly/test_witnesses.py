"""The parser against the decoder, on LLVM's recorded encodings and on compilers' own files."""

import gzip
import json
import re
from dataclasses import replace

import pytest

from simgpu.frontends.amdgcn.assembly.file import AssemblyFile
from simgpu.frontends.amdgcn.assembly.parser import parse_instruction
from simgpu.frontends.amdgcn.binary.files import read_binary
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.source import source_at
from simgpu.machine.targets import find_target
from tests.support import SHARED

pytestmark = pytest.mark.conformance


@pytest.mark.parametrize("name", ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_every_recorded_text_parses_to_what_its_encoding_decodes_to(name):
    witness = json.loads(gzip.decompress((SHARED / f"conformance/machine-code/encodings-{name}.json.gz").read_bytes()))
    rows = [row for opcode in witness["opcodes"] for row in opcode["rows"]] + witness["corpus"] + witness["spellings"]
    target = find_target(name)
    assert len(rows) > 5000
    for code, *texts in rows:
        expected = decode(bytes.fromhex(code), target, target.default_wave)
        # LLVM prints the 1.0 of a 16-bit integer as 0x3c00, which it reads back as a literal.
        for text in texts[1:] if texts[-1] == "v_add_u16 v0, 1.0, v1" else texts:
            assert parse_instruction(text, target, target.default_wave) == expected, text


@pytest.mark.parametrize("corpus", ["corpus", "corpus-clang", "corpus-large"])
def test_assembly_gives_what_its_code_object_does(corpus):
    paths = sorted((SHARED / corpus).glob("*/kernel.s.gz"))
    assert len(paths) > 5
    for path in paths:
        text, (binary,) = AssemblyFile(source_at(path)), read_binary(path.with_name("kernel.hsaco.gz"))
        assert (text.target, text.version, set(text.kernels)) == (binary.target, binary.version, set(binary.kernels))
        for name, ours in text.kernels.items():
            theirs = binary.kernels[name]
            assert _unplaced(ours) == _unplaced(theirs), path
        functions = {name for name, symbol in binary.symbols.items() if symbol.is_function}
        assert functions == {name for name, symbol in text.symbols.items() if symbol.is_function}
        for name in functions:
            _compare_code(text, binary, name, ours.descriptor.wave)


def _unplaced(kernel):
    return replace(kernel, entry=0, descriptor=replace(kernel.descriptor, entry_offset=0))


def _compare_code(text, binary, name, wave):
    ours, theirs, lines, offset = text.symbols[name], binary.symbols[name], text.source.text.split("\n"), 0
    assert ours.size == theirs.size > 0
    while offset < ours.size:
        instruction, line = text.instruction_at(ours.address + offset, wave)
        expected = decode(binary.read(theirs.address + offset, instruction.size), binary.target, wave)
        if symbol := re.search(r"([\w.$]+)@rel32@lo", lines[line - 1]):  # each image is laid out in its own way
            reached = [
                (each.sources[1].bits + start.address - module.symbols[symbol[1]].address) % 2**32
                for each, start, module in ((instruction, ours, text), (expected, theirs, binary))
            ]
            assert reached[0] == reached[1]
        elif "@rel32@hi" not in lines[line - 1]:
            assert instruction == expected, (text.source.name, line)
        assert lines[line - 1].split()[0].startswith((instruction.mnemonic, ".p2align", ".fill"))
        offset += instruction.size
