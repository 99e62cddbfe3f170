// Walks the edges that `contents.py` gives, and words the result as `why.py` does. It knows no kind of step.

const [TERM, LEFT, RIGHT, LEFT_SCALE, RIGHT_SCALE] = [0, 1, 2, 3, 4];
const SIDES = ["", "A: ", "B: ", "A's scale: ", "B's scale: "];
const VERBS = { load: "reads", store: "writes", atomic: "updates" };

// Where in an edge's tags the parents of the id at that position are.
function placesOf(trace, edge, position) {
  const sources = trace.array(edge.sources);
  const [rows, count] = sources.shape;
  const start = Math.floor(position / edge.period) * edge.stride;
  const row = position % rows;
  return sources.subarray(row * count, (row + 1) * count).map((place) => start + place);
}

function traceBack(trace, workgroup, ids) {
  const visits = [];
  const seen = new Set();
  const pending = ids.map((id) => [id, TERM]);
  while (pending.length) {
    const [id, role] = pending.pop();
    if (!id || seen.has(id * 8 + role)) continue;
    seen.add(id * 8 + role);
    const visit = { ...placeOfId(workgroup, id), role };
    const { step, position } = visit;
    visits.push(visit);
    for (const edge of step.edges) {
      const tags = trace.array(edge.tags);
      for (const place of placesOf(trace, edge, position)) {
        for (let byte = 0; tags[place] && byte < edge.run; byte++) pending.push([tags[place] + byte, edge.roles[role]]);
      }
    }
  }
  return visits.sort((a, b) => a.role - b.role || b.step.first - a.step.first || a.id - b.id);
}

// The elements that some visits to memory steps of one buffer touch.
function touchedBy(trace, visits) {
  const buffer = trace.buffers[visits[0].step.memory.buffer];
  const elements = visits.flatMap(({ step, position }) => elementsAt(buffer, offsetOf(trace, step, position)));
  return { buffer, elements: ascending(elements), text: describe(buffer, elements) };
}

// By role, and then by buffer.
function inputsOf(trace, visits) {
  const reads = visits.filter(({ step, position }) => trace.array(step.is_input)?.[position]);
  const inputs = [TERM, LEFT, RIGHT, LEFT_SCALE, RIGHT_SCALE].map((role) =>
    [
      ...Map.groupBy(
        reads.filter((visit) => visit.role === role),
        ({ step }) => step.memory.buffer,
      ),
    ]
      .sort(([a], [b]) => a - b)
      .map(([, own]) => touchedBy(trace, own)),
  );
  if (inputs[LEFT][0]?.buffer.name > inputs[RIGHT][0]?.buffer.name) {
    inputs.splice(LEFT, 4, ...[RIGHT, LEFT, RIGHT_SCALE, LEFT_SCALE].map((role) => inputs[role]));
  }
  return inputs;
}

function formulaOf(inputs) {
  const text = (...roles) => [...new Set(roles.flatMap((role) => inputs[role]).map((input) => input.text))].join(", ");
  const [left, right, scales, terms] = [text(LEFT), text(RIGHT), text(LEFT_SCALE, RIGHT_SCALE), text(TERM)];
  if (left && right && left !== right) {
    return `${left} x ${right}${scales && `, scaled by ${scales}`}${terms && `, and ${terms}`}`;
  }
  return text(...inputs.keys()) || "no input element's value (an input may have chosen it, as an index or a condition)";
}

function matrixText(trace, { step, position }) {
  const at = position % (step.lanes * step.width);
  const layout = trace.array(step.matrix.layouts[2]);
  const [a, b] = step.edges.map((edge) => {
    const slots = edge.stride / step.lanes;
    return listed(
      "lane",
      placesOf(trace, edge, position).map((place) => Math.floor(place / slots) % step.lanes),
    );
  });
  return `slot ${at % step.width}, is D[${layout[3 * at + 1]}, ${layout[3 * at + 2]}]: A from ${a}, B from ${b}`;
}

// One for each kind of operation on each side of the product, however often it ran.
function hopsOf(trace, workgroup, visits) {
  const operation = (visit) => workgroup.operations[visit.step.operation];
  const key = (visit) =>
    [visit.role, operation(visit).name, visit.step.memory && [visit.step.kind, visit.step.memory.buffer]].join();
  return [...Map.groupBy(visits, key).values()].map((own) => {
    const { step, role } = own[0];
    const lines = own.map((visit) => operation(visit).line);
    const times = new Set(own.map(operation)).size;
    const [waves, lanes] = ["wave", "lane"].map((noun) =>
      listed(
        noun,
        own.map((visit) => visit[noun]),
      ),
    );
    const name = operation(own[0]).name + (times > 1 ? ` (x${times})` : "");
    let text = `${SIDES[role]}${listed("line", lines)}: ${name} in ${waves}, ${lanes}`;
    if (step.memory) {
      text += ` ${VERBS[step.kind]} ${touchedBy(trace, own).text}`;
    } else if (step.matrix && own.filter((visit) => visit.step === step).length === 1) {
      text += `, ${matrixText(trace, own[0])}`;
    }
    return { text, lines, ids: [...Map.groupBy(own, operation).values()].map(([{ id }]) => id) }; // one for each time
  });
}
