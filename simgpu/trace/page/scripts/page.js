// Holds the view, which says all that the page shows, and redraws what a change to it touches.

const FIRST_VIEW = {
  workgroup: null, // its flat id
  step: 0, // a position among its operations
  line: null, // set only if no operation on it was recorded
  wave: 0,
  lane: null,
  tab: 0,
  column: null,
  as: "numbers",
  buffer: null,
  element: null,
  find: "",
};

class Page {
  constructor(trace) {
    Object.assign(this, { trace, view: FIRST_VIEW, address: new Address() });
    document.title = `${trace.entry}: simgpu trace`;
    byId("entry").textContent = byId("entry").title = trace.entry;
    byId("launch").textContent = [trace.file, trace.target, `wave${trace.wave}`, `grid ${trace.grid.join("x")}`]
      .filter(Boolean)
      .join(" · ");
    byId("workgroup").append(...trace.workgroups.map(({ name }) => make("option", {}, name)));
    byId("workgroup").onchange = ({ target }) => this.jump({ workgroup: trace.workgroups[target.selectedIndex].id });
    byId("alone").hidden = product(trace.grid) === 1;
    byId("theme").onclick = () => this.switchTheme();
    this.code = new Code(this);
    Object.assign(this, { search: new Search(this), panel: new OperationPanel(this), maps: new Maps(this) });
    drawFindings(this);
    listenToKeys(this);
    addEventListener("hashchange", () => this.restore());
    this.restore();
  }

  restore() {
    const { finding, ...given } = viewIn(location.hash);
    this.go({ ...FIRST_VIEW, ...("step" in given ? {} : this.opening(finding)), ...given });
  }

  // At a finding, a wrong element or a matrix operation, in that order.
  opening(finding) {
    const { trace } = this;
    const faults = trace.remarks.filter(({ note, kind }) => !note && kind !== "layout");
    const [site] = (faults[finding] ?? faults[0])?.sites ?? [];
    if (site) return viewOfSite(this, site);
    const diagnosis = trace.remarks.find(({ kind }) => kind === "layout")?.sites[0].landing;
    for (const workgroup of trace.workgroups) {
      const output = outputsOf(trace, workgroup).find(({ firstWrong }) => firstWrong !== undefined);
      if (!output) continue;
      const store = { ...this.viewOfId(output.idsOf(output.firstWrong)[0], workgroup), buffer: output.record.buffer };
      return trace.workgroups[diagnosis?.workgroup] === workgroup
        ? { ...store, step: diagnosis.operation, tab: 0, column: null }
        : store;
    }
    if (diagnosis) return { workgroup: trace.workgroups[diagnosis.workgroup].id, step: diagnosis.operation };
    const [{ steps }] = trace.workgroups;
    return { step: (steps.find(({ matrix }) => matrix) ?? steps[0])?.operation ?? 0 };
  }

  // With `remember`, the Back button returns to the view as it was.
  go(changes, remember = false) {
    const previous = this.view;
    const leaves = "step" in changes || "workgroup" in changes;
    const view = (this.view = { ...previous, ...(leaves ? { line: null } : {}), ...changes });
    const { trace } = this;
    const workgroup = trace.workgroups.find(({ id }) => id === view.workgroup) ?? trace.workgroups[0];
    if (workgroup !== this.workgroup) this.openWorkgroup(workgroup);
    view.workgroup = workgroup.id;
    this.settleOperation(view);
    this.settleOutput(view, "element" in changes);
    this.search.draw(view.find);
    this.panel.draw();
    this.chain.point();
    if (this.line !== this.shownLine) this.code.show((this.shownLine = this.line));
    this.address.keep(view, remember && previous);
  }

  jump(changes) {
    this.shownLine = undefined;
    this.go(changes, true);
  }

  openWorkgroup(workgroup) {
    const { operations } = workgroup;
    Object.assign(this, { workgroup, outputs: outputsOf(this.trace, workgroup) });
    this.stepsByLine = Map.groupBy(operations.keys(), (at) => operations[at].line);
    byId("workgroup").selectedIndex = this.trace.workgroups.indexOf(workgroup);
    this.code.mark("ran", this.stepsByLine.keys());
  }

  // An address may hold anything, so each field is brought within its range.
  settleOperation(view) {
    const { operations } = this.workgroup;
    view.step = clamp(view.step, 0, operations.length - 1);
    const operation = view.line === null ? operations[view.step] : undefined;
    if (operation !== this.operation || !operation) this.sheets = operation ? sheetsOf(this.trace, operation) : [];
    Object.assign(this, {
      operation,
      line: operation?.line ?? view.line,
      forms: [...VIEWS, ...(operation?.instruction ? FLOAT_VIEWS : [])],
    });
    if (!operation) return;
    const [waves, lanes] = this.trace.array(operation.mask).shape;
    view.wave = clamp(view.wave, 0, waves - 1);
    view.tab = view.tab < this.sheets.length ? view.tab : 0;
    view.as = this.forms.includes(view.as) ? view.as : VIEWS[0];
    this.sheet = this.sheets[view.tab];
    if (view.lane >= lanes) view.lane = null;
    if (!this.sheet?.columns[view.column]) view.column = null;
  }

  // An element that nobody asked for gives way to one of a new workgroup's own.
  settleOutput(view, isAsked) {
    const output = this.outputs.find(({ record }) => record.buffer === view.buffer) ?? this.outputs[0];
    const isNew = output !== this.output || !this.chain;
    const fits = view.element !== null && view.element < output?.size && view.buffer === output.record.buffer;
    if (output && (!fits || (isNew && !isAsked && !output.wrote(view.element)))) view.element = output.first;
    view.buffer = output?.record.buffer ?? null;
    this.output = output;
    if (isNew || view.element !== this.explained) this.chain = new Chain(this);
    this.explained = view.element;
    if (isNew) this.maps.draw();
    else this.maps.point();
  }

  stepTo(step) {
    this.go({ step, column: null });
  }

  // To the nearest operation that way which passes the test, going round at the ends.
  seek(direction, test) {
    const { operations } = this.workgroup;
    const count = operations.length;
    const turns = range(count).map((turn) => (this.view.step + direction * (turn + 1) + count) % count);
    const step = turns.find((at) => test(operations[at]));
    if (step !== undefined) this.stepTo(step);
  }

  // A workgroup that wrote it takes over, if the trace has one.
  chooseElement(output, element, remember) {
    const { trace } = this;
    const { buffer } = output.record;
    const wrote = (workgroup) =>
      outputsOf(trace, workgroup).some((it) => it.record.buffer === buffer && it.wrote(element));
    const { id } = [this.workgroup, ...trace.workgroups].find(wrote) ?? this.workgroup;
    this.go({ buffer, element, ...(id === this.workgroup.id ? {} : { workgroup: id }) }, remember);
  }

  stepsAt(line) {
    return this.stepsByLine.get(line) ?? [];
  }

  // The nearest time that it ran: in this wave, and in these trips of the loops, if it did.
  viewOfLine(line) {
    const { operations } = this.workgroup;
    const { step: now, wave } = this.view;
    const trips = new Map(operations[now]?.trips);
    const wavesAt = (at) => this.trace.array(operations[at].waves);
    const otherTrips = (at) =>
      operations[at].trips.filter(([loop, trip]) => trips.has(loop) && trips.get(loop) !== trip).length;
    const step = least(
      this.stepsAt(line),
      (at) => (otherTrips(at) + 100 * !wavesAt(at)[wave]) * operations.length + Math.abs(at - now),
    );
    return step === undefined
      ? { line }
      : { step, wave: wavesAt(step)[wave] ? wave : wavesAt(step).indexOf(1), column: null };
  }

  viewOfId(id, workgroup = this.workgroup) {
    const place = placeOfId(workgroup, id);
    const { wave, lane } = place;
    const step = place.step.operation;
    const sheets = sheetsOf(this.trace, workgroup.operations[step]);
    return { workgroup: workgroup.id, step, wave, lane, ...placeOfColumn(sheets, columnOfId(sheets, place)) };
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
    this.maps.draw();
  }
}

async function start() {
  const confess = (error) =>
    (byId("failure").textContent = `This page has a bug, so what it shows may be out of date: ${error}`);
  addEventListener("error", ({ message }) => confess(message));
  await loadTrace()
    .then((trace) => (window.page = new Page(trace)))
    .catch(confess);
  document.body.dataset.ready = "";
}
