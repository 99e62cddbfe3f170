// One wave's lanes, with a column for each slot of a sheet.

const LANES_IN_A_BLOCK = 16; // narrow blocks stand side by side, so that a whole wave shows

class Registers {
  constructor(page) {
    this.page = page;
    const choose = (lane, column) => {
      const { lanes, sheet } = this;
      if (sheet) page.go({ lane: clamp(lane, 0, lanes - 1), column: clamp(column, 0, sheet.columns.length - 1) });
    };
    const move = (across, down) => choose((page.view.lane ?? 0) + down, (page.view.column ?? 0) + across);
    onKeys(byId("registers"), {
      ...arrowKeys(move),
      PageUp: () => move(0, -LANES_IN_A_BLOCK),
      PageDown: () => move(0, LANES_IN_A_BLOCK),
      Home: () => choose(0, 0),
      End: () => move(0, Infinity),
    });
    onKeys(
      byId("matrix"),
      arrowKeys((across, down) => byId("matrix").scrollBy(40 * across, 40 * down)),
    );
    const grids = byId("grids");
    grids.onmouseover = ({ target }) => target.slotShown && this.describe(target.slotShown, target);
    grids.onmouseleave = () => this.describe(this.chosen);
    grids.onclick = ({ target }) => target.slotShown && choose(target.slotShown.lane, target.slotShown.at);
  }

  // `isInChain` and `isStale` are asked of a column and a thread.
  draw(sheet, mask, wave, form, { isInChain, isStale }) {
    Object.assign(this, { sheet, wave, lanes: mask.shape[1] });
    this.slots = range(this.lanes).map((lane) =>
      (sheet?.columns ?? []).map((column, at) => {
        const thread = wave * this.lanes + lane;
        const place = sheet.layout?.subarray(3 * (lane * column.slots + at)).subarray(0, 3);
        const isShown = Boolean(column.always || mask[thread]) && !(place?.[0] < 0);
        const cell = make("td", {}, isShown ? column.text(thread, form) : "");
        cell.slotShown = { cell, column, at, lane, thread, place, isShown, isActive: mask[thread], copies: [] };
        cell.slotShown.isStale = isShown && isStale(column, thread);
        cell.classList.toggle("in-chain", isShown && isInChain(column, thread));
        cell.classList.toggle(
          "doubtful",
          isShown && Boolean(mask[thread]) && (column.isDoubtful(thread) || cell.slotShown.isStale),
        );
        return cell.slotShown;
      }),
    );
    const vectors = this.slots.map((row) => row.filter(({ column }) => !column.value.is_scalar));
    const scalars = this.slots[0].filter(({ column }) => column.value.is_scalar);
    for (const row of this.slots) for (const { at, cell } of scalars) row[at].cell = cell;

    const height = sheet?.layout ? this.lanes : LANES_IN_A_BLOCK;
    const blocks = range(Math.ceil(this.lanes / height)).map((at) => vectors.slice(at * height, (at + 1) * height));
    const widths = vectors[0].map((_, at) => Math.max(...vectors.map((row) => row[at].cell.textContent.length)));
    byId("registers").replaceChildren(
      scalars.length ? make("div", { className: "scalars" }, slotTable([scalars], [])) : "",
      ...blocks.filter((rows) => rows.flat().some(({ isShown }) => isShown)).map((rows) => slotTable(rows, widths)),
    );
    byId("matrix").replaceChildren(...(sheet?.layout ? matrixTables(sheet, this.slots.flat()) : []));
  }

  // `block` is where it is scrolled to.
  choose(lane, column, block) {
    this.chosen = this.slots[lane]?.[column];
    const row = this.slots[lane]?.find(({ column }) => !column.value.is_scalar)?.cell.parentNode;
    mark(byId("registers"), "marked", [row]);
    mark(byId("registers"), "chosen", [this.chosen?.cell]);
    (this.chosen?.cell ?? row?.firstChild)?.scrollIntoView({ block, inline: "nearest" });
    this.describe(this.chosen);
  }

  describe(slot, pointedAt) {
    mark(byId("grids"), "linked", slot?.inMatrix ? [slot.inMatrix, ...slot.copies.map(({ cell }) => cell)] : []);
    if (slot && pointedAt === slot.inMatrix) slot.cell.scrollIntoView({ block: "nearest", inline: "nearest" });
    const hint = this.sheet ? "Point at a slot, or choose one, to see its number, bits and origin." : "";
    byId("slot").replaceChildren(slot ? slotText(slot) : quiet(hint));
  }
}

function slotText({ column, lane, thread, place, isShown, isActive, isStale, copies }) {
  const { value, slot } = column;
  const who = value.is_scalar ? `slot ${slot}` : `lane ${lane}, slot ${slot}`;
  const what = place?.[0] >= 0 ? `is ${value.name}[${place[1]}, ${place[2]}]` : `of ${value.name}`;
  if (!isShown) return `${who} ${what}: ${place ? "it is not used" : "the lane is not active"}`;
  const others = copies.filter((copy) => copy.column.text(copy.thread, "hex") !== column.text(thread, "hex"));
  const reading = column.bytes > 1 ? `f${8 * column.bytes}` : "i8";
  const texts = [
    ...new Set(VIEWS.map((view) => column.text(thread, view)).filter((text) => text !== "-")),
    value.is_raw && `raw bits, of no known type: ${column.text(thread, reading)} as ${reading}`,
    ...others.map((copy) => `but lane ${copy.lane} holds ${copy.column.text(copy.thread, "numbers")}`),
    isStale && "a GPU may not have loaded this yet",
    !isActive && !value.is_scalar && "the lane is not active",
  ];
  return `${who} ${what}: ${texts.filter(Boolean).join(" · ")}`;
}

// `widths` are in characters, and keep the blocks alike.
function slotTable(rows, widths) {
  const columns = rows[0].map(({ column }) => column);
  const isScalar = columns[0].value.is_scalar;
  const titles = [...Map.groupBy(columns, ({ value }) => value)].map(
    ([{ name, type }, [{ role, always, step }, ...more]]) => {
      const use = always && !step ? { read: "in ", result: "out " }[role] : "";
      return make(
        "th",
        { scope: "colgroup", colSpan: more.length + 1 },
        make("span", {}, use, make("b", {}, name), make("br"), type),
      );
    },
  );
  const corner = make("th", { scope: "col" }, isScalar ? "lanes" : "lane");
  const headings = [make("tr", {}, corner, ...titles)];
  if (!isScalar && columns.some(({ slots }) => slots > 1)) {
    corner.rowSpan = 2;
    headings.push(make("tr", {}, ...columns.map(({ slot }) => make("th", { scope: "col" }, slot))));
  }
  widths.forEach((width, at) => (rows[0][at].cell.style.minWidth = `calc(${width}ch + 11px)`));
  const body = rows.map((row) => {
    const [{ lane, isActive }] = row;
    const heading = make("th", { scope: "row" }, isScalar ? "all" : lane);
    return make("tr", { className: isActive || isScalar ? "" : "inactive" }, heading, ...row.map(({ cell }) => cell));
  });
  return make("table", {}, make("thead", {}, ...headings), make("tbody", {}, ...body));
}
