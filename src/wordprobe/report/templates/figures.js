const REACH = 24; // in pixels: how near the pointer must be to a point

function squareAt(heatMaps, x, y) {
  for (const [[left, top, right, bottom], title, values] of heatMaps) {
    const layer = Math.floor(((y - top) / (bottom - top)) * values.length);
    const head = Math.floor(((x - left) / (right - left)) * values[0].length);
    const value = values[layer]?.[head];
    if (value) return { head: [layer + 1, head + 1], text: `${title}\nhead ${layer + 1}-${head + 1}: ${value}` };
  }
}

function pointedAt(canvas, event) {
  const { spots, heat_maps } = data.pointing[canvas.dataset.figure];
  const box = canvas.getBoundingClientRect();
  const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  const distance = ([across, down]) => Math.hypot((across - x) * box.width, (down - y) * box.height);
  const least = Math.min(REACH, ...spots.map(distance));
  const nearest = spots.filter((spot) => distance(spot) <= least + 0.5); // curves may coincide
  if (!nearest.length) return squareAt(heat_maps, x, y);
  return { place: nearest[0], text: nearest.map(([, , text]) => text).join("\n\n") };
}

function showTip(canvas, event) {
  const [found, tip] = [pointedAt(canvas, event), byId("tip")];
  canvas.classList.toggle("at-head", Boolean(found?.head));
  canvas.classList.toggle("at-point", Boolean(found?.place));
  tip.hidden = !found;
  if (!found) return;
  tip.textContent = found.text;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 14)}px`;
  canvas.style.setProperty("--x", `${100 * found.place?.[0]}%`);
  canvas.style.setProperty("--y", `${100 * found.place?.[1]}%`);
}

async function load(canvases) {
  for (const canvas of canvases) {
    const [image, svg] = [canvas.querySelector("img"), data.files[`${canvas.dataset.figure}.svg`].text];
    // The file carries its own footnote. On the page, the section says the same once.
    const shown = svg.replace('<g id="footnote"', '<g display="none"');
    if (!image.src) image.src = `data:image/svg+xml,${encodeURIComponent(shown)}`;
    await image.decode();
  }
}

for (const canvas of all("[data-figure]")) {
  canvas.onpointermove = canvas.onpointerdown = (event) => showTip(canvas, event);
  canvas.onmouseleave = () => {
    byId("tip").hidden = true;
    canvas.classList.remove("at-point");
  };
  canvas.onclick = (event) => {
    const head = pointedAt(canvas, event)?.head;
    if (head) chooseHead(head);
  };
}
onClick(".enlarge", (button) => (button.ariaPressed = String(button.ariaPressed !== "true")));
addEventListener("scroll", () => (byId("tip").hidden = true), true);
for (const fold of all(".fold")) fold.ontoggle = () => load(all("[data-figure]", fold));
await load(all("[data-figure]:not(details:not([open]) *)"));
load(all("[data-figure]")); // those that are folded away hold nothing up, and a print needs them
