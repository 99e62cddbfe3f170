// Bits as numbers and as text, spelt as `values.py` spells them.

const ALWAYS_WHOLE = 1e6;
const LEAST_PLAIN = -4;

// An integer comes as a BigInt.
function numberOf(trace, bits, element) {
  if (!Object.hasOwn(trace.formats, element)) {
    const width = element === "index" ? 64 : Number(element.replace(/\D/g, ""));
    return width === 1 || element.startsWith("ui") ? BigInt(bits) : BigInt.asIntN(width, BigInt(bits));
  }
  if (element === "f64") return new Float64Array(BigUint64Array.of(bits).buffer)[0];
  const [exponentBits, fractionBits, bias, specials] = trace.formats[element];
  const codes = 2 ** (exponentBits + fractionBits);
  const unit = 2 ** fractionBits;
  const magnitude = bits % codes;
  const sign = bits >= codes ? -1 : 1;
  const exponent = Math.floor(magnitude / unit);
  const fraction = magnitude % unit;
  if (specials === "IEEE" && exponent === 2 ** exponentBits - 1) return fraction ? NaN : sign * Infinity;
  if (specials === "TOP_NAN" && magnitude === codes - 1) return NaN;
  if (specials === "UNSIGNED_ZERO" && bits === codes) return NaN;
  if (exponent === 0 && fractionBits) return sign * (fraction / unit) * 2 ** (1 - bias);
  return sign * (1 + fraction / unit) * 2 ** (exponent - bias);
}

// Of an element of a typed array.
function numberText(trace, array, at, element) {
  const number = numberOf(trace, array[at], element);
  if (typeof number === "bigint") return String(number);
  if (Number.isNaN(number)) return `nan(${hexText(array[at], array.BYTES_PER_ELEMENT)})`;
  const sign = number < 0 || Object.is(number, -0) ? "-" : "";
  const size = Math.abs(number);
  if (!size || size === Infinity) return sign + (size ? "inf" : "0");
  const format = trace.formats[array.BYTES_PER_ELEMENT > 1 ? element : "f32"];
  const shortest = element === "f64" ? size : shortestIn(format, size);
  const [mantissa, exponent] = shortest.toExponential().split("e");
  const scientific = `${mantissa}e${exponent[0]}${exponent.slice(1).padStart(2, "0")}`;
  if (!Number.isInteger(size)) return sign + (Number(exponent) >= LEAST_PLAIN ? String(shortest) : scientific);
  const whole = String(BigInt(size));
  return sign + (size < ALWAYS_WHOLE || whole.length <= scientific.length ? whole : scientific);
}

// The numbers of that type which start in an element of a value: one, several narrower ones, or none.
function slotNumbers(trace, value, at, type) {
  const [bits, doubts] = [value.bits, value.undefined].map(trace.array);
  const own = bits.BYTES_PER_ELEMENT;
  const size = trace.float_bytes[type] ?? own;
  if ((at * own) % size) return "";
  const partsOf = (array) =>
    new ARRAY_TYPES[`u${size}`](array.buffer, array.byteOffset + at * own, Math.ceil(own / size));
  const parts = partsOf(bits);
  const undefinedParts = doubts ? partsOf(doubts) : [];
  return Array.from(parts, (_, part) =>
    undefinedParts[part] ? "undefined" : numberText(trace, parts, part, type),
  ).join(", ");
}

// The number with the fewest digits that the format rounds to this positive one.
function shortestIn([, fractionBits, bias], number) {
  const power = Math.max(Math.floor(Math.log2(number)), 1 - bias);
  const gap = 2 ** (power - fractionBits);
  const low = number - gap / (number === 2 ** power && power > 1 - bias ? 4 : 2);
  const high = number + gap / 2;
  const fits = (it) => ((number / gap) % 2 ? low < it && it < high : low <= it && it <= high);
  const [mantissa, exponent] = number.toExponential(60).split("e");
  const digits = mantissa.replace(".", "");
  for (let count = 1; ; count++) {
    const down = Number(digits.slice(0, count));
    const rest = digits.slice(count);
    const half = "5".padEnd(rest.length, "0");
    const nearestFirst = rest > half || (rest === half && down % 2) ? [down + 1, down] : [down, down + 1];
    const found = nearestFirst.map((kept) => Number(`${kept}e${exponent - count + 1}`)).find(fits);
    if (found) return found;
  }
}

// A digit with an undefined bit is `?`.
function hexText(bits, bytes, undefinedBits = 0) {
  const [digits, doubts] = [bits, undefinedBits].map((each) => each.toString(16).padStart(2 * bytes, "0"));
  return `0x${[...digits].map((digit, at) => (doubts[at] === "0" ? digit : "?")).join("")}`;
}
