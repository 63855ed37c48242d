const byId = (id) => document.getElementById(id);
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
// MLflow shows the page in a frame that blocks forms, downloads, new windows and addresses.
const isFramed = window !== window.top;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function onClick(selector, handle) {
  document.addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target, event);
  });
}

function chooseHead(layerAndHead) {
  const event = new CustomEvent("choose-head", { detail: layerAndHead });
  document.querySelector("[data-draws-heads]")?.dispatchEvent(event);
}

const packed = new Blob([bytesOf(byId("data").textContent)]).stream();
const data = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();

onClick("dialog .close", (button) => button.closest("dialog").close());

let foldedForPrint = [];
addEventListener("beforeprint", () => {
  foldedForPrint = all("main details:not([open])");
  for (const fold of foldedForPrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of foldedForPrint) fold.open = false;
});
