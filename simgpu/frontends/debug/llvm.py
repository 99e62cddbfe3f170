"""LLVM IR's `!dbg`, and the metadata that it leads to."""

import re

from simgpu.frontends.debug.text import BUNDLE, Definitions, Text, joined
from simgpu.ir.mlir.scanner import unquoted
from simgpu.positions import MAX_FRAMES, Frames, Position

_DEFINITION = re.compile(r"^[ \t]*+(!\d++)\s*+=\s*+(?:distinct\s++)?", re.MULTILINE)
# The cases of a switch take several lines.
_ATTACHMENT = re.compile(r'(?:"[^"\n]*+"|\[[ \t]*+\n[^\[\]]*+\]|[^";\n])*?!dbg\s++')
_NODE = re.compile(r'(?:distinct\s++)?!DI\w++\(((?:"[^"\n]*+"|[^"\n])*+)')
_REFERENCE = re.compile(r"!\d++")
_FIELD = re.compile(r'\b(\w++):\s*+("[^"]*+"|!?\d{1,10}+)')


class LlvmLocations(Text):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._nodes = Definitions(text, _DEFINITION, BUNDLE)

    def frames_at(self, line: int) -> Frames:
        attachment = _ATTACHMENT.match(self.text, self.start_of(line))
        if attachment is None:
            return ()
        nodes, start = self._nodes.of_part(self._nodes.part_at(attachment.end())), attachment.end()
        reference = _REFERENCE.match(self.text, start)
        node, frames = self._fields(nodes.get(reference[0]) if reference else start), []
        for _ in range(MAX_FRAMES):
            number = node.get("line", "")
            if number.isdecimal() and int(number) and (path := self._path_of(node, nodes)):
                frames.append(Position(path, int(number)))
            node = self._fields(nodes.get(node.get("inlinedAt", "")))
        return tuple(frames)

    def _path_of(self, node: dict[str, str], nodes: dict[str, int]) -> str | None:
        for _ in range(MAX_FRAMES):
            if node.get("filename", "").startswith('"'):
                return joined(unquoted(node.get("directory", '""')), unquoted(node["filename"]))
            node = self._fields(nodes.get(node.get("file") or node.get("scope", "")))
        return None

    def _fields(self, start: int | None) -> dict[str, str]:
        node = start and _NODE.match(self.text, start)
        return dict(_FIELD.findall(node[1])) if node else {}
