"""Runs a few lines of MLIR on arrays with one row for each thread."""

import re
from typing import NamedTuple

import numpy as np

import simgpu
from simgpu.numerics.dtypes import FLOAT_DTYPES, integer_dtype


class Outcome(NamedTuple):
    results: list
    fidelity: list


def dtype_of(type):
    element = re.sub(r"vector<(\d+x)*|>", "", type)
    return FLOAT_DTYPES.get(element) or integer_dtype(64 if element == "index" else int(element[1:]))


def launch(body, arguments, results, *, target="gfx942", attributes="", wave=None, check=False, **options):
    """`arguments` maps `%a: type` to its values, and `results` maps names to types."""
    names, types = ", ".join(results), ", ".join(results.values())
    text = f"""func.func @f({", ".join(arguments)}) -> ({types}) attributes {{{attributes}}} {{
      {body}
      return {names} : {types}
    }}"""
    arrays = [np.asarray(values, dtype_of(name.split(": ")[1])) for name, values in arguments.items()]
    threads = len(arrays[0])
    block = options.pop("block", threads if threads <= 1024 else 1024)
    kernel = simgpu.parse(text, target=target)
    run = kernel.launch(*arrays, grid=threads // block, block=block, wave=wave, check=check, **options)
    return Outcome([held(result, type) for result, type in zip(run.results, results.values())], run.fidelity)


def held(values, type):
    """Integers as unsigned."""
    if values.dtype.kind != "i":
        return values
    width = 64 if type == "index" else int(re.search(r"i(\d+)", type)[1])
    return values.view(dtype_of(type)) & (1 << width) - 1


def generic(name, types, results, properties=""):
    """One operation on `%a0`, `%a1`, ..., giving `%r0`, `%r1`, ..."""
    names = ", ".join(f"%r{i}" for i in range(len(results)))
    operands = ", ".join(f"%a{i}" for i in range(len(types)))
    return f'{names} = "{name}"({operands}) <{{{properties}}}> : ({", ".join(types)}) -> ({", ".join(results)})'


def run_op(name, operands, results, properties="", **options):
    """`operands` are pairs of a type and its values."""
    results = [results] if isinstance(results, str) else results
    body = generic(name, [type for type, _ in operands], results, properties)
    arguments = {f"%a{i}: {type}": values for i, (type, values) in enumerate(operands)}
    return launch(body, arguments, {f"%r{i}": type for i, type in enumerate(results)}, **options)


def result_of(name, operands, result, properties="", **options):
    return run_op(name, operands, result, properties, **options).results[0]


def findings(body, arguments, result, type, *, guard="%true", **options):
    """The kinds that are reported if the threads for which `guard` holds store `result`, which `body` defines."""
    threads = len(next(iter(arguments.values())))
    size = re.sub(r"vector<(\d+)x.*", r"\1", type) if "vector" in type else None
    memref = f"memref<{threads}x{size or 1}x{re.sub(r'vector<[0-9]+x|>', '', type)}>"
    store = f"vector.store {result}, %out[%id, %c0] : {memref}, {type}"
    text = f"""func.func @f(%out: {memref}, {", ".join(arguments)}) {{
      %id = gpu.thread_id x
      %c0 = arith.constant 0 : index
      %true = arith.constant true
      {body}
      scf.if {guard} {{
        {store if size else f"memref.store {result}, %out[%id, %c0] : {memref}"}
      }}
      return
    }}"""
    arrays = [np.asarray(values, dtype_of(name.split(": ")[1])) for name, values in arguments.items()]
    out = np.zeros((threads, int(size or 1)), dtype_of(type))
    try:
        simgpu.parse(text, target=options.pop("target", "gfx942")).launch(
            out, *arrays, grid=1, block=threads, **options
        )
    except simgpu.KernelFault as fault:
        return [finding.kind for finding in fault.findings]
    return []


def undefined_where(name, operands, result, properties=""):
    """Where the steps of one operation say that its result is undefined, as a list of booleans."""
    from simgpu.frontends.mlir import dialects
    from simgpu.frontends.mlir.translator import Translator
    from simgpu.ir.mlir import read_mlir
    from simgpu.machine.targets import find_target
    from simgpu.program.geometry import Geometry
    from simgpu.program.inputs import Inputs

    dialects.register_all()

    types = [type for type, _ in operands]
    arguments = ", ".join(f"%a{i}: {type}" for i, type in enumerate(types))
    module = read_mlir(f"func.func @f({arguments}) {{\n{generic(name, types, [result], properties)}\nreturn\n}}")
    function = next(op for op in module.walk() if op.name == "func.func")
    code = Translator(module, function, find_target("gfx942"), Inputs(Geometry((1, 1, 1), 64)), observed=True)
    code.inline(function.regions[0], [code.value(value.type) for value in function.body.arguments])
    (step,) = code.block.steps
    arrays = [np.asarray(values, dtype_of(type)).reshape(1, 1, -1) for type, values in operands]
    found = np.zeros(arrays[0].shape, bool)
    with np.errstate(all="ignore"):
        for case in step.undefined:
            found |= case.where(*arrays)
    return found.ravel().tolist()
