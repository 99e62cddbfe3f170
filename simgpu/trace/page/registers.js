// The lane-by-register grid and, for a matrix operand, the matrix that it stands for.

const VIEWS = ["numbers", "hex", "origins"];
const MOST_SLOTS = 128; // that are drawn; `simgpu trace show` prints them all

// What an operation has to show: each with a name, a count of slots, and the text of a slot.
function panesOf(trace, workgroup, position) {
  const panes = [], steps = workgroup.steps.filter((step) => step.operation === position);
  const matrixSteps = steps.filter((step) => step.matrix);
  for (const step of matrixSteps.slice(0, 1)) {
    step.values.forEach((value, at) => {
      const layout = trace.array(step.matrix.layouts[value.name === "D" ? 2 : at]);
      const what = `${step.matrix.instruction}${matrixSteps.length > 1 ? `, first of ${matrixSteps.length}` : ""}`;
      panes.push({ ...valuePane(trace, value), layout, what });
    });
  }
  panes.push(...workgroup.operations[position].values.map((value) => valuePane(trace, value)));
  for (const step of steps.filter((step) => step.memory).slice(0, 2)) {
    const buffer = trace.buffers[step.memory.buffer], { size } = step.memory;
    const text = (at, view) => {
      const offset = offsetOf(trace, step, at * size);
      if (offset < 0) return "masked";
      return view === "hex" ? `0x${offset.toString(16)}` : elementName(buffer, elementAt(buffer, offset));
    };
    panes.push(...step.values.map((value) => valuePane(trace, value)));
    panes.push({ name: `${step.kind} addresses`, type: `${size} bytes each`, slots: step.width / size, text });
  }
  return panes;
}

function valuePane(trace, value) {
  const bits = trace.array(value.bits);
  function text(at, view, digits) {
    if (view === "hex") return `0x${bits[at].toString(16).padStart(2 * bits.BYTES_PER_ELEMENT, "0")}`;
    if (view === "origins") return originText(trace, value.origins === null ? 0 : trace.array(value.origins)[at]);
    return numberText(numberOf(trace, bits[at], value.element), digits);
  }
  return { name: value.name, type: value.type, slots: bits.shape[2], text };
}

function drawPane(pane, mask, wave, view, markedLane) {
  byId("slot").textContent = pane ? pane.type : "This operation gives no number: it makes a view, or synchronises.";
  byId("matrix").replaceChildren();
  byId("registers").replaceChildren();
  if (!pane) return;
  const lanes = mask.shape[1], slots = Math.min(pane.slots, MOST_SLOTS);
  const elements = new Map(); // by block, row and column: the cells that stand for one matrix element
  const rows = range(lanes).map((lane) => {
    const cells = range(slots).map((slot) => {
      const own = lane * pane.slots + slot, at = wave * lanes * pane.slots + own;
      const place = pane.layout?.subarray(3 * own, 3 * own + 3);
      const cell = make("td", {}, place?.[0] < 0 ? "" : pane.text(at, view));
      const key = place?.[0] >= 0 ? place.join() : String(own);
      if (!elements.has(key)) elements.set(key, { place, lane, slot, at, cells: [] });
      elements.get(key).cells.push(cell);
      return cell;
    });
    const className = mask[wave * lanes + lane] ? "" : "inactive";
    return make("tr", { className }, make("th", {}, lane), ...cells);
  });
  const caption = slots < pane.slots ? `the first ${slots} slots` : "";
  const height = pane.layout || slots > 4 ? lanes : 16; // narrow values stand side by side, so that a whole wave shows
  for (let lane = 0; lane < lanes; lane += height) {
    byId("registers").append(table(caption, "lane", slots, rows.slice(lane, lane + height)));
  }
  if (pane.layout) drawMatrices(pane, [...elements.values()].filter(({ place }) => place[0] >= 0));
  for (const element of elements.values()) {
    for (const cell of element.cells) cell.onmouseenter = () => link(pane, element, cell);
  }
  if (markedLane !== undefined) {
    for (const cell of rows[markedLane].querySelectorAll("td")) cell.classList.add("linked");
    rows[markedLane].scrollIntoView({ block: "nearest" });
  }
}

function drawMatrices(pane, elements) {
  const blocks = Map.groupBy(elements, ({ place }) => place[0]);
  for (const [block, own] of blocks) {
    const byRow = Map.groupBy(own.sort((a, b) => a.place[1] - b.place[1] || a.place[2] - b.place[2]), (e) => e.place[1]);
    const rows = [...byRow].map(([row, inRow]) => {
      const cells = inRow.map((element) => {
        const cell = make("td", {}, element.lane);
        cell.style.setProperty("--hue", 210 + 85 * (element.lane >> 4));
        element.cells.push(cell);
        return cell;
      });
      return make("tr", {}, make("th", {}, row), ...cells);
    });
    const caption = `${pane.name}${blocks.size > 1 ? `, block ${block}` : ""} by lane: ${pane.what}`;
    byId("matrix").append(table(caption, "", own.length / byRow.size, rows));
  }
}

function link(pane, { place, lane, slot, at, cells }, hovered) {
  for (const cell of document.querySelectorAll(".linked")) cell.classList.remove("linked");
  for (const cell of cells) cell.classList.add("linked");
  if (hovered.closest("#matrix")) cells[0].scrollIntoView({ block: "nearest", inline: "nearest" });
  const element = place?.[0] >= 0 ? ` is ${pane.name}[${place[1]}, ${place[2]}]` : "";
  const texts = new Set(VIEWS.map((view) => pane.text(at, view, 9)).filter((text) => text !== "-"));
  byId("slot").textContent = `lane ${lane}, slot ${slot}${element}: ${[...texts].join("  ·  ")}`;
}

function table(caption, corner, columns, rows) {
  const heading = make("tr", {}, make("th", {}, corner), ...range(columns).map((column) => make("th", {}, column)));
  return make("table", {}, make("caption", {}, caption), make("thead", {}, heading), make("tbody", {}, ...rows));
}

function range(count) {
  return Array.from({ length: count }, (_, at) => at);
}
