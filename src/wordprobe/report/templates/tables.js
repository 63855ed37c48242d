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

// The browser would leave a cell under the headings that stay in place.
function bringIntoSight(button) {
  const box = button.closest(".scroll");
  if (!box || !button.matches(":focus-visible")) return;
  const corner = box.querySelector("th").getBoundingClientRect();
  const [cell, frame] = [button.getBoundingClientRect(), box.getBoundingClientRect()];
  box.scrollLeft += Math.min(cell.left - corner.right, Math.max(cell.right - frame.right, 0));
  box.scrollTop += Math.min(cell.top - corner.bottom, Math.max(cell.bottom - frame.bottom, 0));
  const { top, bottom } = button.getBoundingClientRect();
  scrollBy(0, Math.min(top, Math.max(bottom - innerHeight, 0)));
}

for (const table of all("table:has([data-cell])")) {
  makeStop(table.querySelector("[data-cell]"));
  table.addEventListener("focusin", ({ target }) => {
    makeStop(target);
    bringIntoSight(target);
  });
  table.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    neighbour(event.target, ARROWS[event.key])?.focus({ preventScroll: Boolean(table.closest(".scroll")) });
  });
}
