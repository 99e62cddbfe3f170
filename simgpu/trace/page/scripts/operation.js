// The panel of the current operation.

class OperationPanel {
  constructor(page) {
    Object.assign(this, { page, registers: new Registers(page) });
    byId("previous").onclick = () => page.stepTo(page.view.step - 1);
    byId("next").onclick = () => page.stepTo(page.view.step + 1);
    byId("position").oninput = ({ target }) => page.stepTo(target.valueAsNumber);
  }

  draw() {
    const { trace, view, workgroup, operation, sheet } = this.page;
    const count = workgroup.operations.length;
    Object.assign(byId("position"), { max: count - 1, value: view.step });
    const cut = workgroup.complete ? "" : ", recorded only in part";
    byId("count").textContent = `${Math.min(view.step + 1, count)} of ${count}${cut}`;
    byId("details").hidden = !operation;
    if (!operation) return this.drawAbsent();

    const mask = trace.array(operation.mask);
    const lanes = mask.shape[1];
    const active = mask.subarray(view.wave * lanes, (view.wave + 1) * lanes);
    const ran = trace.array(operation.waves)[view.wave];
    this.drawHeading(view.wave * lanes + (view.lane ?? Math.max(active.indexOf(1), 0)));
    this.drawTabs();
    byId("notice").textContent = this.notice(ran, active);

    const key = [view.workgroup, view.step, view.wave, view.tab, view.as, view.buffer, view.element].join();
    if (key !== this.drawn) this.drawLanes(ran ? sheet : undefined, mask, ran ? operation.instruction : null);
    this.registers.choose(view.lane, view.column, key === this.drawn ? "nearest" : "center");
    this.drawn = key;
  }

  // With that thread's trips of the loops.
  drawHeading(thread) {
    const { trace, operation, code } = this.page;
    const own = trace.array(operation.lane_trips);
    const trips = operation.trips.map(
      ([line, trip], at, all) => `trip ${own?.[thread * all.length + at] ?? trip} of line ${line}`,
    );
    const details = [...trips, code.sourceOf(operation.line), ...operation.traffic].filter(Boolean);
    const title = `line ${operation.line}: ${operation.name}`;
    byId("heading").replaceChildren(title, quiet(...details.map((text) => ` · ${text}`)));
  }

  drawTabs() {
    const { page } = this;
    const { trace, view, operation, sheets, forms } = page;
    const waves = trace.array(operation.waves);
    const sheetNames = sheets.map(({ name }) => name);
    const waveNames = range(waves.length).map((at) => (at ? String(at) : "wave 0"));
    tabs("values", sheetNames, view.tab, (tab) => page.go({ tab, column: null }));
    tabs("waves", waveNames, view.wave, (wave) => page.go({ wave }));
    tabs("views", forms, forms.indexOf(view.as), (at) => page.go({ as: forms[at] }));
    byId("values").hidden = sheets.length < 2;
    waves.forEach((ran, wave) => byId("waves").children[wave].classList.toggle("idle", !ran));
  }

  notice(ran, active) {
    const { view, operation, sheet } = this.page;
    if (!ran) return `Wave ${view.wave} is not at this step.`;
    if (!active.includes(1)) return `Wave ${view.wave} has no active lane here.`;
    if (sheet || operation.instruction) return "";
    return "This operation gives no number: it makes a view, steers or synchronises.";
  }

  drawLanes(sheet, mask, instruction) {
    const { page } = this;
    const { trace, view, workgroup, sheets, chain } = page;
    const loads = pendingAt(trace, workgroup, instruction, view.wave);
    const visits = chain.visitsAt(view.step);
    const threads = Map.groupBy(
      visits.filter(({ wave }) => wave === view.wave),
      (visit) => columnOfId(sheets, visit),
    );
    drawWave(page, instruction, view.wave, loads);
    this.registers.draw(sheet, mask, view.wave, view.as, {
      isStale: (column, thread) => Boolean(mask[thread]) && awaits(column, loads),
      isInChain: (column, thread) =>
        column.role === "read"
          ? visits.length > 0 && chain.ids.has(column.tag(thread))
          : Boolean(threads.get(column)?.some((visit) => visit.thread === thread)),
    });
  }

  drawAbsent() {
    const { view, workgroup } = this.page;
    byId("heading").textContent = view.line === null ? "" : `line ${view.line}`;
    const end = workgroup.complete ? "" : " before its recording ended";
    byId("notice").textContent =
      `No operation ${view.line === null ? "" : "on this line "}finished in ${workgroup.name}${end}.`;
  }
}
