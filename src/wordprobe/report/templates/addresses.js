// The address names the open cell, so that it can be sent, and so that Back closes it.
const addressed = () => location.hash.slice(1).replace(/%2F/gi, "/");
const isCell = (id) => Object.hasOwn(data.cells, id);

function reveal(node) {
  for (let fold = node; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  if (!node.matches("button")) node.tabIndex = -1;
  node.scrollIntoView({ block: node.matches("button") ? "center" : "start" });
  node.focus({ preventScroll: true });
}

function go(id) {
  if (!isFramed) history.pushState(null, "", `#${id}`);
  byId("unknown").hidden = true;
  if (isCell(id)) showCell(id);
  else reveal(byId(id));
}

function follow() {
  const id = addressed();
  byId("unknown").hidden = !id || isCell(id) || Boolean(byId(id));
  byId("unknown").textContent = `This report has no cell “${id}”. The link may be to another run's.`;
  if (!byId("unknown").hidden) reveal(byId("unknown"));
  if (!isCell(id)) return byId("cell").close("by its address");
  if (!byId("cell").open) reveal(byId(`table-${data.cells[id].table}`).querySelector(`[data-cell="${id}"]`));
  showCell(id);
}

onClick("[data-cell]", (button) => go(button.dataset.cell));
onClick('a[href^="#"]', (link, event) => {
  event.preventDefault();
  go(link.getAttribute("href").slice(1));
});
byId("cell").addEventListener("close", () => {
  const isByReader = !byId("cell").open && !byId("cell").returnValue;
  if (isByReader && !isFramed) history.replaceState(null, "", location.href.split("#")[0]);
});
addEventListener("hashchange", follow);
follow();
if (byId(addressed())) reveal(byId(addressed())); // the figures above it have only now got their size
