// The keys that work anywhere on the page, and their list.

function listenToKeys(page) {
  const next = (at, count) => (at + 1) % count;
  const focus = (selector) => () => document.querySelector(selector)?.focus();
  const step = (by) => () => page.stepTo(page.view.step + by);
  const seekLine = (direction) => () => page.seek(direction, ({ line }) => line === page.line);
  const seekMatrix = (direction) => () => page.seek(direction, ({ steps }) => steps.some(({ matrix }) => matrix));
  const nextWave = () => page.operation && page.go({ wave: next(page.view.wave, byId("waves").children.length) });
  const nextTab = () => page.sheet && page.go({ tab: next(page.view.tab, page.sheets.length), column: null });
  const nextForm = () => page.go({ as: page.forms[next(page.forms.indexOf(page.view.as), page.forms.length)] });
  const keys = [
    ["← →", "steps back and forwards", { ArrowLeft: step(-1), ArrowRight: step(1) }],
    ["Home End", "goes to the first or the last step", { Home: step(-Infinity), End: step(Infinity) }],
    ["↑ ↓", "goes to the previous or next time that this line ran", { ArrowUp: seekLine(-1), ArrowDown: seekLine(1) }],
    ["m M", "goes to the next or previous matrix operation", { m: seekMatrix(1), M: seekMatrix(-1) }],
    ["w", "changes the wave", { w: nextWave }],
    ["r", "changes the tab", { r: nextTab }],
    ["v", "changes between numbers, hex and origins", { v: nextForm }],
    ["/", "searches the code", { "/": () => byId("find").select() }],
    ["n N", "goes to the next or previous match", { n: () => page.search.move(1), N: () => page.search.move(-1) }],
    ["c", "then ↑ ↓ choose a line of code", { c: focus("#listing") }],
    ["l", "then arrows choose a lane and a slot", { l: focus("#registers") }],
    ["o", "then arrows choose an output element", { o: focus("figure:not([hidden]) canvas") }],
    ["e", "goes to an element by its index", { e: () => byId("element").select() }],
    ["Esc", "goes back to stepping", {}],
    ["t", "switches between light and dark", { t: () => page.switchTheme() }],
    ["?", "shows these keys", { "?": () => byId("help").togglePopover() }],
  ];
  byId("help").append(...keys.flatMap(([names, text]) => [make("dt", {}, names), make("dd", {}, text)]));
  onKeys(document, Object.assign({}, ...keys.map(([, , actions]) => actions)));
  for (const field of document.querySelectorAll("input:not([type=range]), select")) {
    field.addEventListener("keydown", (event) => event.stopPropagation());
  }
  addEventListener("keydown", ({ key }) => key === "Escape" && document.activeElement.blur(), true);
}
