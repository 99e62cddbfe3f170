// Elements, and sets of them, as text.

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function workgroupName({ grid: [x, y] }, id) {
  return `workgroup (${id % x},${Math.floor(id / x) % y},${Math.floor(id / (x * y))})`;
}

function originText(trace, origin) {
  if (origin >= 0) return origin ? `line ${origin - 1}` : "-";
  const input = -origin - 1;
  const buffers = trace.buffers.length;
  return elementName(trace.buffers[input % buffers], Math.floor(input / buffers));
}

function indexOf(buffer, flat) {
  const index = [];
  for (const size of buffer.shape.slice(1).reverse()) {
    index.unshift(flat % size);
    flat = Math.floor(flat / size);
  }
  return [flat, ...index];
}

function elementName(buffer, flat) {
  return `${buffer.name}[${indexOf(buffer, flat).join(", ")}]`;
}

function runTexts(numbers, span) {
  const runs = [];
  for (const number of ascending(numbers)) {
    if (runs.at(-1)?.[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  const texts = runs.map(([first, last]) => (first === last ? String(first) : span(first, last)));
  return texts.length > 6 ? [...texts.slice(0, 4), "...", texts.at(-1)] : texts;
}

function listed(noun, numbers) {
  const plural = new Set(numbers).size > 1 ? "s" : "";
  return `${noun}${plural} ${runTexts(numbers, (first, last) => `${first}-${last}`).join(", ")}`;
}

// Products of a set of indices per axis, which together make up the sorted indices.
function boxesOf(indices) {
  const axes = indices[0].map((_, axis) => ascending(indices.map((index) => index[axis])));
  if (boxSize(axes) === indices.length) return [axes];
  const rows = [...Map.groupBy(indices, ([first]) => first)].map(([first, own]) => ({
    first,
    rest: own.map((index) => index.slice(1)),
  }));
  return [...Map.groupBy(rows, ({ rest }) => rest.join()).values()].flatMap((alike) =>
    boxesOf(alike[0].rest).map((box) => [alike.map(({ first }) => first), ...box]),
  );
}

const boxSize = (axes) => product(axes.map((values) => values.length));

function sliceText(values) {
  const texts = runTexts(values, (first, last) => `${first}:${last + 1}`);
  const steps = new Set(values.slice(1).map((value, at) => value - values[at]));
  if (texts.length > 2 && steps.size === 1) return `${values[0]}:${values.at(-1) + 1}:${[...steps]}`;
  return texts.length > 1 ? `{${texts.join(", ")}}` : texts[0];
}

// `arg0[17, 0:512]`, or a few such boxes.
function describe(buffer, elements) {
  const boxes = boxesOf(ascending(elements).map((flat) => indexOf(buffer, flat)));
  const named = boxes.slice(0, 4).map((box) => `${buffer.name}[${box.map(sliceText).join(", ")}]`);
  const rest = boxes.slice(4).reduce((count, box) => count + boxSize(box), 0);
  return `${named.join(", ")}${rest ? ` and ${rest} more of ${buffer.name}` : ""}`;
}
