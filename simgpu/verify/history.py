"""Follows a kernel through its stages, and finds the first bad one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from difflib import unified_diff
from itertools import groupby

from simgpu.verify.reference import Source
from simgpu.verify.report import History, Row, Verdict
from simgpu.verify.sizes import sizes_line
from simgpu.verify.trials import Trial

_NUMBERED = re.compile(r"%\d+\b|(?<=%)([a-z_]+[a-z0-9]*?)_\d+\b")


def describe(history: History, trials: Sequence[Trial], source: Source | None) -> None:
    """A reference that allows anything would pass any kernel, so that is said, or refused."""
    history.inputs += sizes_line(source.dynamic if source else ())
    for _, group in groupby(trials, lambda trial: trial.kind):
        alike = list(group)
        unchecked = sum(trial.unchecked for trial in alike)
        sets = f", {len(alike)} sets" * (len(alike) > 1)
        history.inputs.append(f"{alike[0]}{sets}" + f": {unchecked} results are not bounded" * bool(unchecked))
    if not trials:
        return
    if trials[0].seen.undefined or trials[0].unchecked:
        history.caveats.append("The source leaves some values open, so poison and unwritten memory are not reported.")
    if trials[0].inputs and not {"rare", "given"} & {trial.kind for trial in trials}:
        history.caveats.append("Rare values were not tried: its inputs steer its addresses, branches or loops.")
    ordinary = [trial for trial in trials if trial.kind != "rare"]
    sizes = [sum(interval.low.size for interval in trial.expected.values()) for trial in ordinary]
    if not any(sizes):
        history.error = f"{history.name} gives no result to compare"
    elif sizes == [trial.unchecked for trial in ordinary]:
        causes = "a tensor that was never filled, an overflow, or rounding errors that grow from layer to layer"
        history.error = f"the source does not bound any result, because of {causes}"


def conclude(history: History, rows: Iterable[Row], text_of: Callable[[int], str]) -> None:
    """Takes a row for each further stage; `text_of` gives the kernel's text at a row."""
    digest = next((row.digest for row in reversed(history.rows) if row.digest), "")
    for row in rows:
        if history.error and row.verdict is Verdict.RIGHT:  # nothing could have been wrong
            row = replace(row, verdict=Verdict.NOT_RUN, evidence=("there is nothing to compare it with",))
        changed = row.verdict is Verdict.RIGHT and "" not in (digest, row.digest) and digest != row.digest
        digest = row.digest or digest
        history.rows.append(replace(row, rounding_changed=changed))
    history.first_bad = next((at for at, row in enumerate(history.rows) if row.verdict.is_bad), None)
    if history.first_bad is not None and history.last_right is not None:
        names = [f"after {history.rows[at].name}" for at in (history.last_right, history.first_bad)]
        history.diff = diff(text_of(history.last_right), text_of(history.first_bad), *names)


def diff(before: str, after: str, old_name: str, new_name: str) -> str:
    """One new operation renumbers every value after it, so lines that differ only in such numbers count as equal."""
    old, new = before.splitlines(), after.splitlines()
    keys = [[_NUMBERED.sub("", line.strip()) for line in lines] for lines in (old, new)]
    if keys[0] == keys[1]:
        return "\n".join(unified_diff(old, new, old_name, new_name, n=1, lineterm=""))
    lines, places = [], {"-": 0, "+": 0}
    for number, line in enumerate(unified_diff(keys[0], keys[1], old_name, new_name, n=1, lineterm="")):
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
            places = {"-": int(hunk[1]) - 1, "+": int(hunk[2]) - 1}
        elif number > 1:
            sign = line[0]
            line = sign + (old[places["-"]] if sign == "-" else new[places["+"]])
            places = {side: place + (sign in (side, " ")) for side, place in places.items()}
        lines.append(line)
    return "\n".join(lines)
