// What an operation has to show, as sheets of columns. A column is one slot of a value, with a cell for each thread.

const MOST_COLUMNS = 32; // on one sheet
const VIEWS = ["numbers", "hex", "origins"];
const FLOAT_VIEWS = ["f64", "f32", "f16", "bf16"]; // for registers, which have no type of their own

function sheetsOf(trace, operation) {
  const { instruction, steps } = operation;
  const always = Boolean(instruction);
  const matrices = steps
    .filter((step) => step.matrix)
    .flatMap((step, count) =>
      step.values.map((value, at) => ({
        name: count ? `${value.name} ${count + 1}` : value.name,
        columns: columnsOf(trace, value, { step, role: value.name === "D" ? "made" : "read", always: true }),
        layout: trace.array(step.matrix.layouts[value.name === "D" ? 2 : at]),
        instruction: step.matrix.instruction,
      })),
    );
  const columns = [
    ...operation.values.flatMap((value) => columnsOf(trace, value, { role: "result", always })),
    ...(instruction?.operands ?? []).flatMap((value) => columnsOf(trace, value, { role: "read", always })),
    ...steps
      .filter((step) => step.memory)
      .flatMap((step) => [
        ...step.values.flatMap((value, at) => columnsOf(trace, value, { step, role: at ? "" : "made" })),
        ...addressColumns(trace, step),
      ]),
  ];
  const others = range(Math.ceil(columns.length / MOST_COLUMNS)).map((at) => {
    const own = columns.slice(at * MOST_COLUMNS, (at + 1) * MOST_COLUMNS);
    const [{ value, slot }] = own;
    const from = `${value.name}${slot ? ` from slot ${slot}` : ""} …`;
    return { name: own.length < columns.length ? from : instruction ? "registers" : "values", columns: own };
  });
  return [...matrices, ...others];
}

// Unless `always` is set, what an inactive lane holds means nothing.
function columnsOf(trace, value, details) {
  const bits = trace.array(value.bits);
  const doubts = trace.array(value.undefined);
  const slots = bits.shape[2];
  return range(slots).map((slot) => {
    const at = (thread) => thread * slots + slot;
    function text(thread, view) {
      if (view === "hex") return hexText(bits[at(thread)], bits.BYTES_PER_ELEMENT, doubts?.[at(thread)]);
      if (view === "origins") return originText(trace, trace.array(value.origins)?.[at(thread)] ?? 0);
      const fits = value.element !== "i1" && (slots * bits.BYTES_PER_ELEMENT) % trace.float_bytes[view] === 0;
      return slotNumbers(trace, value, at(thread), fits ? view : value.packs || value.element);
    }
    const tag = (thread) => trace.array(value.tags)?.[at(thread)] ?? 0;
    const isDoubtful = (thread) => Boolean(doubts?.[at(thread)]);
    return { ...details, value, slot, slots, bytes: bits.BYTES_PER_ELEMENT, text, tag, isDoubtful };
  });
}

function addressColumns(trace, step) {
  const { memory } = step;
  const buffer = trace.buffers[memory.buffer];
  const slots = step.width / memory.size;
  const [offsets, active, stray, clamped] = ["offsets", "active", "stray", "clamped"].map((name) =>
    trace.array(memory[name]),
  );
  const value = { name: `${step.kind} addresses`, type: `${memory.size} bytes each` };
  return range(slots).map((slot) => {
    function text(thread, view) {
      const run = thread * slots + slot;
      const fate = stray?.[run] ? "out of bounds" : clamped?.[run] && "dropped";
      if (!active[run]) return fate ? `${buffer.name} byte ${offsets.exact[run]}: ${fate}` : "masked";
      return view === "hex" ? `+0x${offsets[run].toString(16)}` : elementName(buffer, elementAt(buffer, offsets[run]));
    }
    const isDoubtful = (thread) => Boolean(stray?.[thread * slots + slot]);
    return { step, role: "address", value, slot, slots, text, tag: () => 0, isDoubtful };
  });
}

// The column that shows an id of one of the operation's steps: what it became, or else where it was read.
function columnOfId(sheets, { id, step, position, thread }) {
  const columns = sheets.flatMap((sheet) => sheet.columns);
  const share = (position % step.width) / step.width;
  const own = (role) =>
    columns.find((it) => it.step === step && it.role === role && it.slot === Math.floor(share * it.slots + 1e-9));
  const isByte = step.memory || step.kind === "shuffle";
  const first = id - (position % step.width);
  function holdsIt(column) {
    const tag = column.role === "result" ? column.tag(thread) : 0;
    return tag >= first && tag <= id && id < tag + (isByte ? column.bytes : 1);
  }
  const address = own("address");
  return address?.isDoubtful(thread) ? address : (own("made") ?? columns.findLast(holdsIt) ?? address);
}

// As the fields of a view.
function placeOfColumn(sheets, column) {
  const tab = sheets.findIndex(({ columns }) => columns.includes(column));
  return tab < 0 ? { tab: 0, column: null } : { tab, column: sheets[tab].columns.indexOf(column) };
}
