"""Plays IREE's runtime: follows the host code that the compiler made, and gives each of its dispatches to simgpu.

Buffers, push constants and grids come from that code alone, so simgpu's own reading of them is not taken on trust.
Only straight-line host code is followed.
"""

import operator
import re

import numpy as np

from tests.sweep.runner import kernel_of

_ARITHMETIC = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "andi": operator.and_, "ori": operator.or_},
    **{"shrui": operator.rshift, "shli": operator.lshift, "select": lambda which, a, b: a if which else b},
    **dict.fromkeys(("divui", "divsi", "floordivsi"), operator.floordiv),
    **dict.fromkeys(("ceildivui", "ceildivsi"), lambda a, b: -(-a // b)),
    **dict.fromkeys(("remui", "remsi"), operator.mod),
    **dict.fromkeys(("minui", "minsi"), min),
    **dict.fromkeys(("maxui", "maxsi"), max),
    **dict.fromkeys(("index_cast", "index_castui", "trunci", "extui", "extsi"), int),
}
_NAME = r"%[\w#-]+"
_RANGE = rf"\(({_NAME}) : [^)]*\)\[({_NAME})(?:, ({_NAME}))?\]"  # a buffer or a slot, an offset, perhaps a length
_RUBBISH = 0x5A


class Host:
    def __init__(self, code, exports, target):
        self.lines = re.sub(r"\n\s*(?=\(%|\]\))", " ", code).splitlines()
        self.exports, self.target = exports, target
        self.entries = list(dict.fromkeys(re.findall(r"hal.executable.export public @(\w+)", exports)))

    def call(self, stage, arguments):
        """`arguments` holds the function's inputs, then an array for each of its results. Gives what was not exact."""
        return _Call(self, stage, arguments).run()

    def sizes(self, entry):
        export = self.exports.partition(f"export public @{entry} ")[2]
        export = re.split(r"hal.executable.export|builtin.module", export)[0]
        sizes = {"block": tuple(map(int, re.findall(r"\d+", re.search(r"workgroup_size = \[.*?\]", export)[0])))}
        for name, attribute in (("wave", "subgroup_size"), ("shared_bytes", "workgroup_local_memory")):
            if stated := re.search(rf"\b{attribute} = (\d+)", export):
                sizes[name] = int(stated[1])
        return sizes


class _Call:
    def __init__(self, host, stage, arguments):
        self.host, self.stage, self.arguments = host, stage, arguments
        self.values = {f"%arg{position}": argument for position, argument in enumerate(arguments)}
        self.recorded = []  # commands, each with the values as they were
        self.results = None
        self.inexact = []

    def run(self):
        for line in self.host.lines:
            if found := re.match(rf"\s*(?:({_NAME}) = )?([\w.]+)(.*)", line):
                result, operation, rest = found.groups()
                self.values[result] = self.evaluate(operation, rest)
        for array, result in zip(reversed(self.arguments), reversed(self.results)):
            _bytes(array)[:] = result[: array.nbytes]
        return self.inexact

    def evaluate(self, operation, rest):
        """None for whatever has no bearing on the dispatches."""
        operands = [self.values.get(name) for name in re.findall(_NAME, rest)]
        match operation.split("."):
            case ["arith", "constant"] if number := re.match(r" (-?\d+) :", rest):
                return int(number[1])
            case ["arith", "cmpi"] if None not in operands:
                return getattr(operator, rest.split(",")[0][-2:])(*operands)
            case ["arith", name] if all(isinstance(each, int) for each in operands) and operands:
                return _ARITHMETIC[name](*operands)
            case ["util", "align"]:
                return -(-operands[0] // operands[1]) * operands[1]
            case ["hal", "buffer_view", "dim"]:
                return operands[0].shape[int(re.search(r"\[(\d+)\]", rest)[1])]
            case ["hal", "buffer_view", "buffer"]:
                return operands[0]
            case ["hal", "device", "queue", "alloca"]:
                return np.full(operands[-1], _RUBBISH, np.uint8)
            case ["hal", "executable", "lookup", "function"]:
                return re.search(r"::@(\w+)\)", rest)[1]
            case ["hal", "command_buffer", "dispatch" | "fill_buffer" | "copy_buffer" as command]:
                self.recorded.append((command, rest, dict(self.values)))
            case ["hal", "device", "queue", "fill" | "copy" as command]:
                self.perform(f"{command}_buffer", rest, self.values, [])
            case ["hal", "device", "queue", "execute", *_]:
                table = _ranges(rest, self.values, [])
                while self.recorded:
                    self.perform(*self.recorded.pop(0), table)
            case ["hal", "buffer_view", "create"]:
                return _bytes(_ranges(rest, self.values, [])[0])
            case ["util", "return"] if "!hal.buffer_view" in rest:
                self.results = [_bytes(each) for each in operands]

    def perform(self, command, rest, values, table):
        def listed(keyword):
            found = re.search(rf" {keyword}\((.*?)\)", rest)
            return [values[name] for name in re.findall(_NAME, found[1] if found else "")]

        if command == "dispatch":
            export = values[re.search(_RANGE, rest)[2]]
            entry = export if isinstance(export, str) else self.host.entries[export]
            buffers = _ranges(rest.partition("bindings")[2], values, table)
            constants = [np.uint32(value % 2**32) for value in listed("constants")]
            kernel = kernel_of(self.stage, target=self.host.target, entry=entry)
            for at, (buffer, parameter) in enumerate(zip(buffers, kernel._executable.parameters)):
                if buffer.dtype == np.uint8:  # the host binds a whole slab of temporaries; simgpu wants exact sizes
                    buffers[at] = _bytes(buffer)[: parameter.size]
            run = kernel.launch(*buffers, *constants, grid=listed("workgroups"), **self.host.sizes(entry))
            self.inexact += run.fidelity
        elif command == "copy_buffer":
            source, target = (_bytes(each)[: listed("length")[0]] for each in _ranges(rest, values, table))
            target[:] = source
        else:
            size = int(re.search(r"pattern\(.*? : i(\d+)", rest)[1]) // 8
            target = _bytes(_ranges(rest, values, table)[0])[: next(iter(listed("length")), None)]
            target.view(f"u{size}")[:] = listed("pattern")[0] % 256**size


def _bytes(array):
    return array.reshape(-1).view(np.uint8)


def _ranges(text, values, table):
    """A range that is a whole input keeps its type, so that the launch checks it."""
    found = []
    for name, offset, length in re.findall(_RANGE, text):
        buffer = table[values[name]] if isinstance(values[name], int) else values[name]
        part = _bytes(buffer)[values[offset] :][: values[length] if length else None]
        found.append(buffer if part.size == buffer.nbytes else part)
    return found
