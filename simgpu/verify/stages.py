"""The stages of one function in a log: which pass left each, and the history that their rows make."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from simgpu.frontends.mlir.logs import Log, Version
from simgpu.verify.history import conclude
from simgpu.verify.report import History, Row, Verdict

_VARIANT = "hal.executable.variant"
_FOR_AMD = re.compile(r"rocm|hip|amdgpu|gfx")
_AT_COMPILE_TIME = re.compile(r"_?jit_eval(_|$)")
_FRAMEWORKS = {
    **dict.fromkeys(("torch", "torch_c", "tm_tensor"), "PyTorch's dialects"),
    **dict.fromkeys(("stablehlo", "chlo", "mhlo", "vhlo"), "StableHLO"),
    **dict.fromkeys(("tt", "ttg", "amdg"), "Triton's dialects"),
    "tosa": "TOSA",
}
_OF_A_FRAMEWORK = re.compile(r'^ *(?:%[^=\n]*= )?"?({0})\.|!({0})\.'.format("|".join(_FRAMEWORKS)), re.MULTILINE)


class Left(NamedTuple):
    """A function as a pass left it."""

    version: Version
    by: str


def stages_of(versions: Sequence[Version]) -> list[Left]:
    """A dump from before a pass shows what the one before it did."""
    if any(not version.dump.before for version in versions):
        kept = [version for at, version in enumerate(versions) if not version.dump.before or at == 0]
        return [Left(version, "the input" if version.dump.before else version.dump.pass_name) for version in kept]
    return list(map(Left, versions, ["the input", *(version.dump.pass_name for version in versions)]))


def devices_of(log: Log, name: str) -> set[str]:
    """Where a function is to run: "gpu", "other", or both. IREE folds constants by compiling for the host's CPU."""
    if _AT_COMPILE_TIME.match(name) and log.dispatches:
        return {"other"}
    devices = set()
    for member in log.members[name]:
        text = member.dump.log
        if member.is_record and (start := text.rfind(_VARIANT, member.dump.span[0], member.start)) >= 0:
            devices.add("gpu" if _FOR_AMD.search(text, start, text.index("\n", start)) else "other")
    return devices or {"gpu"}


def evaluated(version: Version) -> str:
    return f"its source {version.dump} (stage {version.dump.number}), evaluated with NumPy"


def conclude_stages(history: History, stages: Sequence[Left], rows: dict[object, Row]) -> None:
    """`rows` has one for each version's key."""
    keys = [None, *(version.key for version, _ in stages)]
    named = [
        replace(
            rows[version.key],
            name=name,
            number=version.dump.number,
            line=version.dump.line,
            unchanged=version.key == key,
        )
        for (version, name), key in zip(stages, keys)
    ]
    conclude(history, named, lambda at: stages[at].version.text)
    first = next((at for at, row in enumerate(history.rows) if row.verdict is not Verdict.NOT_RUN), 0)
    _account_for_start(history, stages[:first])


def _account_for_start(history: History, unrun: Sequence[Left]) -> None:
    """A bug in the stages before the first that runs would be part of the reference, and so would never show."""
    start = 0
    for at, (version, _) in enumerate(unrun):
        if dialect := input_dialect(version):
            history.out_of_scope += [f"the passes that lower {dialect}"]
            start = at + 1
    if start < len(unrun) and history.reference != evaluated(unrun[start].version):
        row, trusted = history.rows[start], history.rows[len(unrun)].name
        history.gaps.append(
            f"the passes on {history.name} up to {trusted}, as no earlier stage runs: {row.evidence[0]}"
        )


def input_dialect(version: Version) -> str | None:
    """The framework whose own operations a stage still has. The source is what is left once they are lowered."""
    found = _OF_A_FRAMEWORK.search(version.function.text)
    return _FRAMEWORKS[found[1] or found[2]] if found else None
