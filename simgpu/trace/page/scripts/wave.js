// What a wave had as it came to a machine instruction: EXEC, VCC and its pending loads.

function pendingAt(trace, workgroup, instruction, wave) {
  const loads = (instruction?.loads ?? []).map((position, at) => {
    const load = workgroup.operations[position];
    return { position, line: load.line, registers: load.instruction.fills, wait: instruction.waits[at] };
  });
  return loads.filter((_, at) => trace.array(instruction.pending)[wave * loads.length + at]);
}

// Whether a column is read from a register that one of the loads has yet to fill.
function awaits({ role, step, value, slot, slots }, loads) {
  if (role !== "read" || step) return false;
  const { file, first, count } = registersCalled(value.name);
  const share = count / slots;
  return loads
    .map(({ registers }) => registersCalled(registers))
    .some(
      (load) =>
        load.file === file && load.first < first + (slot + 1) * share && first + slot * share < load.first + load.count,
    );
}

function registersCalled(name) {
  const [, file, first = 0, last = first] = name.match(/^(\D*?)(?:\[?(\d+)(?::(\d+)\])?)?$/) ?? [];
  return { file, first: Number(first), count: last - first + 1 };
}

function drawWave(page, instruction, wave, loads) {
  const links = loads.map(({ position, line, registers, wait }) => {
    const text = link(`${registers} of line ${line}`, () => page.jump({ step: position, column: null }));
    return make("li", {}, text, quiet(` until ${wait.replace(/^s_waitcnt /, "")}`));
  });
  const pending = make("ul", { id: "pending" }, ...(links.length ? links : [make("li", {}, quiet("no load"))]));
  const masks =
    instruction &&
    [instruction.exec, instruction.vcc].flatMap((mask) => [quiet(mask.name), maskNode(page.trace, mask, wave)]);
  fill(byId("wave"), masks ? [...masks, quiet(loads.length ? `${loads.length} pending` : "pending"), pending] : []);
}

function maskNode(trace, mask, wave) {
  const lanes = trace.array(mask.bits).shape[1];
  const [set, doubts] = [mask.bits, mask.undefined].map((each) =>
    range(lanes).filter((lane) => trace.array(each)?.[wave * lanes + lane]),
  );
  const [bits, undefinedBits] = [set, doubts].map((own) => own.reduce((word, lane) => word | (1n << BigInt(lane)), 0n));
  const node = make("span", { id: mask.name.toLowerCase() }, hexText(bits, lanes / 8, undefinedBits));
  if (doubts.length === lanes) return make("span", {}, node, quiet(" undefined"));
  const strip = range(lanes).map((lane) =>
    make("i", { className: set.includes(lane) ? "set" : "", title: `lane ${lane}` }),
  );
  const ariaLabel = set.length ? listed("lane", set) : "no lane";
  return make("span", {}, node, make("span", { className: "mask", role: "img", ariaLabel }, ...strip));
}
