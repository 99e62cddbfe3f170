"""Random words for each form of an instruction set, and what LLVM and simgpu make of them."""

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.decoder import decode
from simgpu.frontends.amdgcn.printer import text_of
from simgpu.machine.encodings import encodings_of

LITERALS = [0, 5, 0xFFFFFFFF, 0xFFFF, 0x3C00, 0x3F80, 0x3F800000, 0x3FF00000, 0x80000000, 0x12345678, 0x1234]


def all_forms(target):
    encodings = encodings_of(target)
    return [form for mnemonic in encodings.mnemonics for form in encodings.forms(mnemonic)]


def random_code(form, target, random):
    word = _random_word(form, form.bits, random)
    if form.family == "VOPD":
        encodings = encodings_of(target)
        other = encodings.formats["VOPD" if "second" in form.format.name else "VOPD.second"]
        partner = encodings.form_in(other, other.opcode.put(0, random.randrange(14)))
        word = _random_word(partner, word | partner.bits, random)
    return word.to_bytes(form.format.size, "little") + random.choice(LITERALS).to_bytes(4, "little")


def _random_word(form, word, random):
    for slot in form.slots:
        if slot.field:
            word = slot.field.put(word, _random_operand(slot, random))
        for flag in slot.flags.values():
            word = flag.put(word, random.random() < 0.4)
    for modifier in form.modifiers:
        value = random.getrandbits(modifier.field.width) if random.random() < 0.6 else modifier.default
        if modifier.name.endswith("_sel") and modifier.field.width == 3 and not modifier.entries:
            value %= 7  # LLVM crashes on the last
        elif modifier.name == "dpp_ctrl" and random.random() < 0.2:
            value = 0x150 + value % 16  # the only ones for 64 bits
        elif modifier.name == "dst_unused":
            value %= 3
        if not modifier.required:
            word = modifier.field.put(word, value & modifier.mask | modifier.field.get(word) & ~modifier.mask)
    return word


def _random_operand(slot, random):
    if slot.accepts == "n":
        return random.getrandbits(random.choice([2, 4, 7, 11, 16]))
    if slot.field.width < 9 and slot.accepts[0] in "va" and "scalar" not in slot.flags:
        return random.randrange(256)
    kinds = {
        "v": lambda: 256 + random.randrange(256),
        "a": lambda: 256 + random.randrange(256),
        "s": lambda: random.choice([4 * random.randrange(25), random.randrange(100, 128), 253]),
        "c": lambda: random.choice([random.randrange(128, 209), random.randrange(240, 249)]),
        "l": lambda: 255,
    }
    return kinds[random.choice(slot.accepts)]()


def ours(code, target, wave):
    try:
        instruction = decode(code, target, wave)
    except InputError as error:
        return str(error), 0
    return text_of(instruction, target), instruction.size
