"""Takes each wait out of compiled kernels, and weakens it by one. What that breaks must be reported."""

import re
from collections import Counter
from functools import partial
from unittest.mock import patch

import numpy as np

import simgpu
from simgpu.api.kernel import Kernel
from simgpu.frontends.amdgcn import translation
from simgpu.frontends.amdgcn.assembly.parser import parse_instruction
from simgpu.runtime.executable import Executable
from tests.sweep.waits.late import LateLoads, counts_in

MISSED = "changed, and not reported"


def sweep(subject, *, thorough=True):
    """Counts the outcomes. Unless it is `thorough`, a kernel that is reported is not run late."""
    frontend, tally, waits = subject.kernel._executable.frontend, Counter(), {}
    module, lift = frontend.module, translation.lift

    def remember(build, instruction):
        if counts_in(instruction, module.target):
            waits[build.address] = instruction
        lift(build, instruction)

    with patch.object(translation, "lift", remember):
        assert _findings(subject) == set(), "the compiler's own code is clean"
    expected = _late(subject)
    assert expected == _outputs(subject), "lateness changes nothing in the compiler's own code"
    mutants = [(at, *each) for at, wait in sorted(waits.items()) for each in _weaker(wait, module.target)]
    for address, how, text in mutants:
        found = module.instruction_at(address, frontend.stated_wave)
        mutant = found._replace(instruction=parse_instruction(text, module.target, frontend.stated_wave))
        with patch.object(module, "instruction_at", partial(_changed, module.instruction_at, {address: mutant})):
            kinds = _findings(subject)
            is_changed = (thorough or not kinds) and _late(subject) != expected
        verdict = next((kind for kind in ("missing-wait", "race") if kind in kinds), "not reported")
        assert verdict in kinds or not kinds, kinds
        outcome = f"{'changed' if is_changed else 'unchanged'}, and {verdict}" if thorough or not kinds else verdict
        tally[how, outcome] += 1
        if outcome == MISSED:
            print(f"{subject.name}: line {found.line} as `{text}` is not reported")
    return tally


def _changed(original, changes, address, wave):
    return changes.get(address) or original(address, wave)


def _weaker(wait, target):
    """`s_nop` keeps the wait state that the wait was."""
    yield "deleted", "s_nop 0"
    counts = counts_in(wait, target)
    for counter in counts:
        more = counts | {counter: counts[counter] + 1}
        if wait.mnemonic == "s_waitcnt":
            yield "weakened", "s_waitcnt " + " ".join(f"{name}({count})" for name, count in more.items())
        else:
            number = sum(count << 8 * place for place, count in enumerate(reversed(more.values())))
            yield "weakened", f"{wait.mnemonic} {'null, ' * bool(re.match('s_waitcnt_', wait.mnemonic))}{number}"


def _launch(subject, **options):
    """Of a kernel that is translated afresh."""
    arguments = subject.arguments()
    run = Kernel(Executable(subject.kernel._executable.frontend)).launch(*arguments, **subject.sizes, **options)
    return run, arguments


def _findings(subject):
    try:
        return {note.kind for note in _launch(subject)[0].notes} & {"hazard"}
    except simgpu.KernelFault as fault:
        return {finding.kind for finding in fault.findings}


def _outputs(subject):
    try:
        return [each.tobytes() for each in _launch(subject, check=False)[1] if isinstance(each, np.ndarray)]
    except simgpu.Error:  # a stale address or count
        return None


def _late(subject):
    with patch.object(translation, "lift", LateLoads(translation.lift)):
        return _outputs(subject)
