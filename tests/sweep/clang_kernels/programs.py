"""Random C++ programs on integers, for HIP and for the host alike. A thread touches only its own words of `data`."""

from tests.sweep.clang_kernels.expressions import PRELUDE, TYPES, Expressions, number

GRID, BLOCK, WORDS = 2, 70, 8  # the last wave of each workgroup is partial

_HEAD = """
#ifdef __HIP__
#define DEVICE __attribute__((device))
#define KERNEL __attribute__((global))
#define EACH_THREAD u32 id = __builtin_amdgcn_workgroup_id_x() * {block} + __builtin_amdgcn_workitem_id_x();
#else
#define DEVICE
#define KERNEL
#define EACH_THREAD for (u32 id = 0; id < {threads}; id++)
#endif
"""
_SIGNATURE = "u64 {}(u64 x, u32 y, u64 *own)"
_SCALARS = ("s8", "s16", "s32", "s64")
_VARYING, _UNIFORM = ("a", "b", "c", "d"), ("u", "v")
_PLACES = ("local[a & 7]", "local[u & 7]", "own[b & 7]", "own[1]")


class _Function:
    """`u` and `v` are computed from each other, so that a kernel's compiler often keeps them in scalar registers."""

    def __init__(self, chance, callees, constants):
        self.chance, self.choose, self.callees = chance, chance.choice, callees
        self.uniform = Expressions(chance, [*_UNIFORM, *_UNIFORM, "table[v & 7]", *constants])
        self.varying = Expressions(chance, [*_VARYING * 3, *_UNIFORM, *_PLACES, "table[c & 7]"])
        self.loops = 0

    def body(self, depth, statements):
        """It takes `x`, `y` and `own`, and returns a number."""
        starts = zip(_VARYING + _UNIFORM, ("x", "x >> 13", "own[2]", "own[3] ^ y", "y", "y * 0x9e3779b97f4a7c15ull"))
        lines = [f"{self.choose(TYPES)} {name} = {start};" for name, start in starts]
        lines.append(f"{self.choose(TYPES)} local[8]; for (int i = 0; i < 8; i++) local[i] = own[i] + i;")
        lines += [self._statement(depth, self.choose([self.uniform, self.varying])) for _ in range(statements)]
        digest = " + ".join(f"(u64){name} * {2 * at + 1}" for at, name in enumerate(_VARYING + _UNIFORM + _PLACES[:1]))
        return "\n".join(["{", *lines, f"return {digest};", "}"])

    def _block(self, depth, in_loop):
        kinds = self.chance.choices([self.uniform, self.varying], [1, 3], k=self.chance.randint(1, 3))
        return "\n".join(["{", *(self._statement(depth, kind, in_loop) for kind in kinds), "}"])

    def _statement(self, depth, values, in_loop=False):
        kinds = ["assignment"] * 5 + ["exit"] + ["call"] * bool(self.callees) + ["if", "if", "switch", "loop"] * depth
        match self.choose(kinds):
            case "assignment":
                place = self.choose(_UNIFORM if values is self.uniform else _VARYING * 2 + _PLACES)
                value = values.of(self.choose(TYPES), self.chance.randint(1, 3))
                return f"{place} ^= {value}; own[7] = own[7] * 3 + {place};"  # so that no result goes unseen
            case "exit":
                jump = self.choose(["break", "continue"] * 2 * in_loop + ["return a"])
                return f"if ({values.condition(0)} && {values.condition(0)}) {jump};"
            case "call":
                callee = self.choose(self.callees)
                if self.chance.random() < 0.25:
                    callee = f"({values.condition(0)} ? {callee} : {self.choose(self.callees)})"
                call = f"{callee}({values.of('u64', 1)}, {values.of('u32', 0)}, {self.choose(['own', 'copy'])})"
                return f"{{ u64 copy[8] = {{(u64)a, (u64)b, (u64)c}}; u64 r = {call}; d ^= r ^ copy[7]; }}"
            case "if":
                otherwise = self.choose(["", f" else {self._block(depth - 1, in_loop)}"])
                return f"if ({values.condition(1)}) {self._block(depth - 1, in_loop)}{otherwise}"
            case "switch":
                labels = self.chance.sample([*(f"case {n}" for n in range(8)), "default"], self.chance.randint(2, 4))
                cases = (f"{label}: {self._block(0, in_loop)} {self.choose(['break;', ''])}" for label in labels)
                return f"switch ({values.of('u32', 1)} & 7) {{\n" + "\n".join(cases) + "\n}"
        self.loops += 1
        count, i, body = f"{values.of('u32', 1)} & 3", f"n{self.loops}", self._block(depth - 1, True)
        return self.choose(
            [f"for (u32 {i} = {count}; {i}--;) {body}", f"{{ u32 {i} = {count}; do {body} while ({i}--); }}"]
        )


def program(chance, size):
    """`size` is 1 or 2."""
    table = ", ".join(f"{number(chance, 64):#x}ull" for _ in range(8))
    type = chance.choice(TYPES)
    parts = [_HEAD.format(block=BLOCK, threads=GRID * BLOCK), PRELUDE]
    parts.append(f"DEVICE static const {type} table[8] = {{{table.replace('0x', f'({type})0x')}}};")
    callees = [f"f{at}" for at in range(chance.randint(0, size))]
    for at, name in enumerate(callees):
        body = _Function(chance, callees[:at], ["y"]).body(depth=1, statements=size)
        parts.append(f"DEVICE __attribute__((noinline)) static {_SIGNATURE.format(name)} {body}")
    if chance.random() < 0.25:
        callees.append("walk")
        parts.append(
            f"DEVICE static {_SIGNATURE.format('walk')} {{ return x & 3 ? walk(x - 1, y, own) * y ^ x : *own; }}"
        )
    constants = [*_SCALARS, "shared[u & 7]", f"((const u8 *)shared)[{chance.randrange(8 * WORDS)}]"]
    body = _Function(chance, callees, constants).body(depth=size, statements=2 * size + 1)
    parts.append(
        'extern "C" KERNEL void kernel(u64 *data, const u64 *__restrict shared, u8 s8, u16 s16, u32 s32, u64 s64) {\n'
        f"EACH_THREAD {{ u64 *own = data + id * {WORDS}, x = own[0]; u32 y = s32;\n"
        f"own[0] = [=]() __attribute__((always_inline)) -> u64 {body}();\n}}\n}}\n"
    )
    return "\n".join(parts)
