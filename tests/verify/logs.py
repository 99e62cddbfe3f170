"""Real IREE's pass logs, and bugs planted in them."""

import json
import re
from functools import cache

from simgpu.ir.dumps import split_dumps
from simgpu.machine.targets import find_target
from simgpu.verify.iree import pass_log
from tests.support import simgpu_command


@cache
def dumps_of(source, target, *flags):
    return split_dumps(pass_log(source, find_target(target), flags))


def thinned(dumps, *passes):
    """The first dump of each of these passes, which keeps a test quick."""
    return [next(dump for dump in dumps if dump.pass_name == name) for name in passes]


def planted(dumps, first, pattern, replacement):
    """The log, with a bug from the dump of pass `first` onwards."""
    start = [dump.pass_name for dump in dumps].index(first)
    assert re.search(pattern, dumps[start].text)
    return "".join(re.sub(pattern, replacement, d.text) if at >= start else d.text for at, d in enumerate(dumps))


def joined(dumps):
    return "".join(dump.text for dump in dumps)


def bisected(folder, text, *options):
    """The exit status and the report."""
    (folder / "passes.log").write_text(text)
    outcome = simgpu_command("bisect", folder / "passes.log", "--json", "--jobs", 1, *options)
    assert outcome.out, outcome.err
    return outcome.status, json.loads(outcome.out)


def log_of(**functions):
    return "".join(f"// -----// IR Dump After {name} ({name}) //----- //\n{text}\n" for name, text in functions.items())
