const lineage = JSON.parse(document.getElementById("lineage").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function asText(value) {
  if (value === null) return "";
  if (typeof value !== "object") return String(value);
  if (Array.isArray(value)) return value.join(", ");
  const show = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  return Object.entries(value).map(([key, item]) => `${key} = ${show(item)}`).join("\n");
}

function stageNode(name, open) {
  const node = Object.assign(element("details"), { open });
  const facts = element("dl");
  for (const [key, value] of lineage.stages[name]) {
    if (asText(value)) facts.append(element("dt", key), element("dd", asText(value)));
  }
  node.append(element("summary", name), facts);
  return node;
}

document.addEventListener("click", (event) => {
  const id = event.target.closest("[data-cell]")?.dataset.cell;
  if (!id) return;
  const [value, fingerprint, metric] = lineage.cells[id];
  const { link, chain } = lineage.runs[fingerprint];
  byId("cell").textContent = id;
  byId("value").textContent = `${value || "Empty"}. It came from these stages, the last first.`;
  byId("mlflow").href = link;
  byId("metric").textContent = value ? `, where it is the metric ${metric}` : "";
  byId("remake").textContent = `wordprobe verify ${id} --recompute`;
  byId("chain").replaceChildren(...chain.map((name, index) => stageNode(name, index === 0)));
  document.querySelector("dialog").showModal();
});
