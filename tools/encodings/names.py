"""The names that LLVM has for numbers, and the other names that it takes for an instruction."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tools.encodings.llvm import Llvm
from tools.encodings.probing import Opcode, Prober


def symbols(prober: Prober, opcodes: list[Opcode]) -> Iterator[tuple[str, str]]:
    """Each is a table's name, and an entry of it."""
    examples = {opcode.mnemonic: opcode for opcode in opcodes}
    tables = [
        ("hwreg", "s_getreg_b32", "simm16", range(64), r"hwreg\((HW\w+)"),
        ("sendmsg", "s_sendmsg", "simm16", range(1024), r"sendmsg\((MSG.*)\)"),
        ("version", "s_version", "simm16", range(256), r"(UC_VERSION_GFX\w+)"),
        ("instid", "s_delay_alu", "simm16", range(16), r"instid0\((\w+)\)"),
        ("format", "tbuffer_load_format_x", "format", range(128), r"format:\[(.*)\]"),
    ]
    for table, mnemonic, field, values, pattern in tables:
        if opcode := examples.get(mnemonic):
            place = {**opcode.format.operands, **opcode.format.modifiers}[field]
            named = set()
            for value in values:
                found = re.search(pattern, prober.text(opcode.format, place.put(opcode.word, value)))
                if found and found[1] not in named and not (table == "format" and "," in found[1]):
                    named.add(found[1])
                    yield table, f"{found[1].replace(' ', '')}={value}"
    # The default format is taken, though it is never printed.
    for name in ["BUF_FMT_8_UNORM"] if prober.llvm.is_rdna else ["BUF_DATA_FORMAT_8", "BUF_NUM_FORMAT_UNORM"]:
        yield "format", f"{name}=1"


def old_names(llvm: Llvm, opcodes: list[Opcode], candidates: Iterable[str]) -> Iterator[str]:
    """Tries each candidate that the target knows on the operands of the target's own instructions."""
    names = sorted(set(candidates) - {opcode.mnemonic for opcode in opcodes})
    refusals = ("invalid instruction", "instruction not supported")
    known = [name for name, result in zip(names, llvm.assemble(names)) if not str(result).startswith(refusals)]
    operands = defaultdict(set)
    for opcode in opcodes:
        if opcode.text and not opcode.format.extension and opcode.format.family != "VOPD":
            operands[opcode.mnemonic.partition("_")[0]].add(opcode.text.partition(" ")[2])
    trials = [(name, text) for name in known for text in sorted(operands[name.partition("_")[0]])]
    found = {}
    for (name, _), result in zip(trials, llvm.assemble([f"{name} {text}" for name, text in trials])):
        if not isinstance(result, str) and (printed := llvm.disassemble(result[1])):
            found[name] = re.sub("_e32$|_e64$", "", printed[0].split()[0])
    return (f"{old}={new}" for old, new in found.items() if old != new)
