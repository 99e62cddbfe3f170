"""Takes off what a CI system, a test runner or a logger put in front of the lines of IR or assembly.

No list of their formats could be complete. So a prefix is learned from a line where it stands before something that
can only be IR, and is then taken off every line that starts alike, but for its numbers.
"""

import re

MAX_PREFIXES = 32  # of different shapes, in one file

ASSEMBLY = r"[ \t]*+(?:\.amd(?:gcn|hsa|gpu)_\w+|s_endpgm\b|(?:[sv]|ds|global|buffer|flat)_\w++ +[sva][\d\[])"
_FUNCTION = r'"?\b(?:func|gpu|llvm|util|tt)\.func(?: [^\n@{]{0,80}+@|"\()|\bdefine [^\n@]{1,300}+@[-\w$."]++\('
_MODULE = r'\b(?:builtin\.|gpu\.)?module (?:[{@]|attributes )|"builtin\.module"\(|\bhal\.executable (?:\w+ )?@'
_DEFINITION = r'%[\w.]++(?::\d+)? = (?:"?[a-z_]\w*+\.[a-z]|(?:tail )?call |getelementptr |load |f?add |f?mul |[if]cmp )'
_PREFIXED = re.compile(
    r'\n(?P<prefix>(?: {1,8}+(?=[\d|>\[]))?+(?!//|[;^!@:,)]|#\w+ =)[^\s%@{}"][^\n%{}"]{0,200}?)[ \t]*+'
    rf"(?:(?P<header>// (?:-----//|\*\*\*) IR Dump )|(?P<opener>{_FUNCTION}|{_MODULE})"
    rf"|(?P<alias>#[A-Za-z_]\w*+ =) (?:affine_|#)|(?P<name>; ModuleID = )"
    rf"|(?P<kernel>\.end_amdhsa_kernel)|{_DEFINITION})"
)
_PLAIN_FUNCTION = re.compile(rf"(?:\A|\n)[ \t]*+(?:{_FUNCTION})(?![^\n]*+\n[ \t]*+\^~*+\n)")  # and not a quoted one
_IR = re.compile(rf"[ \t]*+(?:{_FUNCTION}|{_MODULE}|[a-z_]\w*+\.[\w.]++ [^\n]*[@<]|return\b)")
_QUOTES = re.compile(r"\b(?:error|warning|remark|note): |(?<!:)//|(?:^|\s);")
_OPERATION_OR_LABEL = re.compile(r"[a-z_]\w*\.[\w.]+(?:\s|$)|[-\w$.]+:$")
_TIMESTAMP = re.compile(r"\n\[?\d{4}-\d\d-\d\dT[\d:.]++Z\]? ?")


def has_function(text: str) -> bool:
    """Whether a line starts a function, in MLIR or in LLVM IR."""
    return bool(_PLAIN_FUNCTION.search(text))


def without_prefixes(text: str) -> str:
    text = _TIMESTAMP.sub("\n", f"\n{text}")
    for _ in range(MAX_PREFIXES):
        if (shape := _next_shape(text)) is None:
            break
        margins = re.findall(rf"\n{shape}([ \t]*+)(?=\S)", text)
        text = re.sub(rf"\n{shape}[ \t]{{0,{min(map(len, margins))}}}", "\n", text)
    return text[1:]


def _next_shape(text: str) -> str | None:
    """Debug output prefixes whole functions too. Beside plain functions, those are left as chatter."""
    has_plain = None
    for found in _PREFIXED.finditer(text):
        prefix = found["prefix"]
        if _QUOTES.search(prefix) or _IR.match(text, found.start() + 1):
            continue
        shape = _shape_of(prefix, is_word=prefix[-1].isalnum() and text[found.end("prefix")].isspace())
        if found["header"]:
            return shape
        if found["kernel"]:
            return None if re.search(f"\n{ASSEMBLY}", text) else shape
        if found["name"]:
            if "\n; ModuleID = " not in text:
                return shape
        elif found["opener"] or found["alias"]:
            has_plain = has_function(text) if has_plain is None else has_plain
            is_alone = not re.compile(rf"[^\n]*+\n{shape}").match(text, found.end())
            if not has_plain or (is_alone and not (found["alias"] and f"\n{found['alias']}" in text)):
                return shape
        elif _follows_plain_ir(text, found.start(), shape) and not _OPERATION_OR_LABEL.match(prefix):
            return shape
    return None


def _shape_of(prefix: str, is_word: bool) -> str:
    """A pattern in which numbers and padding may vary."""
    pieces = re.findall(r"\d+|\s+|.", prefix.strip())
    shape = "".join(r"\d++" if each.isdigit() else r"[ \t]++" if each.isspace() else re.escape(each) for each in pieces)
    return r" *+" * (prefix[0] == " " or prefix[0].isdigit()) + shape + r"(?!\S)" * is_word


def _follows_plain_ir(text: str, end: int, shape: str) -> bool:
    line = text[text.rfind("\n", 0, end) + 1 : end]
    return not re.match(shape, line) and (line.endswith("{") or bool(re.match(r"[ \t]+[%a-z}]", line)))
