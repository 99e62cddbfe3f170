import json
import subprocess
import sys
from pathlib import Path

# In a new process, because a dialect registers its meanings only the first time that it is imported.
_RECORD = """
import json, sys
from simgpu.ops import registry

homes, operation = [], registry.operation

def recording(*names, **options):
    module = sys._getframe(1).f_globals["__name__"]
    homes.extend((name, module) for name in names)
    return operation(*names, **options)

registry.operation = recording
from simgpu.frontends.mlir.dialects import register_all
register_all()
print(json.dumps([homes, len(registry._MEANINGS) + len(registry._ON_TENSORS)]))
"""
_IMPORTED_BY_A_RUN = """
import sys
from simgpu.cli.app import app

app(["run", sys.argv[1]], standalone_mode=False)
print(*sys.modules)
"""


def test_each_operation_is_registered_under_its_own_dialect():
    homes, total = json.loads(subprocess.run([sys.executable, "-c", _RECORD], capture_output=True, check=True).stdout)
    assert len(homes) == total > 0
    strays = [
        (name, module)
        for name, module in homes
        if not f"{module}.".startswith(f"simgpu.frontends.mlir.dialects.{name.partition('.')[0]}.")
    ]
    assert not strays


def test_a_run_imports_only_what_its_kernel_needs():
    example = Path(__file__).parents[2] / "examples/mfma_matmul.mlir"
    command = [sys.executable, "-c", _IMPORTED_BY_A_RUN, str(example)]
    imported = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    assert "simgpu.frontends.mlir.dialects.amdgpu.matrix" in imported
    unneeded = ("simgpu.frontends.amdgcn", "simgpu.frontends.mlir.dialects.linalg", "simgpu.verify.reference")
    assert not [name for name in imported if name.startswith(unneeded)]
