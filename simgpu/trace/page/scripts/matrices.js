// The matrix that an operand stands for, with the lane that holds each element.

// It tells each slot of its cell here, and of the slots that should hold the same element, as RDNA3's upper lanes do.
function matrixTables(sheet, slots) {
  const used = slots.filter(({ isShown }) => isShown);
  const elements = [...Map.groupBy(used, ({ place }) => place.join()).values()];
  elements.sort(([{ place: a }], [{ place: b }]) => a[0] - b[0] || a[1] - b[1] || a[2] - b[2]);
  const blocks = Map.groupBy(elements, ([{ place }]) => place[0]);
  return [...blocks].map(([block, own]) => {
    const rows = [...Map.groupBy(own, ([{ place }]) => place[1])];
    const columns = rows[0][1].map(([{ place }]) => make("th", { scope: "col" }, place[2]));
    const body = rows.map(([row, held]) => make("tr", {}, make("th", { scope: "row" }, row), ...held.map(matrixCell)));
    const caption = `${sheet.name}${blocks.size > 1 ? `, block ${block}` : ""} by lane: ${sheet.instruction}`;
    const heading = make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "row"), ...columns));
    return make("table", {}, make("caption", {}, caption), heading, make("tbody", {}, ...body));
  });
}

function matrixCell(copies) {
  const [first] = copies;
  const cell = make("td", { slotShown: first }, first.lane);
  cell.style.setProperty("--hue", 210 + 85 * (first.lane >> 4));
  for (const copy of copies) Object.assign(copy, { copies, inMatrix: cell });
  if (new Set(copies.map(({ column, thread }) => column.text(thread, "hex"))).size > 1) {
    for (const node of [cell, ...copies.map((copy) => copy.cell)]) node.classList.add("doubtful");
  }
  return cell;
}

// The first in which a lane differs from another that holds the same element.
function unequalColumn({ layout, columns }, thread, lane) {
  const placeAt = (other, slot) =>
    layout
      .subarray(3 * (other * columns.length + slot))
      .subarray(0, 3)
      .join();
  return (
    layout &&
    columns.find((column, slot) =>
      range(layout.shape[0]).some(
        (other) =>
          placeAt(other, slot) === placeAt(lane, slot) &&
          !placeAt(lane, slot).startsWith("-") &&
          column.text(thread - lane + other, "hex") !== column.text(thread, "hex"),
      ),
    )
  );
}
