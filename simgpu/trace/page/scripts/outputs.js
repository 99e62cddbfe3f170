// What became of each element of a global buffer: in this workgroup, and in the launch.

const [NOBODY, UNKNOWN] = [-1, -2];
const NEAR = 1e-3; // a relative error

class Output {
  constructor(trace, workgroup, record) {
    Object.assign(this, { trace, workgroup, record, buffer: trace.buffers[record.buffer] });
    this.mismatch = trace.mismatches.find(({ buffer }) => buffer === record.buffer);
    this.wrong = this.mismatch ? trace.array(this.mismatch.elements) : [];
    this.written = trace.array(record.elements);
    this.writers = trace.writers?.filter(({ buffer }) => buffer === record.buffer);
    this.size = Math.max(product(this.buffer.shape), (this.written.at(-1) ?? 0) + 1);
  }

  get firstWrong() {
    return this.wrong.find((element) => this.wrote(element));
  }

  // The one to explain, until the user chooses.
  get first() {
    return this.firstWrong ?? this.wrong[0] ?? this.written[0] ?? 0;
  }

  wrote(element) {
    return positionIn(this.written, element) >= 0;
  }

  // In an allocation an element is only a byte. The number that this workgroup wrote there starts at this one.
  startOf(element) {
    return this.wrote(element) ? element - (element % this.record.span) : element;
  }

  // Of its number's bytes, as this workgroup last wrote them.
  idsOf(element) {
    if (!this.wrote(element)) return [];
    const offsets = this.trace.array(this.record.offsets);
    const bytes = this.buffer.element_bits / 8;
    const start = this.startOf(element);
    const ends = [Math.floor(start * bytes), Math.ceil((start + this.record.span) * bytes)].map((end) =>
      countUpTo(offsets, end - 1),
    );
    return [...this.trace.array(this.record.ids).subarray(...ends)];
  }

  // The id of a workgroup of the launch, as `elsewhere.writers_of` gives it.
  writerOf(element) {
    const offset = Math.floor((element * this.buffer.element_bits) / 8);
    let found = this.writers ? NOBODY : UNKNOWN;
    for (const writers of this.writers ?? []) {
      const [starts, ends, ids] = [writers.starts, writers.ends, writers.workgroups].map(this.trace.array);
      const run = countUpTo(starts, offset) - 1;
      if (offset < ends[run]) found = ids[run];
      else if (!writers.complete && offset >= ends.at(-1) && found < 0) found = UNKNOWN;
    }
    return found;
  }

  // The trace lists only the first of very many wrong elements.
  mayBeWrong(element) {
    return this.mismatch?.count > this.wrong.length && element > this.wrong.at(-1);
  }

  // One of `STATES`.
  stateOf(element) {
    const at = positionIn(this.wrong, element);
    if (at >= 0) return this.errorAt(at) < NEAR ? "near" : "far";
    if (this.mayBeWrong(element)) return "unknown";
    if (this.wrote(element)) return placeOfId(this.workgroup, this.idsOf(element)[0]).wave % 2 ? "odd" : "even";
    return { [NOBODY]: "unwritten", [UNKNOWN]: "unknown" }[this.writerOf(element)] ?? "others";
  }

  errorAt(at) {
    const { trace, mismatch } = this;
    const number = (side) => Number(numberOf(trace, trace.array(mismatch[side])[at], mismatch[`${side}_type`]));
    return Math.abs(number("got") / number("expected") - 1);
  }

  // As this workgroup left it, if that is known, and as `Written.text_of` words it.
  ownText(element) {
    const { trace, record } = this;
    const at = positionIn(this.written, element);
    if (!trace.array(record.is_known)[at]) return "";
    const bits = trace.array(record.bits);
    const start = this.startOf(element);
    const where = record.span > 1 ? ` in bytes ${start} to ${start + record.span - 1}` : "";
    if (!record.readings)
      return numberText(trace, bits, at, record.element) + (where && ` (the ${record.element}${where})`);
    const readings = record.readings.map((type) => `${numberText(trace, bits, at, type)} as ${type}`);
    return `${hexText(bits[at], bits.BYTES_PER_ELEMENT)} (raw bits${where}: ${readings.join(", ")})`;
  }

  // What the launch gave and what was expected, if it is wrong.
  wrongTexts(element) {
    const { trace, mismatch } = this;
    const at = positionIn(this.wrong, element);
    const text = (side) => numberText(trace, trace.array(mismatch[side]), at, mismatch[`${side}_type`]);
    return at < 0 ? [] : ["got", "expected"].map((side) => (mismatch.is_rounded ? "about " : "") + text(side));
  }

  summary(element) {
    const [got = this.ownText(element), expected] = this.wrongTexts(element);
    return `${elementName(this.buffer, this.startOf(element))}${got && ` = ${got}`}${expected ? `, not ${expected}` : ""}`;
  }

  // From `arg2[17, 3]`, `17, 3` or one flat index. Undefined if it has no such element.
  elementCalled(text) {
    const index =
      text
        .match(/^(?:.*\[)?\s*(\d+(?:\s*,\s*\d+)*)\s*\]?\s*$/)?.[1]
        .split(",")
        .map(Number) ?? [];
    const shape = index.length > 1 ? this.buffer.shape : [this.size];
    if (index.length !== shape.length || index.some((at, axis) => at >= shape[axis])) return undefined;
    return index.reduce((flat, at, axis) => flat * shape[axis] + at, 0);
  }
}

function outputsOf(trace, workgroup) {
  return workgroup.outputs.map((record) => new Output(trace, workgroup, record));
}
