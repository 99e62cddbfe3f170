"""MLIR's text: reading it, whichever release printed it, and printing it as today's MLIR does."""

from simgpu.ir.mlir.fields import fields, parameters
from simgpu.ir.mlir.file import read_mlir
from simgpu.ir.mlir.op_printer import print_mlir
from simgpu.ir.mlir.parser import read_attribute, read_type
from simgpu.ir.mlir.unread import UNREAD

__all__ = ["UNREAD", "fields", "parameters", "print_mlir", "read_attribute", "read_mlir", "read_type"]
