"""Operations whose custom form is not in the table.

Host code and dead functions are full of them, so they must not fail the file. Each is kept as an operation with its
text in the attribute `UNREAD`, to be refused if it is ever reached. Its regions are read, for the functions in them.
"""

from __future__ import annotations

import re

from simgpu.ir.core import Op
from simgpu.ir.mlir.reader import RESULTS, USE, Reader
from simgpu.ir.mlir.scanner import STRING
from simgpu.ir.mlir.scopes import UNKNOWN, Name

UNREAD = "simgpu.unread"

BARE_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    **{name: f"func.{name}" for name in ("return", "call", "call_indirect", "constant")},
}

_OP_NAME = rf"[A-Za-z_]\w*+\.[\w$.]++(?!\s*(?:,|=(?!>)))|(?:{'|'.join(BARE_NAMES)})\b"
OP_START = re.compile(rf'(?:{RESULTS.pattern}|"[\w$.]+"\s*\(|{_OP_NAME})', re.ASCII)

_TOKEN = re.compile(rf'{STRING}|//[^\n]*|{USE.pattern}|[()\[\]{{}}\n"]|\Z', re.ASCII)
_REGION = re.compile(rf"\{{\s*+(?://[^\n]*+\s*+)*+(?:\^|(?![\w$.]+\s*\}}){OP_START.pattern})", re.ASCII)
_NEXT = re.compile(rf"\s*+(?://[^\n]*+\s*+)*+(?:[}}^]|\Z|{OP_START.pattern})", re.ASCII)
_CLOSER = {"(": ")", "[": "]", "{": "}"}


def read_unread(reader: Reader, name: str, result_names: list[str], start: int, line: int) -> Op:
    """It ends at the first line end, outside brackets, that another operation follows.

    A name in it that is already defined is taken for an operand; any other, for an argument of the next region.
    """
    op = Op(name, line=line)
    text, position = reader.text, reader.end
    closers: list[str] = []
    arguments: dict[str, Name] = {}
    while found := _TOKEN.search(text, position):
        token, position = found[0], found.end()
        if not token and closers:
            raise reader.fail(f"the text ends before its {closers[-1]!r}", start)
        if not closers and (
            token in ("", "}") or (token == "\n" and (not reader.nesting or _NEXT.match(text, position)))
        ):
            position = found.start()
            break
        if token[0] == "%":
            if value := reader.scope.find(token):
                op.operands.append(value)
            else:
                arguments.setdefault(token, found)
        elif token == "{" and _REGION.match(text, found.start()):
            reader.advance(found.start())
            op.regions.append(
                reader.region(name, [(argument, UNKNOWN) for argument in arguments.values()], known=False)
            )
            position = reader.end
        elif token in _CLOSER:
            closers.append(_CLOSER[token])
        elif token == '"' or (token in ")]}" and (not closers or closers.pop() != token)):
            raise reader.fail(f"unbalanced {token!r}", found.start())
        elif token == "\n":
            reader.advance(position)
            position = reader.position
    reader.advance(position)
    op.attributes[UNREAD] = text[start:position].rstrip()
    op.results = [reader.scope.define(result, UNKNOWN, start) for result in result_names]
    for result in op.results:
        result.op = op
    return op
