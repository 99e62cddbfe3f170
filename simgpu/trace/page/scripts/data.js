// Unpacks the trace. Its records are those of `contents.py`, with arrays given by their place in a table.

const ARRAY_TYPES = {
  b1: Uint8Array,
  u1: Uint8Array,
  u2: Uint16Array,
  u4: Uint32Array,
  u8: BigUint64Array,
  i4: Int32Array,
  i8: BigInt64Array,
  f8: Float64Array,
};

async function inflate(id) {
  const text = atob(byId(id).textContent);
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

  // Signed 64-bit integers come as numbers. Their `exact` has those that a number would round, such as stray offsets.
  function array(position) {
    if (position === null) return null;
    if (!opened.has(position)) {
      const [dtype, shape, start] = description.arrays[position];
      const exact = new ARRAY_TYPES[dtype](data, start, product(shape));
      if (dtype[0] === "i") for (let at = 1; at < exact.length; at++) exact[at] += exact[at - 1];
      opened.set(position, Object.assign(dtype === "i8" ? Float64Array.from(exact, Number) : exact, { shape, exact }));
    }
    return opened.get(position);
  }

  for (const { operations, steps } of description.workgroups) {
    for (const operation of operations) operation.steps = [];
    for (const step of steps) operations[step.operation].steps.push(step);
  }
  return { ...description, array };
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

// The step that gave an id, the id's position among its own, and who holds it.
function placeOfId({ steps }, id) {
  const step = steps[countUpTo(steps, id, ({ first }) => first) - 1];
  const position = id - step.first;
  const thread = Math.floor(position / step.width);
  return { id, step, position, thread, wave: Math.floor(thread / step.lanes), lane: thread % step.lanes };
}
