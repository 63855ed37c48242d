const [layer, head, panels, stored] = ["layer", "head", "sentences", "examples"].map((name) =>
  document.getElementById(`viewer-${name}`),
);
const examples = JSON.parse(stored.textContent);
const STEP = 24;
const FAINTEST = 0.01;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function panel({ labels, words, unknown, weights }) {
  const size = labels.length;
  const start = (layer.selectedIndex * head.length + head.selectedIndex) * size * size;
  const bytes = atob(weights);
  const y = (place) => STEP * (place + 0.5);
  const name = `Head ${layer.value}-${head.value} on ${labels.join("")}`;
  const svg = shape("svg", { width: 230, viewBox: `0 0 230 ${STEP * size}`, role: "img", "aria-label": name });
  labels.forEach((label, query) => {
    labels.forEach((other, key) => {
      const weight = bytes.charCodeAt(start + query * size + key) / 255;
      if (weight < FAINTEST) return;
      const ends = { x1: 68, y1: y(query), x2: 162, y2: y(key) };
      const line = shape("line", { ...ends, stroke: "var(--accent)", "stroke-width": 2, opacity: weight });
      line.append(shape("title", {}, `${label} to ${other}: ${Math.round(100 * weight)}%`));
      svg.append(line);
    });
    if (query && words[query] !== words[query - 1]) {
      const between = y(query - 0.5);
      svg.append(shape("path", { d: `M24 ${between}h40M166 ${between}h40`, stroke: "#e04444" }));
    }
    const shown = unknown.includes(query) ? `${label}?` : label;
    for (const [x, anchor] of [[62, "end"], [168, "start"]]) {
      svg.append(shape("text", { x, y: y(query) + 5, "text-anchor": anchor, fill: "currentColor" }, shown));
    }
  });
  return svg;
}

function draw() {
  document.getElementById("viewer-shown").textContent = `This is head ${layer.value}-${head.value} on the paper’s sentences.`;
  panels.replaceChildren(...examples.map(panel));
}

layer.onchange = head.onchange = draw;
panels.addEventListener("choose-head", ({ detail }) => {
  [layer.value, head.value] = detail;
  draw();
  head.focus({ preventScroll: true });
  head.closest("section").scrollIntoView();
});
draw();
