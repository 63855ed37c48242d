// A table is one stop for Tab, and the arrow keys move within it.
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function makeStop(button) {
  for (const other of all("[data-cell]", button.closest("table"))) other.tabIndex = other === button ? 0 : -1;
}

function neighbour(button, [down, across]) {
  const rows = button.closest("table").rows;
  let [row, column] = [button.closest("tr").rowIndex, button.closest("td").cellIndex];
  for (let place; (place = rows[(row += down)]?.cells[(column += across)]); ) {
    const found = place.querySelector("[data-cell]");
    if (found) return found;
  }
}

for (const table of all("table:has([data-cell])")) {
  makeStop(table.querySelector("[data-cell]"));
  table.addEventListener("focusin", ({ target }) => makeStop(target));
  table.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    neighbour(event.target, ARROWS[event.key])?.focus();
  });
}
