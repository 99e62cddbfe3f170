"""Finds the kernel in a module, and the functions and globals that it can name."""

from simgpu.errors import InputError
from simgpu.ir.attributes import Symbol
from simgpu.ir.core import Op

_FUNCTIONS = ("func.func", "gpu.func", "llvm.func", "util.func")
_KERNEL_MARKS = ("kernel", "gpu.kernel", "rocdl.kernel")
_LISTED = 8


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
    if kernels := [function for function in functions if _is_kernel(function)]:
        return kernels
    callees = (op.attributes.get("callee") for op in module.walk())
    called = {callee.name for callee in callees if isinstance(callee, Symbol)}
    roots = [function for function in functions if name_of(function) not in called]
    return [root for root in roots if root.attributes.get("sym_visibility") != "private"] or roots or functions


def find_entry(module: Op, name: str | None) -> Op:
    kernels = kernels_in(module)
    if name is not None:
        named = (function for function in (*kernels, *functions_in(module)) if name_of(function) == name.lstrip("@"))
        if function := next(named, None):
            return function
    elif len(kernels) == 1:
        return kernels[0]
    if not kernels:
        unread = next((op for op in module.walk() if "simgpu.unread" in op.attributes), None)
        raise unread.error("this cannot be read") if unread else InputError("there is no function with a body to run")
    names = ", ".join(map(name_of, kernels[:_LISTED])) + ", ..." * (len(kernels) > _LISTED)
    cause = "there are several kernels" if name is None else f"there is no function called {name!r}"
    raise InputError(f"{cause}; choose an entry among: {names}")


def scopes_around(entry: Op, module: Op) -> list[Op]:
    """From the entry outwards."""
    scopes = [module]
    while scopes[0] is not entry:
        scopes.insert(0, next(op for op in members_of(scopes[0]) if entry in functions_in(op)))
    return scopes


def _is_kernel(function: Op) -> bool:
    attributes = function.attributes
    return (
        any(mark in attributes for mark in _KERNEL_MARKS)
        or "amdgpu_kernel" in str(attributes.get("CConv"))
        or any(op.name.startswith("hal.interface.") or op.name == "gpu.launch" for op in function.walk())
    )


def symbols_around(entry: Op, module: Op) -> dict[str, Op]:
    """The functions and globals that the entry can name. The nearest module's hide the others."""
    members = (op for scope in reversed(scopes_around(entry, module)[1:]) for op in members_of(scope))
    return {name_of(op): op for op in members if "sym_name" in op.attributes}


def ops_reached(module: Op, entry: Op) -> list[Op]:
    """Those of the entry, and of all that it calls."""
    ops, symbols = list(entry.walk()), symbols_around(entry, module)
    symbols.pop(name_of(entry), None)
    for op in ops:  # which grows
        if isinstance(callee := op.attributes.get("callee"), Symbol) and callee.name in symbols:
            ops += symbols.pop(callee.name).walk()
    return ops
