// The chain behind the chosen element, or the way to a trace that has it.

class Chain {
  constructor(page) {
    const { trace, workgroup, output } = page;
    const { element } = page.view;
    const ids = output?.idsOf(element) ?? [];
    const visits = traceBack(trace, workgroup, ids);
    Object.assign(this, { page, hops: hopsOf(trace, workgroup, visits), ids: new Set(visits.map(({ id }) => id)) });
    this.visits = Map.groupBy(visits, ({ step }) => step.operation);
    this.buttons = this.hops.map((hop) => make("button", { onclick: () => this.follow(hop) }, hop.text));
    page.code.mark(
      "in-chain",
      this.hops.flatMap(({ lines }) => lines),
    );
    if (!output) {
      byId("chain").replaceChildren("This workgroup wrote nothing to global memory.");
      return;
    }
    const formula = ids.length ? make("p", { className: "formula" }, `from ${formulaOf(inputsOf(trace, visits))}`) : "";
    fill(byId("chain"), [
      ids.length ? make("span", { className: "key" }, "lines and slots in this chain") : "",
      make("h3", { ariaLive: "polite" }, output.summary(element)),
      formula,
      ...remarksOn(page, ids),
      make("ol", {}, ...this.buttons.map((button) => make("li", {}, button))),
    ]);
  }

  visitsAt(step) {
    return this.visits.get(step) ?? [];
  }

  timeAtStep({ ids }) {
    const { workgroup, view } = this.page;
    return ids.findIndex((id) => placeOfId(workgroup, id).step.operation === view.step);
  }

  // To the latest time that it ran, and from there to each earlier one.
  follow(hop) {
    const time = hop === this.followed ? this.timeAtStep(hop) + 1 : 0;
    this.followed = hop;
    this.page.jump(this.page.viewOfId(hop.ids[time % hop.ids.length]));
  }

  point() {
    this.hops.forEach((hop, at) => (this.buttons[at].ariaCurrent = this.timeAtStep(hop) >= 0));
  }
}

// What the chain alone would leave unsaid, or make a reader believe wrongly.
function remarksOn(page, ids) {
  const { trace, workgroup, output } = page;
  const { element } = page.view;
  const own = output.ownText(element);
  const [got] = output.wrongTexts(element);
  const isAtomic = ids.some((id) => placeOfId(workgroup, id).step.kind === "atomic");
  const differsAlone = got
    ? got !== own && output.mismatch.got_type === output.record.element
    : isAtomic && product(trace.grid) > 1;
  return [
    output.mayBeWrong(element) && paragraph("Too many elements are wrong for the trace to say whether this one is."),
    own && differsAlone && paragraph(`This workgroup leaves ${own} when it runs alone, as it does for a trace.`),
    ...whereabouts(page, ids.length > 0),
  ].filter(Boolean);
}

// Who else wrote the element, and the way there.
function whereabouts(page, hasChain) {
  const { trace, workgroup, output } = page;
  const writer = output.writerOf(page.view.element);
  if (writer >= 0 && writer !== workgroup.id) {
    const name = workgroupName(trace, writer);
    const verb = hasChain ? " wrote it too." : " wrote it.";
    const open = () => page.jump({ workgroup: writer });
    if (trace.workgroups.some(({ id }) => id === writer)) return [paragraph(link(name, open), verb)];
    const command = commandNode(output.mismatch?.command ?? trace.command, writer);
    return [paragraph(name, verb, " To trace that workgroup:"), command];
  }
  if (hasChain) return [];
  if (writer === NOBODY) return [paragraph(`No workgroup ${trace.is_partial ? "of those that ran " : ""}wrote it.`)];
  if (writer === UNKNOWN) {
    const advice = "To trace another, run with --only-workgroups.";
    return [paragraph(`This workgroup did not write it, and the trace does not say which did. ${advice}`)];
  }
  const when = workgroup.complete ? "only in the company of others" : "after its recording ended";
  return [paragraph(`This workgroup wrote it, but ${when}.`)];
}
