"""Splitting a `--mlir-print-ir-after-all` log into its dumps. Nothing is parsed here."""

from __future__ import annotations

import difflib
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from simgpu.errors import InputError
from simgpu.ir.mlir.file import aliases_in, resources_in

_HEADER = re.compile(r"// (?:-----//|\*\*\*) IR Dump (Before|After) ([^\n]*)")
_PASS = re.compile(
    r"(?P<name>.*?)(?P<failed> Failed)?(?:: (?P<flag>[\w-]+)| \((?P<old_flag>[\w-]+)\)|(?= \('| //| \*|$))"
)
_COMMENT = re.compile(r"(?<!:)//|^\s*;")
_SCOPE = re.compile(r"\('[\w.]+' operation(?:: @([^)]*))?\)")


@dataclass(frozen=True)
class Dump:
    """Read it with `read_mlir(dump.text, dump.line, dump.resources)`."""

    number: int  # from 1
    pass_name: str  # `CSEPass`; empty if the file has no header
    pass_flag: str  # `cse`, without its options
    before: bool  # printed before the pass, not after it
    line: int  # of its header, which is the first line of its text
    failed: bool = False  # the pass failed, so the IR may be invalid
    symbol: str = ""  # what the pass ran on, where the header says (`--mlir-print-ir-module-scope`)
    log: str = field(default="", repr=False, compare=False)
    span: tuple[int, int] = field(default=(0, 0), repr=False)
    resources: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def text(self) -> str:
        return self.log[self.span[0] : self.span[1]]

    @cached_property
    def aliases(self) -> dict[str, str]:
        return aliases_in(self.log, *self.span)

    def __str__(self) -> str:
        return f"{'before' if self.before else 'after'} {self.pass_name}" if self.pass_name else "the file"


def split_dumps(text: str) -> list[Dump]:
    """A text with no header is one dump. Whatever comes before the first header is dropped."""
    headers = [found for found in _HEADER.finditer(text) if not _is_quoted(found)]
    if not headers:
        return [Dump(1, "", "", False, 1, log=text, span=(0, len(text)))]
    dumps: list[Dump] = []
    line, counted = 1, 0
    ends = [*(header.start() for header in headers[1:]), len(text)]
    for header, end, resources in zip(headers, ends, _resources_by_dump(text, ends)):
        line += text.count("\n", counted, header.start())
        counted = header.start()
        title = _PASS.match(header[2].rstrip())
        assert title  # it may match nothing
        scope = _SCOPE.search(header[2])
        dumps.append(
            Dump(
                number=len(dumps) + 1,
                pass_name=title["name"].rpartition("::")[2],
                pass_flag=title["flag"] or title["old_flag"] or "",
                before=header[1] == "Before",
                line=line,
                failed=bool(title["failed"]) or " Failed " in header[2],
                symbol=scope[1] or "" if scope else "",
                log=text,
                span=(header.start(), end),
                resources=resources,
            )
        )
    return dumps


def _resources_by_dump(text: str, ends: list[int]) -> list[Mapping[str, str]]:
    """A pass prints blobs only with a whole module. A dump gets the latest of each name, or else the first."""
    first: dict[str, str] = {}
    latest: dict[str, str] = {}
    resources: list[Mapping[str, str]] = []
    for start, end in pairwise([0, *ends]):
        own = resources_in(text[start:end]) if text.find("{-#", start, end) >= 0 else {}
        if changed := {name: blob for name, blob in own.items() if latest.get(name) != blob}:
            latest = latest | changed
            first |= {name: blob for name, blob in changed.items() if name not in first}
        resources.append(ChainMap(latest, first))
    return resources


def _is_quoted(header: re.Match[str]) -> bool:
    """By a comment or a string."""
    before = header.string[header.string.rfind("\n", 0, header.start()) + 1 : header.start()]
    return bool(_COMMENT.search(before)) or before.count('"') % 2 == 1


def matching_dumps(dumps: list[Dump], stage: str | int) -> list[Dump]:
    """Those that `stage` names: a number (negative from the end), or a pass's name or flag.

    Case, dashes and a final `Pass` do not matter. Dumps from before a pass count only if there is none from after it.
    """
    if re.fullmatch(r"-?\d{1,9}", str(stage)):
        number = int(stage)
        if not 1 <= abs(number) <= len(dumps):
            raise InputError(f"there is no dump {number}: they are numbered from 1 to {len(dumps)}")
        return [dumps[number - 1 if number > 0 else number]]
    wanted = _key(str(stage))
    found = [dump for dump in dumps if wanted and wanted in (_key(dump.pass_name), _key(dump.pass_flag))]
    if not found:
        raise InputError(f"no dump is of a pass called {stage}{_nearest(dumps, wanted)}")
    return [dump for dump in found if not dump.before] or found


def select_dump(dumps: list[Dump], stage: str | int) -> Dump:
    """The last of the dumps that `stage` names."""
    return matching_dumps(dumps, stage)[-1]


def _key(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").removesuffix("pass")


def _nearest(dumps: list[Dump], wanted: str) -> str:
    names = {_key(name): name for dump in dumps for name in (dump.pass_name, dump.pass_flag) if name}
    if not names:
        return ": the file has no `IR Dump` headers"
    near = [key for key in names if wanted in key][:4] or difflib.get_close_matches(wanted, names)
    return f"; the nearest are {', '.join(names[key] for key in near)}" if near else ""
