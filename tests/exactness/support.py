"""Runs a few lines of LLVM IR, and says what they gave and how far that can be trusted."""

import simgpu


def run(result, parameters, body, *arguments, target="gfx942", attributes="", after="", **options):
    """`body` defines %r. Gives its flat values, and the levels that were reported."""
    lines = "\n".join(line.strip() for line in body.split(";"))
    text = f"define {result} @f({parameters}) {attributes} {{\n{lines}\nret {result} %r\n}}\n{after}\n"
    return outcome(text, *arguments, target=target, **options)


def outcome(text, *arguments, target="gfx942", **options):
    done = simgpu.parse(text, target=target).launch(*arguments, **{"block": 1, "grid": 1} | options)
    values = done.results[0].ravel().tolist() if done.results else None
    return values, {str(record.level) for record in done.fidelity}


def module_flag(name, value):
    return f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"{name}", i32 {value}}}'
