"""Random C++ expressions on integers. They have no side effects, and are defined for every value."""

WIDTHS = (8, 16, 32, 64)
TYPES = tuple(f"{sign}{bits}" for bits in WIDTHS for sign in "ui")

PRELUDE = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned __int128 u128; typedef __int128 i128;
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
#define HELPER template <class T> DEVICE __attribute__((always_inline)) static T
// It changes only the divisors that would trap.
HELPER divisor(T a, T b) { return b == 0 || (b == (T)-1 && a == (T)(1ull << (8 * sizeof(T) - 1))) ? 3 : b; }
HELPER quotient(T a, T b) { return a / divisor(a, b); }
HELPER modulus(T a, T b) { return a % divisor(a, b); }
HELPER distance(T a, T b) { return a > b ? (u64)a - (u64)b : (u64)b - (u64)a; }
HELPER blend(T a, T b, T mask) { return (a & mask) | (b & ~mask); }
HELPER add_overflows(T a, T b) { T r; return __builtin_add_overflow(a, b, &r) ? ~r : r; }
HELPER sub_overflows(T a, T b) { T r; return __builtin_sub_overflow(a, b, &r) ? ~r : r; }
HELPER mul_overflows(T a, T b) { T r; return __builtin_mul_overflow(a, b, &r) ? ~r : r; }
"""
_HELPERS = ("quotient", "modulus", "distance", "add_overflows", "sub_overflows", "mul_overflows")
_ELEMENTWISE = ("min", "max", "add_sat", "sub_sat")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def number(chance, bits):
    """Small numbers and those beside a power of two are as likely as any bits."""
    edge = (1 << chance.choice([7, 8, 15, 16, 23, 24, 31, 32, 63, chance.randrange(bits)])) + chance.randint(-1, 1)
    special = chance.choice([edge, chance.randrange(9), chance.getrandbits(chance.randint(1, bits))])
    return chance.choice([special, special, -special, chance.getrandbits(bits), chance.getrandbits(bits)]) % (1 << bits)


class Expressions:
    def __init__(self, chance, leaves):
        self.chance, self.choose, self.leaves = chance, chance.choice, leaves

    def of(self, type, depth):
        if depth <= 0:
            return self._constant(type) if self.chance.random() < 0.15 else f"({type}){self.choose(self.leaves)}"
        kinds = [self._arithmetic] * 3 + [self._shift, self._helper, self._bit_trick] * 2
        kind = self.choose([*kinds, self._choice, self._odd_width, self._vector])
        own = self.choose([type, type, self.choose(TYPES)])
        return f"({type})({own})({kind(own, lambda type=own: self.of(type, depth - self.choose([1, 1, 2])))})"

    def condition(self, depth):
        type = self.choose(TYPES)
        if depth > 0 and self.chance.random() < 0.4:
            return f"({self.condition(depth - 1)} {self.choose(['&&', '||', '^'])} {self.condition(depth - 1)})"
        if self.chance.random() < 0.3:
            return f"(bool)({self.of(type, depth)} >> {self.chance.randrange(_bits(type))} & 1)"
        return f"({self.of(type, depth)} {self.choose(_COMPARISONS)} {self.of(type, depth - 1)})"

    def _constant(self, type):
        return f"({type}){number(self.chance, _bits(type)):#x}ull"

    def _arithmetic(self, type, operand):
        first, second = self.choose("+-*&|^"), self.choose("+-&|^")
        a, b, c = (f"{self.choose(['', '', '', '~', '-'])}({_promoted(type)}){operand()}" for _ in range(3))
        return self.choose([f"{a} {first} {b}", f"({a} {first} {b}) {second} {c}"])

    def _shift(self, type, operand):
        bits = _bits(type)
        amount = self.choose([f"({operand()} & {bits - 1})", self.chance.randrange(bits)])
        field = f"{(1 << self.chance.randint(1, bits)) - 1}u"
        return self.choose(
            [
                f"({_promoted(type)}){operand()} << {amount}",
                f"{operand()} >> {amount}",
                f"{operand()} >> {amount} & {field}",
                f"{operand()} & ((({_promoted(type)})1 << {amount}) - 1)",
                f"__builtin_rotate{self.choose(['left', 'right'])}{bits}({operand()}, {amount})",
            ]
        )

    def _helper(self, type, operand):
        second = self.choose([operand(), operand(), self._constant(type)])
        return f"{self.choose(_HELPERS + _HELPERS[:2])}({operand()}, {second})"

    def _bit_trick(self, type, operand):
        bits = _bits(type)
        x, wide = f"(u{bits}){operand()}", f"{type[0]}{2 * bits}"
        of_zero = -1 if bits >= 32 else bits  # LLVM miscompiles the narrow ones: see docs/compiler-bugs.md
        return self.choose(
            [
                f"__builtin_popcountg({x})",
                f"__builtin_{self.choose(['clz', 'ctz'])}g({x}, {self.choose([bits, of_zero])})",
                f"__builtin_{self.choose(['ffs', 'parity', 'clrsb'])}{'ll' * (bits == 64)}({x})",
                f"__builtin_bitreverse{bits}({x})",
                f"__builtin_bswap{max(bits, 16)}({x})",
                f"blend({operand()}, {operand()}, {self.choose([operand(), self._constant(type)])})",
                f"({wide.replace('u16', 'u32')})({type}){x} * {operand()} >> {bits}",
            ]
        )

    def _choice(self, type, operand):
        low, high = self._constant(type), self._constant(type)
        return self.choose(
            [
                f"{self.condition(1)} ? {operand()} : {operand()}",
                self.condition(1),
                f"__builtin_elementwise_{self.choose(_ELEMENTWISE)}({operand()}, {operand()})",
                f"__builtin_elementwise_min(__builtin_elementwise_max({operand()}, {low}), {high})",
            ]
        )

    def _odd_width(self, type, operand):
        """The backend has instructions for 24 bits, and divides that many through floats."""
        bits = self.choose([3, 12, 23, 24, 24, 33, 48])
        odd = f"({'i64' if type[0] == 'i' else 'u64'})({'unsigned ' * (type[0] == 'u')}_BitInt({bits}))"
        a, b = odd + operand(), odd + operand()
        return self.choose([f"(u64){a} * (u64){b} + {operand()}", f"{self.choose(_HELPERS[:2])}({a}, {b})", a])

    def _vector(self, type, operand):
        bits = self.choose([8, 16, 16, 32])
        total = self.choose([32, 64]) if bits < 32 else 64
        count = total // bits
        operator = self.choose([*"+-*", ">>", "<", "shuffle", *_ELEMENTWISE])
        vector = f"Vector<{'u' if operator in ('+', '-', '*') else type[0]}{bits}, {count}>"
        a, b = (f"__builtin_bit_cast({vector}, {operand(f'u{total}')})" for _ in range(2))
        if operator == "shuffle":
            picks = ", ".join(str(self.chance.randrange(2 * count)) for _ in range(count))
            result = f"__builtin_shufflevector({a}, {b}, {picks})"
        elif operator in _ELEMENTWISE:
            result = f"__builtin_elementwise_{operator}({a}, {b})"
        else:
            result = f"{a} >> ({b} & {bits - 1})" if operator == ">>" else f"{a} {operator} {b}"
        return f"__builtin_bit_cast(u{total}, {result})"


def _bits(type):
    return int(type[1:])


def _promoted(type):
    """A type in which arithmetic wraps."""
    return f"u{max(_bits(type), 32)}"
