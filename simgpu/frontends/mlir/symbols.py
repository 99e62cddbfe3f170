"""Finds the kernel in a module, and the functions and globals that it can name."""

from functools import lru_cache

from simgpu.errors import InputError
from simgpu.frontends.mlir.call_graph import CallGraph
from simgpu.frontends.names import listed, symbol_called
from simgpu.ir.attributes import Symbol
from simgpu.ir.core import Op

_FUNCTIONS = ("func.func", "gpu.func", "llvm.func", "util.func")
_EXPORTS = ("hal.executable.export", "stream.executable.export", "flow.executable.export")
_KERNEL_MARKS = ("kernel", "gpu.kernel", "rocdl.kernel")


def functions_in(scope: Op) -> list[Op]:
    """Those that have a body."""
    if scope.name in _FUNCTIONS:
        return [scope] if scope.regions and scope.regions[0].blocks else []
    return [function for op in members_of(scope) if op.regions for function in functions_in(op)]


def members_of(scope: Op) -> list[Op]:
    return [op for region in scope.regions for block in region.blocks for op in block.ops]


def name_of(function: Op) -> str:
    return str(function.attributes.get("sym_name", ""))


def kernels_in(module: Op) -> list[Op]:
    """The functions that are marked or built as kernels or, failing those, the ones that nothing calls."""
    functions = functions_in(module)
    if len(functions) < 2:
        return functions
    exported = {function for op in _executables_in(module) for function in functions_in(op) if exports_of(function, op)}
    if kernels := [function for function in functions if function in exported or _is_kernel(function)]:
        return kernels
    callees = (op.attributes.get("callee") for op in module.walk())
    called = {callee.name for callee in callees if isinstance(callee, Symbol)}
    roots = [function for function in functions if name_of(function) not in called]
    return [root for root in roots if root.attributes.get("sym_visibility") != "private"] or roots or functions


def entry_symbol(module: Op, name: str) -> str | None:
    """Of the function that the user means. A name as the source spells it is looked for among the kernels first."""
    symbols = [name_of(function) for function in functions_in(module)]
    if name.lstrip("@") in symbols:
        return name.lstrip("@")
    exports = (op for each in _executables_in(module) for op in members_of(each) if op.name in _EXPORTS)
    exported = {name_of(op): _exported_name(op) for op in exports}
    found = exported.get(name.lstrip("@")) or symbol_called(name, map(name_of, kernels_in(module)))
    return found or symbol_called(name, symbols)


def find_entry(module: Op, name: str | None) -> Op:
    kernels = kernels_in(module)
    if name is not None:
        symbol = entry_symbol(module, name)
        named = (function for function in (*kernels, *functions_in(module)) if name_of(function) == symbol)
        if function := next(named, None):
            return function
    elif len(kernels) == 1:
        return kernels[0]
    if not kernels:
        unread = next((op for op in module.walk() if "simgpu.unread" in op.attributes), None)
        raise unread.error("this cannot be read") if unread else InputError("there is no function with a body to run")
    cause = "there are several kernels" if name is None else f"there is no function called {name!r}"
    raise InputError(f"{cause}; choose an entry among: {listed([*map(name_of, kernels)])}")


def scopes_around(entry: Op, module: Op) -> list[Op]:
    """From the entry outwards."""
    scopes = [module]
    while scopes[0] is not entry:
        scopes.insert(0, next(op for op in members_of(scopes[0]) if entry in functions_in(op)))
    return scopes


def exports_of(function: Op, scope: Op) -> list[Op]:
    return [op for op in members_of(scope) if op.name in _EXPORTS and _exported_name(op) == name_of(function)]


def _exported_name(export: Op) -> str:
    function = export.attributes.get("function_ref")
    return function.name if isinstance(function, Symbol) else name_of(export)


def _executables_in(scope: Op) -> list[Op]:
    inner = [op for op in members_of(scope) if op.regions and op.name not in _FUNCTIONS]
    return [op for op in inner if ".executable" in op.name] + [each for op in inner for each in _executables_in(op)]


def _is_kernel(function: Op) -> bool:
    attributes = function.attributes
    return (
        any(mark in attributes for mark in _KERNEL_MARKS)
        or any(str(value.type) == "!stream.binding" for value in function.body.arguments)
        or "amdgpu_kernel" in str(attributes.get("CConv"))
        or any(op.name.startswith("hal.interface.") or op.name == "gpu.launch" for op in function.walk())
    )


def symbols_around(entry: Op, module: Op) -> dict[str, Op]:
    """The functions and globals that the entry can name. The nearest module's hide the others."""
    members = (op for scope in reversed(scopes_around(entry, module)[1:]) for op in members_of(scope))
    return {name_of(op): op for op in members if "sym_name" in op.attributes}


@lru_cache(maxsize=1)  # verifying, sizing and translating a kernel each ask in turn
def ops_reached(module: Op, entry: Op) -> list[Op]:
    """Those of the entry, and of all that it calls."""
    functions = dict.fromkeys((entry, *CallGraph(symbols_around(entry, module)).reached(entry)))
    return [op for function in functions for op in function.walk()]
