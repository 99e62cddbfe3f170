// The kernel's listing beside the user's own source. Each marks the lines that belong to the other's.

const LONGEST_LINE = 400; // that is shown whole at first

class Line {
  // `compiled` are the lines of the listing that it stands for.
  constructor(number, text, compiled) {
    Object.assign(this, { text, compiled, node: make("div", { className: "line" }) });
    this.node.dataset.line = number;
    this.write("");
  }

  // With what is sought marked. A line opens if it has that past its cut.
  write(sought) {
    const { text, node } = this;
    const lower = text.toLowerCase();
    if (sought && lower.lastIndexOf(sought) + sought.length > LONGEST_LINE) node.classList.add("whole");
    const end = node.classList.contains("whole") ? text.length : Math.min(text.length, LONGEST_LINE);
    const at = sought ? lower.indexOf(sought) : -1;
    const after = at + sought.length;
    if (at < 0) node.textContent = text.slice(0, end);
    else node.replaceChildren(text.slice(0, at), make("mark", {}, text.slice(at, after)), text.slice(after, end));
    if (end === text.length) return;
    const more = link(`… ${counted(text.length - end, "more character")}`, () => {
      node.classList.add("whole");
      this.write(sought);
    });
    more.classList.add("more");
    node.append(more);
  }
}

class Code {
  constructor(page) {
    const { quotes, lines, first_line: first } = page.trace;
    this.page = page;
    this.quoteOf = new Map(quotes.flatMap((quote) => quote.compiled.map((line) => [line, quote])));
    this.listing = new Map(lines.map((text, at) => [first + at, new Line(first + at, text, [first + at])]));
    const shown = quotes.some(({ text }) => text !== null) ? quotes : [];
    this.source = new Map(
      shown.map((quote) => [quote, new Line(quote.line, quote.text ?? "(its file was not there)", quote.compiled)]),
    );
    for (const { node } of this.listing.values()) byId("listing").append(node);
    shown.forEach((quote, at) => {
      const last = shown[at - 1];
      const title = last?.file !== quote.file ? quote.file : last.line !== quote.line - 1 && "⋯";
      byId("source").append(title ? make("div", { className: "file" }, title) : "", this.source.get(quote).node);
    });
    byId("source").hidden = !shown.length;
    this.listen(byId("listing"), [...this.listing.values()]);
    this.listen(byId("source"), [...this.source.values()]);
  }

  listen(pane, lines) {
    pane.onclick = ({ target }) => {
      const line = getSelection().isCollapsed && lines.find(({ node }) => node.contains(target));
      if (line) this.open(line);
    };
    const move = (direction) => {
      const at = lines.findIndex(({ node }) => node.matches(".current"));
      const ran = ({ node }) => node.matches(".ran");
      const line = direction > 0 ? lines.slice(at + 1).find(ran) : lines.slice(0, Math.max(at, 0)).findLast(ran);
      if (line) this.open(line, false);
    };
    const again = () => lines.filter(({ node }) => node.matches(".current")).forEach((line) => this.open(line));
    onKeys(pane, { ArrowUp: () => move(-1), ArrowDown: () => move(1), Enter: again });
  }

  // A line of source goes to its instructions in turn.
  open({ compiled }, remember = true) {
    const { page } = this;
    const ran = compiled.filter((line) => page.stepsAt(line).length);
    const line = ran[(ran.indexOf(page.line) + 1) % ran.length] ?? compiled[0];
    if (line !== undefined) page.go(page.viewOfLine(line), remember);
  }

  sourceOf(line) {
    const quote = this.quoteOf.get(line);
    return quote ? `${quote.file}:${quote.line}` : "";
  }

  // Those lines of the listing, and the source that they come from.
  mark(name, numbers) {
    const lines = [...new Set(numbers)].flatMap((number) => [
      this.listing.get(number),
      this.source.get(this.quoteOf.get(number)),
    ]);
    mark(
      byId("panes"),
      name,
      lines.map((line) => line?.node),
    );
  }

  show(number) {
    const own = this.source.get(this.quoteOf.get(number));
    this.mark("current", [number]);
    mark(
      byId("listing"),
      "related",
      (own?.compiled ?? []).map((line) => this.listing.get(line)?.node),
    );
    for (const line of [own, this.listing.get(number)]) if (line) reveal(line.node);
  }
}

function reveal(node) {
  const pane = node.parentNode;
  const top = node.offsetTop - pane.scrollTop;
  if (top < 0 || top + node.offsetHeight > pane.clientHeight) pane.scrollTop += top - pane.clientHeight / 3;
  pane.scrollLeft = 0;
}
