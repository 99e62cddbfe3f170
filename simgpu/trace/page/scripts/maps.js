// Maps of an output: what this workgroup wrote, and the whole buffer.

// By the class that has its colour. Where a dot stands for several elements, the later state wins.
const STATES = {
  unwritten: "not written",
  others: "by other workgroups",
  unknown: "not in this trace",
  even: "by even waves",
  odd: "by odd waves",
  near: "wrong by under 0.1%",
  far: "wrong",
};
const RANKS = Object.keys(STATES);
const LEAST_WRONG = 2; // pixels each way, so that one wrong element shows in a large map

class Maps {
  constructor(page) {
    Object.assign(this, { page, maps: ["tile", "whole"].map((id) => new ElementMap(page, byId(id))) });
    byId("element").oninput = ({ target }) => target.setCustomValidity("");
    onKeys(byId("element"), { Enter: ({ target }) => this.goToNamed(target) });
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  goToNamed(input) {
    const { page } = this;
    const [, name] = input.value.match(/^\s*(.+?)\s*\[/) ?? [];
    const output = name ? page.outputs.find(({ buffer }) => buffer.name === name) : page.output;
    const element = output?.elementCalled(input.value);
    if (element !== undefined) return page.chooseElement(output, element, true);
    const shapes = page.outputs.map(({ buffer }) => `${buffer.name} has the shape [${buffer.shape.join(", ")}]`);
    input.setCustomValidity(`No output has that element: ${shapes.join("; ")}`);
    input.reportValidity();
  }

  draw() {
    const { page } = this;
    const { outputs, output } = page;
    const names = outputs.map(({ buffer }) => buffer.name);
    tabs("buffers", names, outputs.indexOf(output), (at) =>
      page.go({ buffer: outputs[at].record.buffer, element: null }),
    );
    byId("element").hidden = !output;
    const shown = output ? this.mapsOf(output) : [];
    for (const map of this.maps) map.figure.hidden = !shown.some(([own]) => own === map);
    const labels = { ...STATES };
    if (page.trace.is_partial) labels.unwritten = "not written by those that ran";
    if (product(page.trace.block) <= page.trace.wave) labels.even = "by this workgroup";
    // The legend and the captions take room from the maps, so what is drawn first only measures them.
    for (let round = 0, room = null; round < 3 && room !== String(shown.map(([map]) => map.room)); round++) {
      room = String(shown.map(([map]) => map.room));
      const states = new Set(shown.flatMap(([map, grid, title]) => map.lay(output, grid, title)));
      const keys = RANKS.filter((state) => states.has(state));
      byId("legend").replaceChildren(
        ...keys.map((state) => make("li", {}, make("i", { className: state }), labels[state])),
      );
    }
    for (const [map] of shown) map.paint();
    this.point();
  }

  // Each with its grid and its title. One will do if the workgroup wrote all of the buffer, or none.
  mapsOf(output) {
    const { buffer, record, written, size, mismatch } = output;
    const [tile, whole] = this.maps;
    const among = this.page.trace.is_partial ? " in the workgroups that ran" : "";
    const wrong = mismatch ? `, ${mismatch.count.toLocaleString("en")} wrong${among}` : "";
    const title = `All ${record.span > 1 ? "bytes " : ""}of ${buffer.name}${wrong}`;
    if (written.length === size) return [[tile, ownGrid(output), title]];
    const all = [whole, wholeGrid(output), title];
    return written.length ? [[tile, ownGrid(output), "This workgroup's part"], all] : [all];
  }

  point() {
    for (const map of this.maps) if (!map.figure.hidden) map.point(this.page.view.element);
  }
}

class ElementMap {
  constructor(page, canvas) {
    Object.assign(this, { canvas, figure: canvas.closest("figure"), cursor: canvas.nextElementSibling });
    const under = ({ offsetX, offsetY }) => {
      const { across, down } = this.grid;
      return this.dots[Math.floor(offsetY / down.size) * across.dots + Math.floor(offsetX / across.size)];
    };
    canvas.onmousemove = (event) =>
      (byId("pointed").textContent = under(event) ? page.output.summary(under(event).element) : "");
    canvas.onmouseleave = () => (byId("pointed").textContent = "");
    canvas.onclick = (event) => under(event) && page.chooseElement(page.output, under(event).element, true);
    onKeys(
      canvas,
      arrowKeys((across, down) => {
        const { cellOf, elementAt, columns, count } = this.grid;
        const from = cellOf(page.view.element);
        const cell = from < 0 ? 0 : from + across + down * columns;
        if (cell >= 0 && cell < count) page.chooseElement(page.output, elementAt(cell), false);
      }),
    );
  }

  get room() {
    const { clientWidth, clientHeight } = this.canvas.parentNode;
    return [Math.max(clientWidth, 16), Math.max(clientHeight, 16)];
  }

  dotOf(element) {
    const { cellOf, columns, across, down } = this.grid;
    const cell = cellOf(element);
    const [x, y] = [(cell % columns) / across.share, Math.floor(cell / columns) / down.share].map(Math.floor);
    return cell < 0 ? -1 : y * across.dots + x;
  }

  // Gives each dot an element and its state, and returns the states.
  lay(output, grid, title) {
    const { columns, count, across, down, isFolded } = (this.grid = fitted(grid, ...this.room));
    const dotFor = (element) => ({ element, state: output.stateOf(element) });
    this.dots = range(across.dots * down.dots).map((at) => {
      const cell = Math.floor(at / across.dots) * down.share * columns + (at % across.dots) * across.share;
      return cell < count ? dotFor(grid.elementAt(cell)) : null;
    });
    const share = across.share * down.share;
    // Each of the elements takes over its dot, if it outranks the one there, until the dot has the `best` state.
    const promote = (elements, best) => {
      for (const element of elements) {
        const at = this.dotOf(element);
        const rank = at < 0 ? Infinity : RANKS.indexOf(this.dots[at].state);
        if (rank < RANKS.indexOf(best) && RANKS.indexOf(output.stateOf(element)) > rank)
          this.dots[at] = dotFor(element);
      }
    };
    if (share > 1) {
      promote(output.written, "even");
      promote(output.wrong, "far");
    }
    const caption = [title, isFolded && `${columns} to a line`, share > 1 && `${share} to a dot`]
      .filter(Boolean)
      .join(" · ");
    this.figure.querySelector("figcaption").textContent = caption;
    this.canvas.ariaLabel = `${caption}. Arrow keys choose an element.`;
    return [...new Set(this.dots.map((dot) => dot?.state))];
  }

  paint() {
    const { across, down } = this.grid;
    const gap = Math.min(across.size, down.size) > 4 ? 1 : 0; // both ways or neither, as stripes would look like a pattern
    const [width, height] = [across.size - gap, down.size - gap];
    const context = Object.assign(this.canvas, {
      width: across.dots * across.size,
      height: down.dots * down.size,
    }).getContext("2d");
    for (const key of byId("legend").querySelectorAll("i")) {
      const { className } = key;
      context.fillStyle = getComputedStyle(key).backgroundColor;
      const [wide, high] = [width, height].map((size) =>
        ["near", "far"].includes(className) ? Math.max(size, LEAST_WRONG) : size,
      );
      this.dots.forEach((dot, at) => {
        if (dot?.state !== className) return;
        const [left, top] = [(at % across.dots) * across.size, Math.floor(at / across.dots) * down.size];
        context.fillRect(
          Math.min(left, this.canvas.width - wide),
          Math.min(top, this.canvas.height - high),
          wide,
          high,
        );
      });
    }
  }

  point(element) {
    const { across, down } = this.grid;
    const at = this.dotOf(element);
    const box = {
      left: (at % across.dots) * across.size,
      top: Math.floor(at / across.dots) * down.size,
      width: across.size,
      height: down.size,
    };
    this.cursor.hidden = at < 0;
    for (const [name, pixels] of Object.entries(box)) this.cursor.style[name] = `${pixels}px`;
  }
}
