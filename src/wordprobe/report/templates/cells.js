function asText(value) {
  if (value === null) return "";
  if (typeof value !== "object") return String(value);
  if (Array.isArray(value)) return value.join(", ");
  const show = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  return Object.entries(value).map(([key, item]) => `${key} = ${show(item)}`).join("\n");
}

function facts(named) {
  const given = Object.entries(named).filter(([, value]) => value);
  return given.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
}

function stageNode(name) {
  const described = Object.entries(data.origins.stages[name]).map(([key, value]) => [key, asText(value)]);
  const list = element("dl", ...facts(Object.fromEntries(described)));
  return element("details", element("summary", name), list);
}

function settingsOf(chain) {
  const settings = Object.assign({}, ...chain.toReversed().map((name) => data.origins.stages[name].params));
  const groups = Map.groupBy(Object.entries(settings), ([key]) => key.split(".").slice(0, -1).join("."));
  const said = ([key, value]) => `${key.split(".").at(-1)} = ${typeof value === "string" ? value : JSON.stringify(value)}`;
  return [...groups].map(([group, own]) => `${group && `${group}: `}${own.map(said).join(", ")}`).join("\n");
}

function arithmeticOf({ arithmetic, operands }) {
  const links = operands.map((id) => {
    const { value, title } = data.cells[id];
    return element("li", Object.assign(element("a", value), { href: `#${id}` }), `: ${title}`);
  });
  return arithmetic && element("div", arithmetic, element("ul", ...links));
}

function mlflowOf(run, metric) {
  if (isFramed) return `${metric}, in the run at ${run.link}`;
  const link = Object.assign(element("a", "its run"), { id: "mlflow", href: run.link, target: "_blank" });
  return element("span", `${metric}, in `, link, ", after ", element("code", "wordprobe ui"));
}

function showCell(id) {
  const cell = data.cells[id];
  const [fingerprint, metric] = data.origins.cells[id] ?? [];
  const run = data.origins.runs[fingerprint] ?? { models: [], files: [], code: [], chain: [] };
  byId("cell-title").textContent = cell.title;
  byId("cell-value").textContent = [cell.value, cell.where].filter(Boolean).join(", at ");
  byId("cell-meaning").textContent = cell.meaning;
  byId("cell-number").replaceChildren(
    ...facts({
      "95% interval": cell.interval,
      arithmetic: arithmeticOf(cell),
      "the paper": cell.paper,
      note: cell.notes.join("; "),
    }),
  );
  byId("cell-origin").replaceChildren(
    ...facts({
      model: [...run.models, cell.model].filter(Boolean).join("\n"),
      data: run.files.join("\n"),
      "substitute data": cell.stand_in,
      "data used": cell.budget,
      settings: settingsOf(run.chain),
      code: run.code.join("\n"),
    }),
  );
  byId("cell-details").replaceChildren(
    ...facts({
      id: element("code", id),
      "recompute it": element("code", `wordprobe verify ${id} --recompute${run.link ? "" : " --study FOLDER"}`),
      MLflow: run.link && mlflowOf(run, `the metric ${metric}`),
      stages: "Each has its hashes and libraries. The last comes first.",
    }),
  );
  byId("chain").replaceChildren(...run.chain.map(stageNode));
  byId("cell-head").hidden = !cell.head || !document.querySelector("[data-draws-heads]");
  byId("cell-head").onclick = () => {
    byId("cell").close();
    reveal(byId("viewer"));
    chooseHead(cell.head);
  };
  byId("cell").returnValue = "";
  if (!byId("cell").open) byId("cell").showModal();
  byId("cell").scrollTop = 0;
}
