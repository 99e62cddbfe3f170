"""Lays LLVM IR out as LLVM prints it, whatever its author did: without comments, and with a statement to a line."""

import re
from collections.abc import Iterator
from itertools import pairwise

from simgpu.ir.llvm.tokens import NAME

UNNAMED = frozenset({"store", "fence", "call", "br", "switch", "ret", "unreachable"})  # may start a statement

_DEBUG_LOCATION = re.compile(r', !dbg !\d++(?![^"\n]*+")')  # no quote follows, so it is not in a string
_STRING_OR_COMMENT = re.compile(r'"[^"\n]*+"|;[^\n]*+|(?<!\S)/\*.*?\*/', re.DOTALL)
_CODE = re.compile(r'(?:[^";]++|"[^"]*+"?)*+')
_OLD_LABEL = re.compile(r"; <label>:(\d+):?(?:\s|$)")
_LABEL_AND_MORE = re.compile(rf"({NAME}:)\s*+(?=[%a-z])", re.ASCII)
_BRACKET = re.compile(r'"[^"]*+"|[()\[\]{}]')
_STATEMENT = re.compile(
    rf"%{NAME} *= *(?:(?:must|no)?tail )?\w+|{NAME}:(?!\S)|\"[^\"]*+\"|"
    rf"(?<!\S)(?:(?:must|no)?tail )?(?:{'|'.join(sorted(UNNAMED))})(?!\S)",
    re.ASCII,
)
_STARTS = ("define ", "declare ", "attributes #", "@", "!", "%")
_HOST_BUNDLE = re.compile(
    r"^; __CLANG_OFFLOAD_BUNDLE____START__ host.*?(?:^; __CLANG_OFFLOAD_BUNDLE____END__|\Z)", re.M | re.S
)

Line = tuple[int, str]  # its number in the file, and its text


def lines_of(text: str) -> list[Line]:
    """A function's body ends in a line that is `}`. Debug locations are left out, so that more lines are alike."""
    text = _DEBUG_LOCATION.sub("", text)
    if "__CLANG_OFFLOAD_BUNDLE__" in text:
        text = _HOST_BUNDLE.sub(_blank, text)
    if "/*" in text:
        text = _STRING_OR_COMMENT.sub(lambda found: _blank(found) if found[0][0] == "/" else found[0], text)
    codes = (_code(line) if ";" in line else line.strip() for line in text.split("\n"))
    rest = ((number, code) for number, code in enumerate(codes, 1) if code)
    lines: list[Line] = []
    in_body = False
    for number, code in rest:
        if code.startswith("define "):
            header, code = _header(code, rest)
            lines.append((number, header))
            in_body = True
        if not in_body:
            lines.append((number, _joined(code, rest) if code[-1] in ",([{" and code.startswith(_STARTS) else code))
            continue
        if ":" in code and (label := _LABEL_AND_MORE.match(code)):
            lines.append((number, label[1]))
            code = code[label.end() :]
        if code.startswith("switch") or (code.endswith((",", "(", "[")) and (_depth(code) > 0 or " phi " in code)):
            code = _joined(code, rest)
        if code[:1] == "}" or (code[-1:] == "}" and _depth(code) < 0):
            lines += [(number, code[:-1].rstrip())] * (code[0] != "}") + [(number, "}")]
            in_body = False
        elif code:
            lines.append((number, code))
    return lines


def statements_in(line: str) -> list[str]:
    """Several may share a line. That is rare, so it is asked only of a line that cannot be read as one."""
    starts = [found.start() for found in _STATEMENT.finditer(line) if not found[0].endswith('"')]
    return [line[start:end].strip() for start, end in pairwise(sorted({0, *starts, len(line)}))]


def _blank(found: re.Match[str]) -> str:
    return " " + "\n" * found[0].count("\n")


def _code(line: str) -> str:
    if label := _OLD_LABEL.match(line.lstrip()):  # until LLVM 9, a block's number was written only in a comment
        return f"{label[1]}:"
    return _CODE.match(line)[0].strip()  # type: ignore[index]


def _depth(code: str) -> int:
    """How many more brackets it opens than it closes."""
    return sum((bracket in "([{") - (bracket in ")]}") for bracket in _BRACKET.findall(code))


def _joined(code: str, rest: Iterator[Line]) -> str:
    """With the lines that continue it."""
    parts, depth = [code], _depth(code)
    awaits_cases = code.startswith("switch") and "[" not in code
    while (depth > 0 or parts[-1][-1] == "," or (awaits_cases and len(parts) == 1)) and (line := next(rest, None)):
        parts.append(line[1])
        depth += _depth(line[1])
    return " ".join(parts)


def _header(code: str, rest: Iterator[Line]) -> tuple[str, str]:
    """A definition up to the brace that opens its body, and what follows that on its line."""
    parts: list[str] = []
    depth, is_past_arguments = 0, False
    while True:
        for found in _BRACKET.finditer(code):
            if found[0] == "{" and not depth and is_past_arguments and code[found.start() - 1 : found.start()] != "!":
                return " ".join([*parts, code[: found.end()]]), code[found.end() :].strip()
            depth += (found[0] in "([{") - (found[0] in ")]}")
            is_past_arguments |= found[0] == ")" and not depth and (bool(parts) or "@" in code[: found.start()])
        parts.append(code)
        if (line := next(rest, None)) is None:
            return " ".join(parts), ""
        code = line[1]
