// The panel of the current operation.

class OperationPanel {
  constructor(page) {
    Object.assign(this, { page, registers: new Registers(page) });
    byId("previous").onclick = () => page.stepTo(page.view.step - 1);
    byId("next").onclick = () => page.stepTo(page.view.step + 1);
    byId("position").oninput = ({ target }) => page.stepTo(target.valueAsNumber);
  }

  draw() {
    const { page } = this,
      { trace, view, workgroup, operation } = page,
      count = workgroup.operations.length;
    Object.assign(byId("position"), { max: count - 1, value: view.step });
    byId("count").textContent =
      `${Math.min(view.step + 1, count)} of ${count}${workgroup.complete ? "" : ", recorded only in part"}`;
    byId("details").hidden = !operation;
    if (!operation) return this.drawAbsent();

    const mask = trace.array(operation.mask),
      waves = trace.array(operation.waves),
      lanes = mask.shape[1];
    const own = trace.array(operation.lane_trips),
      thread = view.wave * lanes + (view.lane ?? Math.max(mask.subarray(view.wave * lanes).indexOf(1), 0));
    const trips = operation.trips.map(
      ([line, trip], at, all) => `trip ${own?.[thread * all.length + at] ?? trip} of line ${line}`,
    );
    const details = [...trips, page.code.sourceOf(operation.line), ...operation.traffic].filter(Boolean);
    byId("heading").replaceChildren(
      `line ${operation.line}: ${operation.name}`,
      quiet(...details.map((text) => ` · ${text}`)),
    );

    const { sheets, sheet, forms } = page,
      ran = waves[view.wave];
    tabs(
      "values",
      sheets.map(({ name }) => name),
      sheets.indexOf(sheet),
      (at) => page.go({ tab: at, column: null }),
    );
    tabs(
      "waves",
      range(waves.length).map((at) => (at ? String(at) : "wave 0")),
      view.wave,
      (wave) => page.go({ wave }),
    );
    mark(
      byId("waves"),
      "idle",
      [...byId("waves").children].filter((_, wave) => !waves[wave]),
    );
    tabs("views", forms, forms.indexOf(view.as), (at) => page.go({ as: forms[at] }));
    byId("notice").textContent = !ran
      ? `Wave ${view.wave} is not at this step.`
      : !mask.subarray(view.wave * lanes, (view.wave + 1) * lanes).includes(1)
        ? `Wave ${view.wave} has no active lane here.`
        : sheet || operation.instruction
          ? ""
          : "This operation gives no number: it makes a view, steers or synchronises.";

    const key = [view.workgroup, view.step, view.wave, view.tab, view.as, view.buffer, view.element].join();
    if (key !== this.drawn) this.drawLanes(ran ? sheet : undefined, mask, ran ? operation.instruction : null);
    this.registers.choose(view.lane, view.column, key === this.drawn ? "nearest" : "center");
    this.drawn = key;
  }

  drawLanes(sheet, mask, instruction) {
    const { page } = this,
      { trace, view, workgroup, sheets, chain } = page;
    const loads = pendingAt(trace, workgroup, instruction, view.wave),
      visits = chain.visitsAt(view.step);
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
