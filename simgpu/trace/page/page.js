// Holds the page's state, and wires the keys and buttons to it.

const LONGEST_LINE = 400;

class Page {
  constructor(trace) {
    Object.assign(this, { trace, wave: 0, view: 0, paneName: "", lines: new Map() });
    document.title = `${trace.entry}: simgpu trace`;
    byId("entry").textContent = byId("entry").title = trace.entry;
    byId("launch").textContent = `${trace.file} · ${trace.target} · wave${trace.wave}`;
    byId("workgroup").append(...trace.workgroups.map(({ name }) => make("option", {}, name)));
    trace.lines.forEach((text, at) => {
      const number = trace.first_line + at;
      const line = make("div", { className: "line", onclick: () => this.goToLine(number) }, text.slice(0, LONGEST_LINE));
      line.dataset.line = number;
      this.lines.set(number, byId("source").appendChild(line));
    });
    const diagnoses = trace.diagnoses.map(([line, message]) => ({ line, message, kind: "layout" }));
    const remarks = [...trace.remarks, ...diagnoses];
    for (const { line, kind, message, advice, note } of remarks) {
      const label = make("b", {}, `line ${line}: ${note ? "note: " : ""}${kind}: `);
      const text = [label, message, make("span", { className: "quiet" }, advice ? ` · ${advice}` : "")];
      byId("remarks").append(make("li", {}, make("button", { onclick: () => this.goToLine(line) }, ...text)));
    }
    this.mark("remarked", remarks.map(({ line }) => line));
    this.listen();
    this.openWorkgroup(0);
    if (remarks.length) this.goToLine(remarks[0].line);
  }

  listen() {
    const keys = {
      ArrowLeft: () => this.goTo(this.position - 1),
      ArrowRight: () => this.goTo(this.position + 1),
      ArrowUp: () => this.seek(-1, (at) => this.operations[at].line === this.operation.line),
      ArrowDown: () => this.seek(1, (at) => this.operations[at].line === this.operation.line),
      Home: () => this.goTo(0),
      End: () => this.goTo(this.operations.length - 1),
      m: () => this.seek(1, (at) => this.matrixOperations.has(at)),
      M: () => this.seek(-1, (at) => this.matrixOperations.has(at)),
      w: () => this.update({ wave: (this.wave + 1) % this.mask.shape[0] }),
      v: () => this.update({ view: (this.view + 1) % VIEWS.length }),
      r: () => this.update({ paneName: this.panes[(this.pane + 1) % this.panes.length]?.name }),
      o: () => byId("tile").focus(),
      Escape: () => document.activeElement.blur(),
      t: () => this.switchTheme(),
    };
    document.onkeydown = (event) => {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.target === byId("workgroup") && event.key !== "Escape") return;
      event.preventDefault();
      keys[event.key]();
    };
    byId("previous").onclick = keys.ArrowLeft;
    byId("next").onclick = keys.ArrowRight;
    byId("theme").onclick = keys.t;
    byId("position").oninput = (event) => this.goTo(event.target.valueAsNumber);
    byId("workgroup").onchange = (event) => this.openWorkgroup(event.target.selectedIndex);
  }

  openWorkgroup(which) {
    this.workgroup = this.trace.workgroups[which];
    this.operations = this.workgroup.operations;
    this.matrixOperations = new Set(this.workgroup.steps.filter((step) => step.matrix).map((step) => step.operation));
    this.outputs = outputsOf(this.trace, this.workgroup);
    byId("position").max = this.operations.length - 1;
    this.mark("ran", this.operations.map(({ line }) => line));
    this.goTo(this.matrixOperations.values().next().value ?? this.workgroup.steps[0]?.operation ?? 0);
    this.openOutput(0);
    const [output] = this.outputs; // start where its first wrong element is stored
    if (output?.wrong.has(output.chosen)) {
      const write = output.written.get(output.chosen);
      const lane = Math.floor(write.position / write.step.width) % this.mask.shape[1];
      this.update({ position: write.step.operation, wave: output.waveOf(write) }, lane);
    }
  }

  openOutput(which) {
    const output = this.outputs[which];
    tabs("buffers", this.outputs.map(({ buffer }) => buffer.name), which, (at) => this.openOutput(at));
    byId("figures").hidden = !output;
    if (!output) return byId("chain").replaceChildren("This workgroup wrote nothing to global memory.");
    output.draw((element) => {
      if (!output.written.has(element)) return;
      output.chosen = element;
      this.openOutput(which);
    });
    this.output = which;
    this.mark("in-chain", output.explain(({ operation, wave, lane }) => this.update({ position: operation, wave }, lane)));
  }

  goTo(position) {
    if (this.operations[position]) this.update({ position });
  }

  goToLine(line) {
    const here = (at) => this.operations[at].line === line;
    if (!(this.operation && here(this.position))) this.seek(1, here);
  }

  // To the nearest operation that way which passes the test, going round at the ends.
  seek(direction, test) {
    const count = this.operations.length;
    const turns = range(count).map((turn) => (this.position + direction * (turn + 1) + count) % count);
    this.goTo(turns.find(test));
  }

  update(changes, markedLane) {
    Object.assign(this, changes);
    const operation = (this.operation = this.operations[this.position]);
    this.mask = this.trace.array(operation.mask);
    this.panes = panesOf(this.trace, this.workgroup, this.position);
    this.pane = Math.max(0, this.panes.findIndex(({ name }) => name === this.paneName));
    const trips = operation.trips.map(([line, trip]) => `trip ${trip} of line ${line}`);
    const details = [...trips, ...operation.traffic].map((text) => ` · ${text}`).join("");
    byId("heading").replaceChildren(`line ${operation.line}: ${operation.name}`, make("span", { className: "quiet" }, details));
    byId("position").value = this.position;
    byId("count").textContent = `${this.position + 1} of ${this.operations.length}${this.workgroup.complete ? "" : " recorded"}`;
    tabs("values", this.panes.map(({ name }) => name), this.pane, (at) => this.update({ paneName: this.panes[at].name }));
    tabs("waves", range(this.mask.shape[0]).map((at) => (at ? String(at) : "wave 0")), this.wave, (wave) => this.update({ wave }));
    tabs("views", VIEWS, this.view, (view) => this.update({ view }));
    drawPane(this.panes[this.pane], this.mask, this.wave, VIEWS[this.view], markedLane);
    this.mark("current", [operation.line]);
    this.reveal(this.lines.get(operation.line));
  }

  reveal(line) {
    const source = byId("source"), top = line ? line.offsetTop - source.offsetTop - source.scrollTop : 0;
    if (top < 0 || top > source.clientHeight - 40) source.scrollTop += top - source.clientHeight / 2;
  }

  mark(name, numbers) {
    for (const line of byId("source").querySelectorAll(`.${name}`)) line.classList.remove(name);
    for (const number of new Set(numbers)) this.lines.get(number)?.classList.add(name);
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
    this.openOutput(this.output);
  }
}

loadTrace().then((trace) => {
  new Page(trace);
  document.body.dataset.ready = "";
});
