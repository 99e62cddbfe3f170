"use strict";
// Unpacks the trace. Its records are those of `contents.py`, with arrays given by their place in a table.

const ARRAY_TYPES = {
  b1: Uint8Array, u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, u8: BigUint64Array,
  i4: Int32Array, i8: BigInt64Array, f8: Float64Array,
};

async function inflate(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function loadTrace() {
  const [description, data] = await Promise.all([
    inflate("description").then((response) => response.json()),
    inflate("arrays").then((response) => response.arrayBuffer()),
  ]);
  const opened = new Map();

  function array(position) {
    if (!opened.has(position)) {
      const [dtype, shape, start] = description.arrays[position];
      let values = new ARRAY_TYPES[dtype](data, start, shape.reduce((a, b) => a * b, 1));
      if (dtype[0] === "i") {
        values = dtype === "i8" ? Float64Array.from(values, Number) : values;
        for (let at = 1; at < values.length; at++) values[at] += values[at - 1];
      }
      opened.set(position, Object.assign(values, { shape }));
    }
    return opened.get(position);
  }

  return { ...description, array };
}

function numberOf(trace, bits, element) {
  if (!Object.hasOwn(trace.formats, element)) {
    const width = element === "index" ? 64 : Number(element.replace(/\D/g, ""));
    return width === 1 ? Number(bits) : BigInt.asIntN(width, BigInt(bits));
  }
  if (element === "f64") return new Float64Array(BigUint64Array.of(bits).buffer)[0];
  const [exponentBits, fractionBits, bias, specials] = trace.formats[element];
  const codes = 2 ** (exponentBits + fractionBits), unit = 2 ** fractionBits;
  const magnitude = bits % codes, sign = bits >= codes ? -1 : 1;
  const exponent = Math.floor(magnitude / unit), fraction = magnitude % unit;
  if (specials === "IEEE" && exponent === 2 ** exponentBits - 1) return fraction ? NaN : sign * Infinity;
  if (specials === "TOP_NAN" && magnitude === codes - 1) return NaN;
  if (specials === "UNSIGNED_ZERO" && bits === codes) return NaN;
  if (exponent === 0 && fractionBits) return sign * (fraction / unit) * 2 ** (1 - bias);
  return sign * (1 + fraction / unit) * 2 ** (exponent - bias);
}

// The byte of its buffer that the nth id of a memory step stands for, or -1.
function offsetOf(trace, { memory }, position) {
  const run = Math.floor(position / memory.size);
  return trace.array(memory.active)[run] ? trace.array(memory.offsets)[run] + (position % memory.size) : -1;
}

function elementAt(buffer, offset) {
  return Math.floor((offset * 8) / buffer.element_bits);
}

// All that have a part in that byte.
function elementsAt(buffer, offset) {
  return range(Math.max(Math.floor(8 / buffer.element_bits), 1)).map((shared) => elementAt(buffer, offset) + shared);
}
