"""A report as text: a row for each stage, then the blame and its evidence."""

from collections.abc import Iterator

from simgpu.verify.report import History, Instruction, Report, Row, Verdict

DIFF_LINES = 60
_DIFF_WIDTH = 200


def report_lines(report: Report, diff_lines: int = DIFF_LINES) -> Iterator[str]:
    for history in report.histories:
        yield f"{history.name}{f' on {report.target}' * bool(report.target)}, against {history.reference or 'nothing'}"
        yield from (f"  {line}" for line in history.inputs)
        yield from _table(history)
        yield from history.caveats
        yield from _allowed(history)
        yield from _conclusion(history, diff_lines)
        yield ""
    yield from (report.crash or "").splitlines()
    yield f"{report.file}: {report.summary}" if not report.error else report.error


def _table(history: History) -> Iterator[str]:
    """In a long log most passes leave the kernel as it was, and those are only counted."""
    shown = [row for row in history.rows if not row.unchanged or row.line is None]
    width = max((len(row.name) for row in shown), default=0)
    if shown:
        yield f"  {'stage':>5}  {'after':{width}}  {'verdict':7}  {'worst error':11}  {'of bound':8}  fidelity"
    for row in shown:
        yield f"  {row.number or '':>5}  {row.name:{width}}  {row.verdict:7}  {_details(row)}".rstrip()
    if hidden := len(history.rows) - len(shown):
        yield f"  {hidden} other passes left it unchanged"


def _details(row: Row) -> str:
    if row.verdict in (Verdict.NOT_RUN, Verdict.INVALID):
        return row.evidence[0]
    error = "-" if row.worst_error is None else f"{row.worst_error:.3g}"
    share = "-" if row.share_of_bound is None else f"{row.share_of_bound:.1%}" if row.share_of_bound < 10 else ">1000%"
    remark = " (unchanged)" if row.unchanged else " (rounding changed)" * row.rounding_changed
    remark += " (races, which a later pass removes)" * (row.verdict is Verdict.RIGHT and bool(row.findings))
    remark += " (an allowed difference)" * bool(row.allowed)
    return f"{error:11}  {share:8}  {', '.join(row.fidelity)}{remark}"


def _allowed(history: History) -> Iterator[str]:
    if row := history.first_allowed:
        reason, *example = row.allowed
        yield f"After {row.name}, {history.name} differs from its source. That is no fault: {reason}."
        yield from (
            f"  {line.replace('are wrong', 'differ').replace('should be', 'the source gives')}" for line in example
        )


def _instruction(name: str, instruction: Instruction) -> Iterator[str]:
    if instruction.line:
        verb = "seems to be" if instruction.reason else "is"  # only a check's finding is certain
        yield f"The first instruction that matters {verb} at line {instruction.line} of {name}:"
        if instruction.source:
            yield f"  {instruction.source}: {instruction.source_text[:_DIFF_WIDTH]}".removesuffix(": ")
        yield f"  {instruction.line} | {instruction.text[:_DIFF_WIDTH]}"
    if instruction.reason:
        yield instruction.reason
    for heading, lines in (("Its operands come from:", instruction.feeding), ("Next on the way:", instruction.onward)):
        yield from [heading] * bool(lines)
        yield from (f"  {line} | {text[:_DIFF_WIDTH]}" for line, text in lines)
    if instruction.line and instruction.reason:
        yield "That is no proof. The faulty instruction may come before it, or after it."


def _conclusion(history: History, diff_lines: int) -> Iterator[str]:
    if history.first_bad is None:
        yield from [f"NOT judged: {history.doubt}"] if history.doubt else []
        return
    yield ""
    yield f"{history.blame}."
    if len(history.suspects) > 1:
        yield f"It is one of: {', '.join(row.name for row in history.suspects)}."
    yield from history.rows[history.first_bad].evidence
    if instruction := history.rows[history.first_bad].instruction:
        yield from _instruction(history.rows[history.first_bad].name, instruction)
    if again := next((row for row in history.rows[history.first_bad :] if row.verdict is Verdict.RIGHT), None):
        yield f"It is right again {again.place}."
    if lines := history.diff.splitlines():
        yield ""
        yield from (line[:_DIFF_WIDTH] + "..." * (len(line) > _DIFF_WIDTH) for line in lines[:diff_lines])
        if len(lines) > diff_lines:
            yield f"... and {len(lines) - diff_lines} more lines of the diff, which --json has whole"
