"""select-config: chooses a strategy, an intrinsic, tiles and waves, within the target's limits."""

import math
from collections.abc import Iterable, Sequence

from simgpu.ir.core import Op
from simgpu.lowering.combiners import combiners_of
from simgpu.lowering.config import Config, choose_target, set_target
from simgpu.lowering.contraction import Contraction
from simgpu.lowering.rewriter import functions
from simgpu.lowering.structured import Nest, Structured
from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction, find_instruction, instructions_of, type_bits
from simgpu.machine.targets import Target
from simgpu.program.types import I1, width_of

THREADS = 256  # in a workgroup, where there is work for them
LOAD_BITS = 128  # a lane's widest load
TRIPS = 8  # a row gets more waves rather than more trips than this
MATRIX_TILE = 64  # along M and N
MATRIX_ROW_BITS = 1024  # along K: a cache line
MAX_INTRINSICS = 1024  # in a wave's share of a tile; far more than registers hold
TYPICAL_SIZE, SHORT_SIZE = 256, 8  # guesses at a dynamic size. Any guess gives right code
ENOUGH_RESULTS = 1024  # to give each thread of a contraction its own, rather than have lanes share them


def select_config(
    module: Op,
    *,
    intrinsic: str = "",
    data_tiled: bool = False,
    tile: Sequence[int] = (),
    waves: Sequence[int] = (),
    wave: int = 0,
) -> None:
    chosen = {}
    for function in functions(module):
        target, nest = choose_target(function), Nest.within(function)
        set_target(function, target, wave or None)
        size, root = target.wave_size(wave or None), nest.root
        readings = Contraction.readings(root) if root.reductions else []
        if readings and (fit := _choose_instruction(readings, target, intrinsic)):
            strategy = "data-tiled" if data_tiled else "contraction"
            config = _for_matrix_cores(*fit, size, strategy, tuple(tile), tuple(waves))
        elif root.reductions and combiners_of(root) and not (readings and _results(nest) >= ENOUGH_RESULTS):
            config = _for_lanes(nest, size)
        else:
            config = _for_threads(nest)
        config.attach(function)
        chosen[root.op] = (
            config,
            f"{target} has none for {readings[0]}" if readings else "this is not a product of matrices",
        )
    if chosen and (intrinsic or data_tiled or tile or waves) and not any(config.waves for config, _ in chosen.values()):
        op, (_, reason) = chosen.popitem()
        raise op.error(f"an intrinsic, data tiling, tiles and waves are for matrix instructions, and {reason}")


def steps_in(size: int, step: int) -> int:
    return -(-size // step)


def _size(root: Structured, dim: int) -> int:
    return root.sizes[dim] or TYPICAL_SIZE


def _results(nest: Nest) -> int:
    return math.prod(_size(nest.root, dim) for dim in nest.parallel)


def _power_of_two(size: int) -> int:
    """The least that is at least `size`."""
    return 1 << (max(size, 1) - 1).bit_length()


def _longest(root: Structured, dims: Iterable[int]) -> int:
    """A dynamic size, such as that of a batch, is not trusted to be long."""
    return max(dims, key=lambda dim: (root.sizes[dim] or SHORT_SIZE, dim))


def _vector_length(nest: Nest) -> int:
    elements = [view.element for view in nest.root.inputs or nest.root.outputs]
    if any(view.element == I1 for structured in nest.all for view in structured.views):
        return 1  # a vector of i1 is bits, and a buffer of them is bytes
    return max(1, LOAD_BITS // max(map(width_of, elements)))


def _spread(sizes: list[int], threads: int) -> list[int]:
    """Threads for each of some loops, the innermost served first."""
    shares: list[int] = []
    for size in reversed(sizes):
        shares.insert(0, min(_power_of_two(size), max(1, threads // math.prod(shares))))
    return shares


def _for_threads(nest: Nest) -> Config:
    sizes = [_size(nest.root, dim) for dim in nest.parallel]
    lengths = [1 for _ in sizes[:-1]] + [min(_vector_length(nest), _power_of_two(size)) for size in sizes[-1:]]
    threads = _spread([steps_in(size, length) for size, length in zip(sizes, lengths)], THREADS)
    in_order = [1] * len(nest.root.reductions)
    return Config("parallel", (*map(math.prod, zip(threads, lengths)), *in_order), (*threads, *in_order))


def _for_lanes(nest: Nest, wave: int) -> Config:
    root = nest.root
    dim = _longest(root, root.reductions)
    length = min(_vector_length(nest), _power_of_two(_size(root, dim) // wave))
    vectors = steps_in(_size(root, dim), length)
    lanes = min(_power_of_two(vectors), max(wave, _power_of_two(steps_in(vectors, TRIPS))), THREADS)
    rows = _spread([_size(root, dim) for dim in nest.parallel], THREADS // lanes)
    lanes = max(lanes, wave // math.prod(rows))  # cross-lane operations want whole waves
    threads = (*rows, *(lanes if each == dim else 1 for each in root.reductions))
    tile = tuple(count * length if each == dim else count for each, count in enumerate(threads))
    return Config("reduction", tile, threads, dims=(dim,))


def _choose_instruction(
    readings: Sequence[Contraction], target: Target, name: str
) -> tuple[Contraction, MatrixInstruction] | None:
    if not name:
        return next(((found, best) for found in readings if (best := _best_instruction(found, target))), None)
    wanted, op = find_instruction(name, target), readings[0].root.op
    for contraction in (each for found in readings for each in (found, found.swapped())):
        if instruction := contraction.fit(wanted):
            return contraction, instruction
    if wanted.blocks > 1:
        raise op.error(f"{wanted} computes {wanted.blocks} blocks, and only single ones are compiled")
    raise op.error(f"{wanted} does not compute {readings[0]}")


def _best_instruction(found: Contraction, target: Target) -> MatrixInstruction | None:
    m, n, k = (_size(found.root, _longest(found.root, dims)) for dims in found.loops)

    def cost(instruction: MatrixInstruction) -> tuple[bool, int, int]:
        sizes = zip((m, n, k * found.k_unit), (instruction.m, instruction.n, instruction.k))
        padded = math.prod(steps_in(size, step) * step for size, step in sizes)
        return instruction.c != found.types[2], padded, -instruction.k

    fitting = [fitted for instruction in instructions_of(target) if (fitted := found.fit(instruction))]
    return min(fitting, key=cost, default=None)


def _for_matrix_cores(
    found: Contraction,
    instruction: MatrixInstruction,
    wave: int,
    strategy: str,
    tile: tuple[int, ...],
    waves: tuple[int, ...],
) -> Config:
    root, target = found.root, instruction.target
    if len(tile) not in (0, 3) or len(waves) not in (0, 2) or min((1, *tile, *waves)) < 1:
        raise root.op.error("a tile is three sizes above 0, MxNxK, and waves are two, MxN")
    dims = tuple(_longest(root, loops) for loops in found.loops)
    shape = instruction.m, instruction.n, instruction.k
    sizes = tile or (_size(root, dims[0]), _size(root, dims[1]), _size(root, dims[2]) * found.k_unit)
    counts = [steps_in(size, step) for size, step in zip(sizes, shape)]  # of intrinsics
    waves = waves or tuple(2 if count > 1 and not (tile and count % 2) else 1 for count in counts[:2])
    steps = [step * count for step, count in zip(shape, (*waves, 1))]
    if not tile:
        limits = MATRIX_TILE, MATRIX_TILE, MATRIX_ROW_BITS // type_bits(instruction.a)
        tile = tuple(
            step * min(_power_of_two(steps_in(size, step)), max(1, limit // step))
            for size, step, limit in zip(sizes, steps, limits)
        )
    if any(size % step for size, step in zip(tile, steps)):
        raise root.op.error(
            f"with {_x(waves)} waves of {instruction}, a tile must be a multiple of {_x(steps)}, and {_x(tile)} is not"
        )
    if math.prod(waves) * wave > target.max_threads:
        raise root.op.error(f"{_x(waves)} waves of {wave} are more than the {target.max_threads} threads of {target}")
    if (intrinsics := math.prod(tile) // math.prod(steps)) > MAX_INTRINSICS:
        raise root.op.error(f"a tile of {_x(tile)} gives a wave {intrinsics} intrinsics; the most is {MAX_INTRINSICS}")
    if strategy == "contraction" and (needed := _lds_bytes(instruction, *tile)) > target.lds_bytes:
        raise root.op.error(f"a tile of {_x(tile)} needs {needed} bytes of LDS, and {target} has {target.lds_bytes}")
    by_loop = dict(zip((*dims, found.block), (*tile[:2], tile[2] // found.k_unit, SCALE_BLOCK)))
    steps = [by_loop.get(dim, 1) for dim in range(len(root.sizes))]
    return Config(strategy, tuple(steps), dims=dims, waves=waves, intrinsic=instruction.mnemonic)


def _lds_bytes(instruction: MatrixInstruction, m: int, n: int, k: int) -> int:
    scales = (m + n) * k // SCALE_BLOCK if instruction.scaled else 0
    return (m * type_bits(instruction.a) + n * type_bits(instruction.b)) * k // 8 + scales


def _x(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))
