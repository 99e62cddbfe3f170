// The findings and notes, with a link for each line that takes part in one.

function drawFindings(page) {
  const { remarks } = page.trace;
  for (const { line, kind, message, advice, note, count, sites, is_suppressed: isSuppressed } of remarks) {
    const place = page.code.sourceOf(line) || `line ${line}`;
    const more = count > 1 ? ` (and ${count - 1} more)` : "";
    const label = make(
      "b",
      { className: note ? "" : "wrong" },
      `${place}: ${isSuppressed ? "suppressed: " : note ? "note: " : ""}${kind}:`,
    );
    const links = make("div", { className: "sites" }, ...sites.map((site) => siteNode(page, site)));
    const isBare = sites.length === 1 && !sites[0].who;
    const heading = isBare ? link(label, () => page.jump(viewOfSite(page, sites[0]))) : label;
    byId("remarks").append(
      make("li", {}, heading, " ", message, more, quiet(advice && ` · ${advice}`), isBare ? "" : links),
    );
  }
  page.code.mark(
    "remarked",
    remarks.flatMap(({ sites }) => sites.map(({ line }) => line)),
  );
}

function siteNode(page, site) {
  const { trace } = page;
  const source = page.code.sourceOf(site.line);
  const text = `line ${site.line}${source && ` (${source})`}${site.who && `: ${site.who}`}`;
  const node = link(text, () => page.jump(viewOfSite(page, site)));
  if (site.workgroup === null || trace.workgroups.some(({ id }) => id === site.workgroup)) return node;
  return make("div", {}, `${text}. To trace that workgroup:`, commandNode(trace.command, site.workgroup));
}

function commandNode(command, workgroup) {
  return make("pre", {}, command.replaceAll("\0", workgroup));
}

// Without a byte to go by, the slot is the first that is in doubt, or else the first of all.
function viewOfSite(page, { line, landing, workgroup: id }) {
  const { trace } = page;
  if (!landing) return { workgroup: id ?? page.view.workgroup, line };
  const workgroup = trace.workgroups[landing.workgroup];
  const { operation: step, wave, lane } = landing;
  if (landing.id !== null) return page.viewOfId(landing.id, workgroup);
  const operation = workgroup.operations[step];
  const sheets = sheetsOf(trace, operation);
  const columns = lane === null ? [] : sheets.flatMap((sheet) => sheet.columns);
  const loads = pendingAt(trace, workgroup, operation.instruction, wave);
  const thread = wave * trace.array(operation.mask).shape[1] + lane;
  const column = columns.find((it) => awaits(it, loads)) ?? columns.find((it) => it.isDoubtful(thread));
  const unequal = lane === null ? undefined : sheets.map((sheet) => unequalColumn(sheet, thread, lane)).find(Boolean);
  return { workgroup: workgroup.id, step, wave, lane, ...placeOfColumn(sheets, column ?? unequal ?? columns[0]) };
}
