// Builds the page's nodes. Text only ever becomes a text node.

const byId = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const quiet = (...children) => make("span", { className: "quiet" }, ...children);
const paragraph = (...children) => make("p", {}, ...children);
const link = (text, onclick) => make("button", { className: "link", onclick }, text);

// If the focus was inside, it stays there: on the button in the same place, or the nearest.
function fill(parent, children) {
  const buttons = () => [...parent.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  parent.replaceChildren(...children);
  if (focused >= 0) (buttons()[focused] ?? buttons().at(-1))?.focus();
}

function tabs(id, labels, chosen, choose) {
  fill(
    byId(id),
    labels.map((label, at) => make("button", { ariaPressed: at === chosen, onclick: () => choose(at) }, label)),
  );
}

// Gives a class to just those nodes, of all that are inside `parent`.
function mark(parent, name, nodes) {
  for (const node of parent.querySelectorAll(`.${name}`)) node.classList.remove(name);
  for (const node of nodes) node?.classList.add(name);
}

// `actions` are by the names of keys. A key that is handled goes no further.
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  });
}

function arrowKeys(move) {
  return {
    ArrowLeft: () => move(-1, 0),
    ArrowRight: () => move(1, 0),
    ArrowUp: () => move(0, -1),
    ArrowDown: () => move(0, 1),
  };
}
