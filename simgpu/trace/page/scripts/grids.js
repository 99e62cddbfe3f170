// Lays elements out in rows and columns, for a map. A grid's cells count along its rows.

const MOST_OBLONG = 8; // past this, a grid is folded anew to suit its box
const LARGEST_DOT = 24;
const MOST_STRETCH = 4;

function wholeGrid({ buffer, size }) {
  const columns = buffer.shape.length > 1 ? buffer.shape.at(-1) : size;
  return { count: size, columns, elementAt: (cell) => cell, cellOf: (element) => element };
}

// Only the rows and columns in which the workgroup wrote. If it wrote little of those, only its elements.
function ownGrid(output) {
  const { written } = output;
  const width = wholeGrid(output).columns;
  const rows = ascending(written.map((element) => Math.floor(element / width)));
  const columns = ascending(written.map((element) => element % width));
  const count = rows.length * columns.length;
  if (count > 4 * written.length) {
    const cellOf = (element) => positionIn(written, element);
    return { count: written.length, columns: written.length, elementAt: (cell) => written[cell], cellOf };
  }
  function cellOf(element) {
    const [row, column] = [positionIn(rows, Math.floor(element / width)), positionIn(columns, element % width)];
    return row < 0 || column < 0 ? -1 : row * columns.length + column;
  }
  const elementAt = (cell) => rows[Math.floor(cell / columns.length)] * width + columns[cell % columns.length];
  return { count, columns: columns.length, elementAt, cellOf };
}

// For each axis: how many cells make a dot, how many dots there are, and the pixels of one.
function fitted(grid, width, height) {
  const shape = grid.count / grid.columns ** 2;
  const isRoomy = grid.columns * 6 <= width && (grid.count / grid.columns) * 4 <= height;
  const isFolded = !isRoomy && (shape > MOST_OBLONG || shape < 1 / MOST_OBLONG);
  const columns = isFolded ? 2 ** Math.round(Math.log2((grid.count * width) / height) / 2) : grid.columns;
  const [across, down] = [
    [columns, width],
    [Math.ceil(grid.count / columns), height],
  ].map(([cells, pixels]) => {
    const share = Math.ceil(cells / pixels);
    const dots = Math.ceil(cells / share);
    return { share, dots, size: clamp(Math.floor(pixels / dots), 1, LARGEST_DOT) };
  });
  for (const axis of [across, down]) axis.size = Math.min(axis.size, MOST_STRETCH * Math.min(across.size, down.size));
  return { ...grid, columns, isFolded, across, down };
}
