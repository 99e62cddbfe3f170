"""Numbers that are written by their parts: `vmcnt(0)`, `hwreg(HW_REG_MODE, 4, 2)`, `swizzle(SWAP, 16)` and so on."""

from collections.abc import Mapping, Sequence

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.assembly.expressions import Reader
from simgpu.frontends.amdgcn.immediates import DELAY, DEPCTR, HWREG, INDEXED, SKIPS, wait_fields
from simgpu.machine.encodings import encodings_of
from simgpu.machine.formats import Field
from simgpu.machine.targets import Target

_WAITS = [name + suffix for name in ("vmcnt", "expcnt", "lgkmcnt") for suffix in ("", "_sat")]
# The type of operand that each word starts.
NOTATIONS = {
    **dict.fromkeys(_WAITS, "waitcnt"),
    **dict.fromkeys(DEPCTR, "depctr"),
    **dict.fromkeys(DELAY, "delay"),
    **{name: name for name in ("hwreg", "sendmsg", "gpr_idx")},
}
_SWIZZLES = ("QUAD_PERM", "BITMASK_PERM", "BROADCAST", "SWAP", "REVERSE", "FFT", "ROTATE")


def read_notation(reader: Reader, target: Target) -> int:
    match NOTATIONS[reader.next]:
        case "waitcnt":
            return _counters(reader, wait_fields(target))
        case "depctr":
            return _counters(reader, DEPCTR)
        case "delay":
            return _delay(reader, target)
    read = {"hwreg": _hwreg, "sendmsg": _message, "gpr_idx": _indexed}[reader.take()]
    reader.expect("(")
    value = read(reader, target)
    reader.expect(")")
    return value


def choice(reader: Reader, names: Sequence[str]) -> int:
    if reader.next not in names:
        raise reader.unexpected(f"one of {', '.join(names)}")
    return names.index(reader.take())


def _counters(reader: Reader, fields: Mapping[str, Field]) -> int:
    value = sum(field.mask for field in fields.values())
    while reader.next:
        name = reader.next.removesuffix("_sat")
        if name not in fields:
            raise reader.unexpected(f"one of {', '.join(fields)}")
        saturates, most = reader.take() != name, (1 << fields[name].width) - 1
        reader.expect("(")
        count = min(reader.integer() % 2**64, most) if saturates else reader.bounded(name, 0, most)
        reader.expect(")")
        value = fields[name].put(value, count)
        _ = reader.accept("&") or reader.accept(",")
    return value


def _delay(reader: Reader, target: Target) -> int:
    ids, value = {"NO_DEP": 0} | encodings_of(target).names["instid"], 0
    while True:
        name = list(DELAY)[choice(reader, list(DELAY))]
        reader.expect("(")
        number = choice(reader, SKIPS) if name == "instskip" else list(ids.values())[choice(reader, list(ids))]
        reader.expect(")")
        value = DELAY[name].put(value, number)
        if not reader.accept("|"):
            return value


def _hwreg(reader: Reader, target: Target) -> int:
    names = encodings_of(target).names["hwreg"]
    if reader.next.startswith("HW_REG_") and not reader.symbols.is_defined(reader.next):
        name = reader.take()
        spellings = (name, name.replace("HW_REG_", "HW_REG_WAVE_"), f"{name}1")  # gfx12's names; HW_ID is now HW_ID1
        register = next((names[each] for each in spellings if each in names), None)
        if register is None:
            raise InputError(f"{target} has no {name[:40]}")
    else:
        register = reader.bounded("a hardware register", 0, 63)
    first, width = 0, 32
    if reader.accept(","):
        first = reader.bounded("the first bit", 0, 31)
        reader.expect(",")
        width = reader.bounded("the width", 1, 32)
    return sum(field.put(0, part) for field, part in zip(HWREG, (register, first, width - 1)))


def _message(reader: Reader, target: Target) -> int:
    if not reader.next.startswith("MSG_"):
        value = reader.bounded("a message", 0, 15 if target.major == 9 else 255)
        for name, low, most in (("an operation", 4, 7), ("a stream", 8, 3)):
            value |= reader.bounded(name, 0, most) << low if reader.accept(",") else 0
        return value
    names, parts = encodings_of(target).names["sendmsg"], [reader.take()]
    while reader.accept(","):
        parts.append(reader.take())
    name = ",".join(parts)
    if name not in names and f"{name},0" not in names:
        raise InputError(f"{target} has no message {name[:80]}")
    return names[name if name in names else f"{name},0"]


def _indexed(reader: Reader, target: Target) -> int:
    value = 0
    while reader.next != ")":
        value |= 1 << choice(reader, INDEXED)
        reader.accept(",")
    return value


def read_swizzle(reader: Reader) -> int:
    """The offset of `ds_swizzle_b32`."""

    def argument(what: str, low: int, high: int) -> int:
        reader.expect(",")
        return reader.bounded(what, low, high)

    def group(low: int, high: int) -> int:
        size = argument("a group's size", low, high)
        if size.bit_count() != 1:
            raise InputError(f"a group's size must be a power of two, not {size}")
        return size

    reader.expect("(")
    match _SWIZZLES[choice(reader, _SWIZZLES)]:
        case "QUAD_PERM":
            value = 0x8000 | sum(argument("a lane", 0, 3) << 2 * lane for lane in range(4))
        case "BROADCAST":
            size = group(2, 32)
            value = _masks(keep=32 - size, force=argument("a lane", 0, size - 1))
        case "SWAP":
            value = _masks(flip=group(1, 16))
        case "REVERSE":
            value = _masks(flip=group(2, 32) - 1)
        case "FFT":
            value = 0xE000 | argument("the swizzle", 0, 31)
        case "ROTATE":
            value = 0xC000 | argument("the direction", 0, 1) << 10 | argument("the distance", 0, 31) << 5
        case _:
            reader.expect(",")
            letters = reader.string()
            if len(letters) != 5 or letters.strip(b"01pi"):
                raise InputError("a swizzle's mask is five of 0, 1, p and i")
            bits = [
                sum(16 >> at for at, letter in enumerate(letters) if letter in each) for each in (b"pi", b"1", b"i")
            ]
            value = _masks(*bits)
    reader.expect(")")
    return value


def _masks(keep: int = 31, force: int = 0, flip: int = 0) -> int:
    return keep | force << 5 | flip << 10
