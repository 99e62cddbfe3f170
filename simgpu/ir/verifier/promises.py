"""The attributes with which any operation may promise something of its arguments and results."""

from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.ir.mlir import fields
from simgpu.ir.verifier.rules import INTEGER, Fits, between, ill_typed, is_power_of_two

_BYTES = between(0, 1 << 60)
_FITS: dict[str, Fits] = {
    "llvm.align": lambda value: is_power_of_two(value) and value <= 1 << 32,
    "llvm.dereferenceable": _BYTES,
    "llvm.dereferenceable_or_null": _BYTES,
    "llvm.nofpclass": INTEGER,
    "dereferenceable": lambda value: isinstance(value, Opaque) and _BYTES(fields(value).get("bytes")),
}


def check_promises(op: Op) -> None:
    stated = [op.attributes]
    for name in "arg_attrs", "res_attrs":
        each = op.attributes.get(name, ())
        if not isinstance(each, tuple) or not all(isinstance(own, dict) for own in each):
            raise ill_typed(name)
        stated += each
    for attributes in stated:
        for name in attributes.keys() & _FITS.keys():
            if not _FITS[name](attributes[name]):
                raise ill_typed(name)
