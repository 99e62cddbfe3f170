"""`ds_*`: accesses to LDS."""

from functools import partial

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.instruction import Instruction
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import accesses
from simgpu.frontends.amdgcn.meanings.memory.accesses import address_in_m0, issuing, local, operand_of, word_or_zero
from simgpu.frontends.amdgcn.meanings.memory.updates import UPDATES, Update
from simgpu.frontends.amdgcn.meanings.memory.widths import LOADS, STORES, Width
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Signed, Unsigned
from simgpu.frontends.amdgcn.values import words
from simgpu.hardware import lanes, lds
from simgpu.program.buffers import Space
from simgpu.program.floats import Flushing
from simgpu.program.types import I32, INDEX, IntegerType, VectorType
from simgpu.program.values import Pointer

_DATA = ("data0", "data1")


def _address(build: Lifter, instruction: Instruction, size: int = 0) -> Pointer:
    return local(Space.LDS, word_or_zero(build, instruction, "addr") + instruction.modifier("offset"))


def _from_m0(build: Lifter, instruction: Instruction) -> Unsigned:
    return address_in_m0(build, 16) + instruction.modifier("offset")


def _address_by_lane(build: Lifter, instruction: Instruction, size: int) -> Pointer:
    return local(Space.LDS, _from_m0(build, instruction) + Unsigned(build, build.lane_ids(I32)) * size)


for _name, _width in LOADS.items():
    meaning(f"ds_read_{_name}", f"ds_load_{_name}")(partial(accesses.load, _address, _width))
for _name, _width in STORES.items():
    meaning(f"ds_write_{_name}", f"ds_store_{_name}")(partial(accesses.store, _address, _width))
meaning("ds_read_addtid_b32", "ds_load_addtid_b32")(partial(accesses.load, _address_by_lane, Width(32)))
meaning("ds_write_addtid_b32", "ds_store_addtid_b32")(partial(accesses.store, _address_by_lane, Width(32)))


# At two addresses, whose offsets count steps of so many bytes


def _two_addresses(build: Lifter, instruction: Instruction, step: int) -> list[Pointer]:
    base = word_or_zero(build, instruction, "addr")
    return [local(Space.LDS, base + step * instruction.modifier(offset)) for offset in ("offset0", "offset1")]


def _as_one(build: Lifter, pointers: list[Pointer]) -> Pointer:
    return pointers[0]._replace(offset=build.concatenate([each.offset for each in pointers], VectorType((2,), INDEX)))


def _load_two(bits: int, step: int, build: Lifter, instruction: Instruction) -> None:
    pointer = _as_one(build, _two_addresses(build, instruction, step))
    with issuing(build, instruction, gives=True):
        loaded = build.load(pointer, words(2 * bits // 32))
    build.write(instruction.operands[0], loaded)


def _store_two(bits: int, step: int, build: Lifter, instruction: Instruction) -> None:
    """With equal offsets, only the first is stored."""
    pointers, operands = _two_addresses(build, instruction, step), [operand_of(instruction, role) for role in _DATA]
    if instruction.modifier("offset0") == instruction.modifier("offset1"):
        pointer, cells = pointers[0], build.cells_of(operands[0])
    else:
        pointer, cells = _as_one(build, pointers), [cell for operand in operands for cell in build.cells_of(operand)]
    data = build.gather(cells, words(len(cells)), build.exec)
    with issuing(build, instruction, gives=False):
        build.store(pointer, data)


def _exchange_two(bits: int, step: int, build: Lifter, instruction: Instruction) -> None:
    update, pointers = UPDATES[f"swap_b{bits}"], _two_addresses(build, instruction, step)
    data = [build.read(operand_of(instruction, role), update.type) for role in _DATA]
    with issuing(build, instruction, gives=True):
        old = [update.apply(build, pointer, [value], Flushing()) for pointer, value in zip(pointers, data)]
    build.write(instruction.operands[0], build.concatenate(old, words(2 * bits // 32)))


for _bits in (32, 64):
    for _stride, _old, _new in ((1, "2", "_2addr"), (64, "2st64", "_2addr_stride64")):
        _sizes = _bits, _stride * _bits // 8
        meaning(f"ds_read{_old}_b{_bits}", f"ds_load{_new}_b{_bits}")(partial(_load_two, *_sizes))
        meaning(f"ds_write{_old}_b{_bits}", f"ds_store{_new}_b{_bits}")(partial(_store_two, *_sizes))
        meaning(f"ds_wrxchg{_old}_rtn_b{_bits}", f"ds_storexchg{_new}_rtn_b{_bits}")(partial(_exchange_two, *_sizes))


# Atomics


def _atomic(update: Update, build: Lifter, instruction: Instruction) -> None:
    """Floats are flushed as MODE says. `ds_cmpst_*` has the expected value first."""
    data = [build.read(operand_of(instruction, role), update.type) for role in _DATA[: update.operands]]
    if instruction.mnemonic.startswith("ds_cmpst_"):
        data.reverse()
    pointer, destination = _address(build, instruction), instruction.operand("vdst")
    flushing = Flushing() if isinstance(update.type, VectorType) else build.mode.flushing(update.type)
    with issuing(build, instruction, gives=True):
        old = update.apply(build, pointer, data, flushing)
    if destination:
        build.write(destination, old)


def _of_two_places(update: Update, build: Lifter, instruction: Instruction) -> None:
    """gfx908's `ds_*_src2_*` takes its data from LDS too, at a signed number of dwords from the address."""
    place, offset = word_or_zero(build, instruction, "addr"), instruction.modifier("offset")
    distance = place.signed >> 17 if offset >> 15 else place.like(place.beside(offset)).signed.low(15)
    place = place.low(17) if offset >> 15 else place
    build.inexact(Level.ASSUMED)
    with issuing(build, instruction, gives=True):
        data = build.load(local(Space.LDS, place + distance * 4), update.type)
        update.apply(build, local(Space.LDS, place), [data], build.mode.flushing(update.type))


for _name, _update in UPDATES.items():
    _verb, _, _type = _name.rpartition("_")
    _spellings = {"swap": ("wrxchg", "storexchg"), "cmpswap": ("cmpst", "cmpstore")}.get(_verb, [_verb])
    if _verb and _type != "x2":
        meaning(*(f"ds_{each}{rtn}_{_type}" for each in _spellings for rtn in ("", "_rtn")))(partial(_atomic, _update))
        meaning(f"ds_{'write' if _verb == 'swap' else _verb}_src2_{_type}")(partial(_of_two_places, _update))


@meaning("ds_condxchg32_rtn_b64")
def exchange_marked(build: Lifter, instruction: Instruction) -> None:
    """Each dword of the data that has its top bit set is stored, without that bit."""
    start = (word_or_zero(build, instruction, "addr") + instruction.modifier("offset")) & 0xFFF8
    data, old = build.read(operand_of(instruction, "data0"), words(2)), []
    with issuing(build, instruction, gives=True):
        for half in (0, 1):
            dword = Signed(build, build.part(data, 32 * half, I32))
            cleared, new = dword >> 31, dword & dword >> 31 & (1 << 31) - 1
            pointer = local(Space.LDS, start + 4 * half)
            old.append(UPDATES["mskor_b32"].apply(build, pointer, [cleared.value, new.value], Flushing()))
    build.write(instruction.operands[0], build.concatenate(old, words(2)))


@meaning("ds_append", "ds_consume")
def count_lanes(build: Lifter, instruction: Instruction) -> None:
    """It adds the number of active lanes to a counter, or takes it away. They all get the old value."""
    is_in_m0 = build.target.major < 12
    pointer = local(Space.LDS, _from_m0(build, instruction)) if is_in_m0 else _address(build, instruction)
    update = UPDATES["add_u32" if instruction.mnemonic == "ds_append" else "sub_u32"]
    with issuing(build, instruction, gives=True):
        old = update.apply(build, pointer, [build.constant(1, I32)], Flushing())
    build.write(instruction.operands[0], lanes.read_first_lane(build, old))


@meaning("ds_read_b64_tr_b4", "ds_read_b96_tr_b6", "ds_read_b64_tr_b8", "ds_read_b64_tr_b16")
def read_transposed(build: Lifter, instruction: Instruction) -> None:
    destination, bits = instruction.operands[0], int(instruction.mnemonic.rpartition("_b")[2])
    pointer, type = _address(build, instruction), VectorType((build.width_of(destination) // bits,), IntegerType(bits))
    with issuing(build, instruction, gives=True):
        loaded = lds.transpose_from_lds(build, pointer, type)
    build.write(destination, build.repack(loaded, words(build.width_of(destination) // 32)))
