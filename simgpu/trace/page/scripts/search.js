// Finds text in the listing and the source, whatever its case.

class Search {
  constructor(page) {
    Object.assign(this, { page, sought: "", matches: [], at: -1 });
    byId("find").oninput = ({ target }) => {
      page.go({ find: target.value });
      this.move(1);
    };
    onKeys(byId("find"), { Enter: ({ shiftKey }) => this.move(shiftKey ? -1 : 1) });
    byId("find-previous").onclick = () => this.move(-1);
    byId("find-next").onclick = () => this.move(1);
  }

  draw(text) {
    const { listing, source } = this.page.code;
    const sought = text.toLowerCase();
    if (byId("find").value !== text) byId("find").value = text;
    if (sought === this.sought) return;
    const matches = sought
      ? [...listing.values(), ...source.values()].filter((line) => line.text.toLowerCase().includes(sought))
      : [];
    for (const line of new Set([...this.matches, ...matches])) line.write(sought);
    Object.assign(this, { sought, matches, at: -1 });
    byId("found").textContent = sought ? counted(matches.length, "line") : "";
  }

  // Going round at the ends.
  move(direction) {
    const { matches } = this;
    if (!matches.length) return;
    this.at = (Math.max(this.at + direction, -1) + matches.length) % matches.length;
    byId("found").textContent = `${this.at + 1} of ${counted(matches.length, "line")}`;
    this.page.code.open(matches[this.at], false);
    matches[this.at].node.querySelector("mark")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}
