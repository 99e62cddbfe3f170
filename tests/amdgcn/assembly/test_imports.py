import subprocess
import sys


def test_a_float_literal_does_not_import_ml_dtypes():
    code = """import sys
from simgpu.frontends.amdgcn.assembly.numbers import bits_of
print(bits_of(1.5, "f32"), bits_of(1.5, "f16"), bits_of(1e-40, "f32"), "ml_dtypes" in sys.modules)"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(0x3FC00000), str(0x3E00), "None", "False"]
