"""One-operation kernels, and the way between matrices and the registers that they take."""

import numpy as np

import simgpu
from simgpu.machine.matrix import type_bits
from simgpu.numerics.matrix.plans import dtype_of
from tests.matrix.cases import bits, ordinary


def function(types, result, operation):
    """Its arguments are %0, %1, ..., and `operation` defines %d."""
    arguments = ", ".join(f"%{index}: {type}" for index, type in enumerate(types))
    return f"func.func @kernel({arguments}) -> {result} {{\n{operation}\nreturn %d : {result}\n}}"


def generic(name, types, attributes="", operands=None, constants=""):
    """In MLIR's generic form. `operands` are (value, type) pairs, by default the arguments."""
    values, given = zip(*(operands or [(f"%{index}", type) for index, type in enumerate(types)]))
    operation = f'%d = "{name}"({", ".join(values)}) {{{attributes}}} : ({", ".join(given)}) -> {types[2]}'
    return function(types, types[2], constants + operation)


def vector(length, element):
    return f"vector<{length}x{element}>" if length > 1 else element


def launch(text, target, wave, *registers, **options):
    """Each of `registers` is [thread, slot]; so is the result."""
    arguments = [each[:, 0] if each.shape[1] == 1 else each for each in registers]
    run = simgpu.parse(text, target=str(target)).launch(*arguments, block=len(registers[0]), wave=wave, **options)
    return run, run.results[0].reshape(len(registers[0]), -1)


def matrices(instruction, waves=1, seed=0):
    """[wave, block, row, column] for each operand."""
    rng = np.random.default_rng(seed)
    shapes = [(waves, *instruction.layout(name).shape) for name in instruction.operands]
    return [ordinary(rng, instruction.type_of(name), shape) for name, shape in zip(instruction.operands, shapes)]


def to_registers(instruction, operand, wave, matrix):
    """[thread, slot], in bits. Empty slots are clear."""
    block, row, column = np.moveaxis(instruction.layout(operand, wave).coords, -1, 0)
    held = np.where(block >= 0, bits(matrix)[:, block, row, column], 0).astype(bits(matrix).dtype)
    return held.reshape(-1, held.shape[-1]) & (2 ** type_bits(instruction.type_of(operand)) - 1)


def packed(registers, width, element):
    """Slots of `width` bits, packed from bit 0 into elements of another type."""
    each = np.unpackbits(registers[..., None].view(np.uint8), axis=-1, count=width, bitorder="little")
    return np.packbits(each.reshape(len(registers), -1), axis=-1, bitorder="little").view(
        f"u{dtype_of(element).itemsize}"
    )


def amdgpu(instruction, wave, attributes=""):
    types = [
        vector(instruction.layout(name, wave).slot_count, instruction.type_of(name).removeprefix("x"))
        for name in instruction.operands
    ]
    stated = [f"{name} = {getattr(instruction, name)} : i32" for name in ("m", "n", "k", "blocks")]
    stated += ["reducePrecision"] * (instruction.a == "xf32") + [attributes] * bool(attributes)
    if instruction.scaled:
        stated += [f"{name} = 0 : i32" for name in ("scalesIdxA", "scalesIdxB") if name not in "".join(stated)]
    return generic(f"amdgpu.{'scaled_' * instruction.scaled}{instruction.family}", types, ", ".join(stated))
