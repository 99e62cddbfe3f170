"""The YAML between `.amdgpu_metadata` and `.end_amdgpu_metadata`, as the document that a code object would hold."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.lines import Line
from simgpu.frontends.amdgcn.assembly.tokens import integer_of

MAX_NESTING = 32

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NAMES = (".name", ".symbol", ".type_name")  # which stay text, even if they read as `1` or `true`
_INTEGER = re.compile(r"(-?)(0x[0-9a-fA-F]{1,16}|0[0-7]{0,21}|[1-9][0-9]{0,18})")


def document_in(lines: Sequence[Line]) -> object:
    """It is built from the parser's events, so that no tag means anything and no alias is expanded."""
    text = textwrap.dedent("\n".join(line.text.expandtabs() for line in lines))
    try:
        events = (
            each for each in yaml.parse(text, _LOADER) if isinstance(each, yaml.NodeEvent | yaml.CollectionEndEvent)
        )
        documents = [_node(event, events, 0) for event in events]
    except (yaml.YAMLError, UnicodeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it has a stray character")
        line = lines[min(mark.line, len(lines) - 1)].number if mark else None
        raise InputError(f"the metadata is not valid YAML: {problem}", line) from None
    return next(filter(None, documents), {})


def _node(event: Any, events: Iterator[Any], depth: int, key: object = None) -> object:
    if depth > MAX_NESTING:
        raise InputError(f"the metadata is nested more than {MAX_NESTING} deep, which is the limit")
    if isinstance(event, yaml.AliasEvent):
        raise InputError(f"the metadata has the alias *{event.anchor:.40}, and LLVM reads none")
    if isinstance(event, yaml.ScalarEvent):
        return event.value if key in _NAMES or event.tag == "!str" else _scalar(event.value)
    items: list[object] = []
    is_map = isinstance(event, yaml.MappingStartEvent)
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append(_node(inner, events, depth + 1, items[-1] if is_map and len(items) % 2 else None))
    return dict(zip(map(str, items[::2]), items[1::2])) if is_map else items


def _scalar(text: str) -> object:
    if found := _INTEGER.fullmatch(text):
        return integer_of(found[2]) * (-1 if found[1] else 1)
    return {"true": True, "false": False, "": None}.get(text, text)
