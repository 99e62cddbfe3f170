import json
import subprocess
import sys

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


def test_each_operation_is_registered_under_its_own_dialect():
    homes, total = json.loads(subprocess.run([sys.executable, "-c", _RECORD], capture_output=True, check=True).stdout)
    assert len(homes) == total > 0
    strays = [
        (name, module)
        for name, module in homes
        if not f"{module}.".startswith(f"simgpu.frontends.mlir.dialects.{name.partition('.')[0]}.")
    ]
    assert not strays
