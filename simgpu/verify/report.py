"""What verifying and bisecting find. Plain data, so that it can cross between processes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from math import inf
from typing import Any

from simgpu.errors import Finding


class Verdict(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    FAULT = "fault"
    INVALID = "invalid"
    NOT_RUN = "not run"
    CRASHED = "internal error"  # simgpu's own, and of a whole case: it says nothing of any stage

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.WRONG, Verdict.FAULT, Verdict.INVALID)


@dataclass(frozen=True)
class Instruction:
    """The first that matters to what is wrong with some machine code."""

    line: int | None  # None if it is one that is missing
    text: str
    reason: str  # empty if a finding gives it
    source: str | None = None  # "kernel.py:21"
    source_text: str = ""
    feeding: tuple[tuple[int, str], ...] = ()  # the line and text of those that gave its operands
    onward: tuple[tuple[int, str], ...] = ()  # and of the next few that take its result on


@dataclass(frozen=True)
class Row:
    """The kernel as one pass left it."""

    verdict: Verdict
    name: str = ""  # of the pass
    number: int | None = None  # of the dump, as `--stage` takes it
    line: int | None = None  # of the dump in its log
    worst_error: float | None = None  # from the middle of what the reference allows; None if it is not finite
    share_of_bound: float | None = None  # the most that any element used of what is allowed
    fidelity: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    unchanged: bool = False  # the pass left the kernel as it was, so it was not run again
    rounding_changed: bool = False  # right, but with other bits than the stage before
    digest: str = ""  # of the results
    races_unseen: bool = False  # its findings are all races on LDS that nothing reads
    spared: bool = False  # the random trial, as a twin of a right stage whose errors it shows
    allowed: tuple[str, ...] = ()  # it differs from the source in a way that it declares: the reason, then an example
    is_pass: bool = True  # or else `name` is that of a file, or of a language
    from_backend: bool = False  # it is machine code, and the last right stage is of LLVM
    instruction: Instruction | None = None

    @property
    def place(self) -> str:
        return f"{'after' if self.is_pass else 'in'} {self.name}"

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["digest"], fields["races_unseen"], fields["spared"], fields["is_pass"], fields["from_backend"]
        return {"pass": fields.pop("name"), "stage": fields.pop("number"), **fields}


@dataclass
class History:
    """One kernel through every pass."""

    name: str
    reference: str = ""  # what the stages were compared with
    inputs: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    first_bad: int | None = None  # among the rows
    diff: str = ""  # from the last right stage to the first bad one
    error: str | None = None  # why it could not be judged
    caveats: list[str] = field(default_factory=list)  # what the verdict does not cover
    judges_a_pass: bool = True  # some stage other than the reference was compared
    has_source: bool = True  # that NumPy evaluates; if not, the reference is one of its own stages
    gaps: list[str] = field(default_factory=list)  # stages that could not be run, and could hide a bug
    out_of_scope: list[str] = field(default_factory=list)  # what lies before its source, or after its last stage
    is_kernel: bool = True  # or the program around the kernels, which is followed only as far as it is on tensors

    @property
    def first_bad_pass(self) -> str | None:
        return None if self.first_bad is None else self.rows[self.first_bad].name

    @property
    def last_right(self) -> int | None:
        earlier = range(len(self.rows) if self.first_bad is None else self.first_bad)
        return max((at for at in earlier if self.rows[at].verdict is Verdict.RIGHT), default=None)

    @property
    def suspects(self) -> list[Row]:
        """The passes that changed the kernel since it was last seen right: more than one if some could not be run."""
        start = 0 if self.last_right is None else self.last_right + 1
        end = len(self.rows) if self.first_bad is None else self.first_bad + 1
        return [row for row in self.rows[start:end] if not row.unchanged]

    @property
    def first_allowed(self) -> Row | None:
        return next((row for row in self.rows if row.allowed), None)

    @property
    def blames_backend(self) -> bool:
        """The last stage of IR is right, and the machine code that was made of it is not."""
        at = self.first_bad
        return at is not None and self.rows[at].from_backend and self.last_right == at - 1

    @property
    def blame(self) -> str | None:
        if self.first_bad is None:
            return None
        bad = self.rows[self.first_bad]
        state = {Verdict.FAULT: "faults", Verdict.INVALID: "cannot run"}.get(bad.verdict, "is wrong")
        right = None if self.last_right is None else self.rows[self.last_right]
        if self.blames_backend and right:
            return f"The backend is at fault: {self.name} is right {right.place}, but {state} {bad.place}"
        if not bad.is_pass:
            before = f", but is right {right.place}" if right else ", and no earlier stage is right"
            return f"{self.name} {state} {bad.place}{before}"
        if len(self.suspects) == 1:
            return f"The first bad pass is {bad.name}: after it, {self.name} {state}"
        if self.last_right is None:
            return f"{self.name} {state} after {bad.name}, and no earlier stage could be run"
        return f"{self.name} goes wrong between pass {self.rows[self.last_right].name} and pass {bad.name}"

    @property
    def doubt(self) -> str | None:
        """Why it is not known to be right in the end, though nothing was found."""
        if self.error or self.first_bad is not None:
            return self.error
        if not self.suspects:
            return next(iter(self.gaps), None)
        if self.last_right is None:
            return f"no stage of {self.name} could be run: {self.suspects[-1].evidence[0]}"
        right, first = self.rows[self.last_right].name, self.suspects[0]
        return (
            f"{self.name} cannot be run from {first.name} on, and was last seen right at {right}: {first.evidence[0]}"
        )

    def as_json(self) -> dict[str, Any]:
        bad = self.first_bad is not None
        return {
            "name": self.name,
            "reference": self.reference,
            "has_source": self.has_source,
            "inputs": self.inputs,
            "first_bad_pass": self.first_bad_pass,
            "first_bad_stage": None if self.first_bad is None else self.rows[self.first_bad].number,
            "suspects": [row.name for row in self.suspects] if bad else [],
            "backend_at_fault": self.blames_backend,
            "diff": self.diff,
            "allowed_difference": (row := self.first_allowed) and {"pass": row.name, "reason": row.allowed[0]},
            "caveats": self.caveats,
            "not_judged": self.doubt,
            "out_of_scope": list(dict.fromkeys(self.out_of_scope)),
            "error": self.error,
        }


@dataclass
class Report:
    """One source for one target, or one log."""

    file: str
    target: str | None = None
    histories: list[History] = field(default_factory=list)
    error: str | None = None  # why nothing could be judged
    seconds: float = 0.0
    crash: str | None = None  # the traceback of a bug of ours

    @property
    def first_bad_pass(self) -> str | None:
        return self._first_bad.first_bad_pass if self._first_bad else None

    @property
    def _first_bad(self) -> History | None:
        bad = {each.rows[each.first_bad].number or inf: each for each in self.histories if each.first_bad is not None}
        return bad[min(bad)] if bad else None

    @property
    def verdict(self) -> Verdict:
        if self.crash:
            return Verdict.CRASHED
        if self.first_bad_pass is not None:
            return Verdict.WRONG
        return Verdict.NOT_RUN if self._doubt else Verdict.RIGHT

    @property
    def summary(self) -> str:
        if self.crash:
            return f"simgpu itself failed, which says nothing of the kernel: {self.crash.splitlines()[-1]}"
        if problem := self._first_bad.blame if self._first_bad else self.error:
            return problem
        if doubt := self._doubt:
            return f"NOT judged: {doubt}"
        rows = [row for history in self.histories for row in history.rows if not row.unchanged]
        right = sum(row.verdict is Verdict.RIGHT for row in rows)
        parts = [
            f"right in all {right} distinct stages" + f" that ran; {len(rows) - right} could not" * (right < len(rows))
        ]
        parts += self._limits()
        if allowed := sum(bool(each.first_allowed) for each in self.histories):
            parts.append(f"{allowed} allowed difference{'s' * (allowed > 1)} on rare values, reported above")
        return "; ".join(parts)

    def _limits(self) -> Iterator[str]:
        """What a verdict of `right` never speaks of."""
        for each in self.histories:
            if not each.has_source:
                yield f"{each.name} is compared only with its earliest stage that runs, which is taken to be right"
        if outside := dict.fromkeys(part for each in self.histories for part in each.out_of_scope):
            yield f"out of scope: {', '.join(outside)}"

    @property
    def _doubt(self) -> str | None:
        """Why it does not pass, though nothing was found."""
        kernels = [history for history in self.histories if history.is_kernel]
        if doubt := self.error or next((kernel.doubt for kernel in kernels if kernel.doubt), None):
            return doubt
        if doubt := next((each.doubt for each in self.histories if each.doubt), None):
            return f"the passes on the whole program, though no fault was found in its dispatches: {doubt}"
        if not any(kernel.judges_a_pass for kernel in kernels):
            return "no pass was judged: it takes two stages that run"
        return None

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "target": self.target,
            "verdict": self.verdict,
            "first_bad_pass": self.first_bad_pass,
            "backend_at_fault": bool(self._first_bad and self._first_bad.blames_backend),
            "summary": self.summary,
            "error": self.error or self.crash,
            "kernels": [history.as_json() for history in self.histories],
            "stages": [{"kernel": each.name, **row.as_json()} for each in self.histories for row in each.rows],
        }
