"""What the debug information of every language needs of its text."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

BUNDLE = re.compile(r"__CLANG_OFFLOAD_BUNDLE____START__")  # clang writes a module for each target to one file


class Text:
    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0]

    def start_of(self, line: int) -> int:
        while len(self._starts) < line and self._starts[-1] < len(self.text):
            self._starts.append(self.text.find("\n", self._starts[-1]) + 1 or len(self.text))
        return self._starts[min(max(line, 1), len(self._starts)) - 1]


class Definitions:
    """Where each name is defined. A pattern's first group is the name, and its value follows the match."""

    def __init__(self, text: str, pattern: re.Pattern[str], separator: re.Pattern[str]) -> None:
        self._text, self._pattern = text, pattern
        self._bounds = [0, *(found.start() for found in separator.finditer(text)), len(text) + 1]
        self._by_part: dict[int, dict[str, int]] = {}

    def part_at(self, offset: int) -> int:
        return bisect_right(self._bounds, offset) - 1

    def bounds_of(self, part: int) -> tuple[int, int]:
        return self._bounds[part], self._bounds[part + 1]

    def of_part(self, part: int) -> dict[str, int]:
        if part not in self._by_part:
            self._by_part[part] = dict(self._found(*self.bounds_of(part)))
        return self._by_part[part]

    @cached_property
    def anywhere(self) -> dict[str, int]:
        return dict(self._found(0, len(self._text)))

    def _found(self, start: int, end: int) -> Iterator[tuple[str, int]]:
        return ((found[1], found.end()) for found in self._pattern.finditer(self._text, start, end))


def joined(*parts: str) -> str:
    """A file's path, from its folders and its name."""
    return posixpath.normpath(posixpath.join(*parts))
