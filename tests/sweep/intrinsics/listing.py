"""LLVM's own list of intrinsics, with their signatures, and which of them a compute kernel has a use for."""

import json
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

HEADERS = Path("/usr/include/llvm-22")
TABLE = HEADERS / "llvm/IR/Intrinsics.td"
IS_INSTALLED = TABLE.exists() and shutil.which("llvm-tblgen-22") and shutil.which("llc-22")

SPARSE = re.compile(r"smfmac|swmmac")
_NOT_COUNTED = re.compile(
    r"(mfma|wmma)\..*"  # which `tests/matrix` covers
    # For images, ray tracing, and the stages of a graphics pipeline:
    r"|image\..*|.*bvh\.stack.*|interp\..*|exp|exp\.(compr|row)|lds\.(direct|param)\.load|.*gs\.reg\.rtn|pops\..*"
    r"|kill|wqm\.\w+|(soft|strict\.)?wqm|ps\.live|live\.mask|s\.wait\.event\..*|implicit\.buffer\.ptr|reloc\.constant"
    r"|init\..*|cs\.chain|.*\.chain\.arg|call\.whole\.wave"
    # What only gfx1250 has, though LLVM 22 lets it through for other targets:
    r"|(s\.)?cluster\..*|s\.barrier\.(init|join|leave|signal\.var)|s\.get\.named\.barrier\.state"
    # What only the backend's own passes insert:
    r"|if|if\.break|else|loop|end\.cf|unreachable|lds\.kernel\.id"
    # It runs, but LLVM 22 makes no machine code of it for any target:
    r"|fdot2c\.f32\.bf16"
)
_SCALARS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double", "isVoid": "void"}


class Intrinsic(NamedTuple):
    """A type is spelled as in LLVM IR, or is the number of an overload."""

    name: str  # without `llvm.amdgcn.`
    results: list[str | int]
    parameters: list[str | int]
    overloads: list[str]  # the class of each: Any, iAny, fAny, pAny or vAny
    immediates: set[int]  # among the parameters


@cache
def intrinsics():
    """The compute and the sparse matrix ones, of every target that LLVM has."""
    text = re.sub(r'include "llvm/IR/Intrinsics(?!AMDGPU)\w+\.td"', "", TABLE.read_text())
    done = subprocess.run(["llvm-tblgen-22", "--dump-json", "-I", HEADERS], input=text.encode(), capture_output=True)
    records = json.loads(done.stdout)
    names = {
        records[each]["LLVMName"] or each.replace("int_", "llvm.", 1).replace("_", "."): records[each]
        for each in records["!instanceof"]["Intrinsic"]
        if each.startswith("int_amdgcn_")
    }
    found = (_read(records, name.removeprefix("llvm.amdgcn."), record) for name, record in sorted(names.items()))
    return [each for each in found if not _NOT_COUNTED.fullmatch(each.name)]


def _read(records, name, record):
    overloads = []

    def type_of(reference):
        type = records[reference["def"]]
        kind = type["VT"]["def"]
        if "LLVMMatchType" in type["!superclasses"]:
            return type["Number"]
        if kind.endswith("Any"):
            overloads.append(kind)
            return len(overloads) - 1
        if kind == "iPTR":
            return f"ptr addrspace({type['Sig'][-1]})" if len(type["Sig"]) > 1 else "ptr"
        vector = re.fullmatch(r"v(\d+)(\w+)", kind)
        return f"<{vector[1]} x {_SCALARS.get(vector[2], vector[2])}>" if vector else _SCALARS.get(kind, kind)

    results, parameters = ([type_of(each) for each in record[side]] for side in ("RetTypes", "ParamTypes"))
    properties = (records[each["def"]] for each in record["IntrProperties"])
    immediates = {each["ArgNo"] - 1 for each in properties if "ImmArg" in each["!superclasses"]}
    return Intrinsic(name, results, parameters, overloads, immediates)
