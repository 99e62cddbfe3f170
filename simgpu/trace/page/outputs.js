// Maps of what a workgroup wrote and of what was wrong, and the chain behind a chosen element.

const MAP_WIDTH = 320, MAP_HEIGHT = 192, WRAP = 32;

// For each global buffer that the workgroup wrote, or that was wrong: the ids of each element's bytes, as last
// written, and the step and position of its first.
function outputsOf(trace, workgroup) {
  const outputs = new Map(trace.mismatches.filter(({ count }) => count).map(({ buffer }) => [buffer, new Map()]));
  for (const step of workgroup.steps) {
    const buffer = step.memory && trace.buffers[step.memory.buffer];
    if (buffer?.space !== "global" || step.kind === "load") continue;
    if (!outputs.has(step.memory.buffer)) outputs.set(step.memory.buffer, new Map());
    const written = outputs.get(step.memory.buffer);
    for (let position = 0; position < step.count; position++) {
      const offset = offsetOf(trace, step, position);
      if (offset < 0) continue;
      const element = elementAt(buffer, offset), byte = offset - Math.floor((element * buffer.element_bits) / 8);
      if (!written.has(element)) written.set(element, { ids: [] });
      const write = written.get(element);
      write.ids[byte] = step.first + position;
      if (write.ids.findIndex(Boolean) === byte) Object.assign(write, { step, position });
    }
  }
  return [...outputs].map(([position, written]) => new Output(trace, workgroup, position, written));
}

class Output {
  constructor(trace, workgroup, position, written) {
    Object.assign(this, { trace, workgroup, written, buffer: trace.buffers[position] });
    this.mismatch = trace.mismatches.find(({ buffer, count }) => count && buffer === position);
    const wrong = this.mismatch ? trace.array(this.mismatch.elements) : [];
    this.wrong = new Map(Array.from(wrong, (element, at) => [element, at]));
    const { shape } = this.buffer;
    this.size = shape.reduce((a, b) => a * b, 1);
    this.width = shape.length > 1 ? shape.at(-1) : Math.min(this.size, written.size > 512 ? 4 * WRAP : WRAP);
    this.rows = ascending([...written.keys()].map((element) => Math.floor(element / this.width)));
    this.columns = ascending([...written.keys()].map((element) => element % this.width));
    this.chosen = [...written.keys()].sort((a, b) => this.wrong.has(b) - this.wrong.has(a) || a - b)[0];
  }

  // Deeper red for a larger relative error: from one rounding, to no digit right.
  heat(element) {
    const at = this.wrong.get(element), { trace, mismatch } = this;
    const error = Math.abs(trace.array(mismatch.got)[at] / trace.array(mismatch.expected)[at] - 1);
    const depth = error < 1 ? Math.max(0, 1 + Math.log10(error) / 7) : 1;
    return `hsl(${45 - 45 * depth} 85% 55%)`;
  }

  waveOf({ step, position }) {
    return Math.floor(position / step.width / step.lanes);
  }

  draw(choose) {
    const { rows, columns, width } = this, canvas = byId("tile");
    const fit = Math.min(MAP_WIDTH / columns.length, MAP_HEIGHT / rows.length);
    const cell = Math.max(2, Math.min(16, Math.floor(fit))), gap = cell > 4 ? 1 : 0;
    const context = Object.assign(canvas, { width: columns.length * cell, height: rows.length * cell }).getContext("2d");
    rows.forEach((row, y) => columns.forEach((column, x) => {
      const element = row * width + column, write = this.written.get(element);
      if (!write) return;
      const shade = `hsl(${150 + ((this.waveOf(write) * 28) % 112)} 45% 55% / 0.7)`;
      context.fillStyle = this.wrong.has(element) ? this.heat(element) : shade;
      context.fillRect(x * cell, y * cell, cell - gap, cell - gap);
    }));
    const [x, y] = this.place();
    Object.assign(context, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 2 });
    context.strokeRect(x * cell, y * cell, cell - gap, cell - gap);

    const under = (event) => rows[Math.floor(event.offsetY / cell)] * width + columns[Math.floor(event.offsetX / cell)];
    canvas.onmousemove = (event) => (byId("element").textContent = this.summary(under(event)));
    canvas.onclick = (event) => choose(under(event));
    canvas.onkeydown = (event) => {
      const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
      if (!move) return;
      event.preventDefault();
      event.stopPropagation();
      choose(rows[y + move[1]] * width + columns[x + move[0]]);
    };
    const legend = this.mismatch ? "; red is wrong" : "";
    byId("tile-caption").textContent = `By wave${legend}. Click one.`;
    byId("element").textContent = "";
    this.drawWhole();
  }

  drawWhole() {
    byId("whole-figure").hidden = !this.mismatch;
    if (!this.mismatch) return;
    const { width } = this, height = Math.ceil(this.size / width);
    const [across, down] = [Math.min(8, MAP_HEIGHT / width), Math.min(8, MAP_HEIGHT / height)];
    const scale = Math.min(across, down), [dx, dy] = [Math.max(scale, across / 8), Math.max(scale, down / 8)];
    const size = { width: Math.ceil(width * dx), height: Math.ceil(height * dy) };
    const context = Object.assign(byId("whole"), size).getContext("2d");
    context.fillStyle = "hsl(210 10% 55% / 0.25)";
    context.fillRect(0, 0, size.width, size.height);
    let last = null;
    for (const element of this.wrong.keys()) {
      const [x, y] = [Math.floor((element % width) * dx), Math.floor(Math.floor(element / width) * dy)];
      if (last === y * size.width + x) continue;
      last = y * size.width + x;
      context.fillStyle = this.heat(element);
      context.fillRect(x, y, Math.ceil(dx), Math.ceil(dy));
    }
    byId("whole-caption").textContent = `All of ${this.buffer.name}: ${this.mismatch.count} of ${this.size} wrong`;
  }

  place() {
    return [this.columns.indexOf(this.chosen % this.width), this.rows.indexOf(Math.floor(this.chosen / this.width))];
  }

  summary(element) {
    if (!this.written.has(element)) return "";
    const { step, position } = this.written.get(element), { trace, buffer } = this, [value] = step.values;
    let text = elementName(buffer, element);
    const bits = step.kind === "store" && value && trace.array(value.bits);
    if (bits && 8 * bits.BYTES_PER_ELEMENT === buffer.element_bits) {
      text += ` = ${numberText(numberOf(trace, bits[position / bits.BYTES_PER_ELEMENT], value.element), 9)}`;
    }
    if (!this.wrong.has(element)) return text;
    return `${text}, not ${numberText(trace.array(this.mismatch.expected)[this.wrong.get(element)], 9)}`;
  }

  // Draws the chain, and gives its lines.
  explain(goTo) {
    if (this.chosen === undefined) {
      byId("chain").replaceChildren(`This workgroup wrote nothing to ${this.buffer.name}.`);
      return [];
    }
    const visits = traceBack(this.trace, this.workgroup, this.written.get(this.chosen).ids.filter(Boolean));
    const hops = hopsOf(this.trace, this.workgroup, visits);
    byId("chain").replaceChildren(
      make("h3", {}, this.summary(this.chosen)),
      make("p", { className: "formula" }, `from ${formulaOf(this.trace, visits)}`),
      make("ol", {}, ...hops.map((hop) => make("li", {}, make("button", { onclick: () => goTo(hop) }, hop.text)))),
    );
    return hops.flatMap((hop) => hop.lines);
  }
}
