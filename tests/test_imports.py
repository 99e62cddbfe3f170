"""import-linter keeps the packages in layers. This keeps their files from importing each other in a circle."""

import ast
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.support import ROOT


def import_order(root):
    """Counts every import: those inside functions, and those for type checkers too."""
    paths = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in root.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (member if member in paths else node.module for member in members)

    graph = {name: paths.keys() & imported(path) for name, path in paths.items()}
    return list(TopologicalSorter(graph).static_order())


def test_no_files_import_each_other_in_a_circle():
    order = import_order(ROOT / "simgpu")
    assert order.index("simgpu.program.builder") < order.index("simgpu.api.kernel")


def test_a_circle_through_a_type_checking_import_is_seen(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "a.py").write_text("from package import b")
    (package / "b.py").write_text("if TYPE_CHECKING:\n    from package.a import A")
    with pytest.raises(CycleError):
        import_order(package)
