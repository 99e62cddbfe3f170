"""Real MLIR as a judge of our reader and printer."""

import functools

from simgpu.ir.attributes import Dense, DenseArray, Float, Integer
from simgpu.ir.mlir import print_mlir, read_mlir
from simgpu.program.types import I64


@functools.cache
def _context():
    from iree.compiler import ir

    return ir.Context()


def real_prints(text):
    """The custom and the generic print of a module that MLIR has parsed and verified."""
    from iree.compiler import ir

    module = ir.Module.parse(text, _context()).operation
    return module.get_asm(), module.get_asm(print_generic_op_form=True)


def _exact(attribute):
    """Tells apart what `==` does not: the types of integers and arrays, and bits from numbers."""
    match attribute:
        case bool():
            return attribute
        case int():
            return f"{attribute:d} : {attribute.type if isinstance(attribute, Integer) else I64}"
        case DenseArray():
            return f"array<{attribute.element}: {list(attribute)}>"
        case tuple():
            return [_exact(element) for element in attribute]
        case dict():
            return {name: _exact(value) for name, value in sorted(attribute.items())}
        case Float() | Dense():
            return repr(attribute)
    return attribute


def outline(module):
    """A line for each operation, with all that matters of it: no names, and no line numbers."""
    numbers = {}

    def numbered(things):
        return [numbers.setdefault(thing, len(numbers)) for thing in things]

    def defined(values):
        return [f"{number}: {value.type}" for number, value in zip(numbered(values), values)]

    return [
        (
            op.name,
            numbered(op.operands),
            defined(op.results),
            _exact(op.attributes),
            numbered(op.successors),
            [[(numbered([block]), defined(block.arguments), len(block.ops)) for block in r.blocks] for r in op.regions],
        )
        for op in module.walk()
    ]


def assert_same(ours, theirs):
    ours, theirs = outline(ours), outline(theirs)
    for left, right in zip(ours, theirs):
        differing = [(mine, other) for mine, other in zip(left, right) if mine != other]
        if differing and isinstance(differing[0][0], dict):
            mine, other = differing[0]
            differing = {
                name: (mine.get(name), other.get(name)) for name in mine | other if mine.get(name) != other.get(name)
            }
        assert left == right, f"{left[0]}: {differing}"
    assert len(ours) == len(theirs)


def assert_agrees_with_mlir(text):
    """Both of MLIR's prints read as the same IR, and MLIR reads our print as that IR too. Returns its custom print."""
    custom = real_prints(text)[0]
    generic = real_prints(custom)[1]
    module = read_mlir(custom)
    assert_same(module, read_mlir(generic))
    assert_same(read_mlir(real_prints(print_mlir(module))[1]), module)
    return custom
