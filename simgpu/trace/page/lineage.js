// Follows ids back to input elements, as `lineage.py` and `origins.py` do.

const [TERM, LEFT, RIGHT, LEFT_SCALE, RIGHT_SCALE] = [0, 1, 2, 3, 4];
const COPIES = ["load", "store", "shuffle"];

function stepOf(workgroup, id) {
  let [low, high] = [0, workgroup.steps.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (workgroup.steps[middle].first <= id) low = middle;
    else high = middle;
  }
  return workgroup.steps[low];
}

// The element of input that the nth id of a step reads, if it reads one.
function inputOf(trace, step, position) {
  const buffer = step.memory && trace.buffers[step.memory.buffer];
  if (buffer?.space !== "global" || step.kind === "store" || trace.array(step.parents[0])[position]) return null;
  const offset = offsetOf(trace, step, position);
  return offset < 0 ? null : { buffer, element: elementAt(buffer, offset) };
}

function parentsOf(trace, step, operand, position) {
  const parents = trace.array(step.parents[operand]);
  const [, lanes, perLane] = parents.shape;
  const waveStart = Math.floor(position / (lanes * step.width)) * lanes * perLane;
  if (step.kind === "wave") return parents.subarray(waveStart, waveStart + lanes * perLane);
  if (step.kind !== "matrix") {
    const share = perLane / step.width;
    return parents.subarray(position * share, (position + 1) * share);
  }
  const sources = trace.array(step.matrix.sources[operand]);
  const start = (position % (lanes * step.width)) * sources.shape[2];
  return sources.subarray(start, start + sources.shape[2]).map((slot) => parents[waveStart + slot]);
}

function originText(trace, workgroup, id) {
  while (id) {
    const step = stepOf(workgroup, id), position = id - step.first;
    const input = step.kind === "load" && inputOf(trace, step, position);
    if (input) return elementName(input.buffer, input.element);
    const parents = parentsOf(trace, step, 0, position);
    const single = step.kind === "compute" && step.parents.length === 1 && parents.at(-1) - parents[0] < 8;
    if (!COPIES.includes(step.kind) && !single) return `line ${workgroup.operations[step.operation].line}`;
    id = parents[0];
  }
  return "-";
}

function traceBack(trace, workgroup, ids) {
  const visits = [], inputs = [[], [], [], [], []], seen = new Set();
  const pending = ids.map((id) => [id, TERM]);
  while (pending.length) {
    const [id, role] = pending.pop();
    if (!id || seen.has(id * 8 + role)) continue;
    seen.add(id * 8 + role);
    const step = stepOf(workgroup, id), position = id - step.first;
    visits.push({ step, role, position });
    const input = inputOf(trace, step, position);
    if (input) inputs[role].push(input);
    step.parents.forEach((_, operand) => {
      let inherited = step.kind === "product" && role === TERM && operand < 2 ? LEFT + operand : role;
      if (step.kind === "matrix") inherited = [LEFT, RIGHT, role, LEFT_SCALE, RIGHT_SCALE][operand];
      for (const parent of parentsOf(trace, step, operand, position)) pending.push([parent, inherited]);
    });
  }
  return { visits: visits.sort((a, b) => a.role - b.role || b.step.first - a.step.first), inputs };
}

function formulaOf(inputs) {
  const text = (...roles) =>
    [...Map.groupBy(roles.flatMap((role) => inputs[role]), (input) => input.buffer)]
      .map(([buffer, own]) => describe(buffer, own.map((input) => input.element)))
      .sort()
      .join(", ");
  const [left, right] = [text(LEFT), text(RIGHT)].sort();
  if (!left || left === right) return text(0, 1, 2, 3, 4) || "no input element's value (an input may have chosen it, as an index or a condition)";
  const scales = text(LEFT_SCALE, RIGHT_SCALE), terms = text(TERM);
  return `${left} x ${right}${scales && `, scaled by ${scales}`}${terms && `, and ${terms}`}`;
}

// One for each kind of operation on each side of the product, however often it ran.
function hopsOf(trace, workgroup, visits) {
  const operation = (visit) => workgroup.operations[visit.step.operation];
  const key = (visit) => [visit.role, operation(visit).name, visit.step.memory && [visit.step.kind, visit.step.memory.buffer]].join();
  return [...Map.groupBy(visits, key).values()].map((own) => {
    const { step, role } = own[0], lanes = trace.array(step.parents[0]).shape[1];
    const threads = own.map((visit) => Math.floor(visit.position / visit.step.width));
    const lines = own.map((visit) => operation(visit).line), times = new Set(own.map(operation)).size;
    let text = `${["", "A: ", "B: ", "A's scale: ", "B's scale: "][role]}${listed("line", lines)}: `;
    text += `${operation(own[0]).name}${times > 1 ? ` (x${times})` : ""}`;
    text += ` in ${listed("wave", threads.map((thread) => Math.floor(thread / lanes)))}`;
    text += `, ${listed("lane", threads.map((thread) => thread % lanes))}`;
    if (step.memory) {
      const buffer = trace.buffers[step.memory.buffer];
      const elements = own.map((visit) => elementAt(buffer, offsetOf(trace, visit.step, visit.position)));
      text += ` ${{ load: "reads", store: "writes", atomic: "updates" }[step.kind]} ${describe(buffer, elements)}`;
    } else if (step.matrix && own.filter((visit) => visit.step === step).length === 1) {
      const at = own[0].position % (lanes * step.width), layout = trace.array(step.matrix.layouts[2]);
      text += `, slot ${at % step.width}, is D[${layout[3 * at + 1]}, ${layout[3 * at + 2]}]`;
    }
    return { text, lines, operation: step.operation, wave: Math.floor(threads[0] / lanes), lane: threads[0] % lanes };
  });
}
