"""Changes one instruction of some assembly, as a faulty backend might: a number, a register or the opcode."""

import re

_INSTRUCTION = re.compile(
    r"\s+(?!s_(?:wait|nop|delay|clause|sendmsg|setprio|c?branch))([vs]|ds|global|buffer|flat)_\w+ "
)
_NUMBER = re.compile(r"(?:(?<=, )|(?<=offset:)|(?<=offset[01]:))(?:0x[0-9a-f]+|\d+)(?![\w.])")
_REGISTER = re.compile(r"\b([vs])(?:\d+\b|\[(\d+):(\d+)\])")
_SIBLINGS = [
    ("_add_", "_sub_"), ("_mul_f", "_add_f"), ("_max", "_min"), ("_and_b", "_or_b"), ("_or_b", "_xor_b"),
    ("_lshlrev_", "_lshrrev_"), ("_lshl_b", "_lshr_b"), ("_lshrrev_b32", "_ashrrev_i32"), ("_lshl_or_b", "_and_or_b"),
    ("_lshl_add_u32", "_add_lshl_u32"), ("_lt_", "_ge_"), ("_gt_", "_le_"), ("_eq_", "_ne_"), ("_exp_", "_log_"),
    ("_rcp_f", "_rsq_f"), ("_f32_i32", "_f32_u32"),
]  # fmt: skip
_NEARBY = 12  # instructions, from which a wrong register is taken


def plant(text, random):
    """The kind of fault, the number of its line, and the new text. Each kind is as likely as the others."""
    lines = text.split("\n")
    code = {at: line.split(";")[0].rstrip() for at, line in enumerate(lines) if _INSTRUCTION.match(line)}
    kind, places = random.choice(list(_KINDS)), list(code)
    for index in random.sample(range(len(places)), len(places)):
        at, before = places[index], " ".join(code[each] for each in places[max(index - _NEARBY, 0) : index])
        if changes := sorted(set(_KINDS[kind](code[at], before)) - {code[at]}):
            lines[at] = random.choice(changes)
            break
    return kind, at + 1, "\n".join(lines)


def _numbers(line, before):
    for found in _NUMBER.finditer(line):
        number = int(found[0], 0)
        step = number & -number or 4
        for other in (number * 2, number // 2, number + step, number - step, number + 1):
            yield _with(found, abs(other))


def _registers(line, before):
    def shape(found):
        return found[1], int(found[3] or 0) - int(found[2] or 0)

    is_store = re.search("store|write", line)
    for found in list(_REGISTER.finditer(line))[0 if is_store else 1 :]:
        yield from (_with(found, other[0]) for other in _REGISTER.finditer(before) if shape(other) == shape(found))


def _opcodes(line, before):
    for pair in _SIBLINGS:
        yield from (line.replace(old, new, 1) for old, new in (pair, pair[::-1]))


def _with(found, replacement):
    return f"{found.string[: found.start()]}{replacement}{found.string[found.end() :]}"


_KINDS = {"number": _numbers, "register": _registers, "opcode": _opcodes}
