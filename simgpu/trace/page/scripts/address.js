// The view, as the part of the page's address after `#`.

const TEXT_FIELDS = ["as", "find"];
const NUMBER_FIELDS = ["workgroup", "step", "line", "wave", "lane", "tab", "column", "buffer", "element"];
const ADDRESS_DELAY = 200; // in ms: browsers limit how often a page may change its address

function addressOf(view) {
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value !== null && value !== ""))}`;
}

// Only the fields that it has.
function viewIn(address) {
  const fields = [...new URLSearchParams(address.slice(1))];
  return Object.fromEntries([
    ...fields.filter(([name]) => TEXT_FIELDS.includes(name)),
    ...fields
      .filter(([name, text]) => [...NUMBER_FIELDS, "finding"].includes(name) && /^\d{1,15}$/.test(text))
      .map(([name, text]) => [name, Number(text)]),
  ]);
}

class Address {
  // The browser's Back button returns to a view that was left by a link.
  keep(view, previous) {
    clearTimeout(this.timer);
    if (previous && addressOf(previous) !== addressOf(view)) {
      history.replaceState(null, "", addressOf(previous));
      history.pushState(null, "", addressOf(view));
    } else {
      this.timer = setTimeout(() => history.replaceState(null, "", addressOf(view)), ADDRESS_DELAY);
    }
  }
}
