function download(name, { text, bytes, path }) {
  // Without the mark, a spreadsheet misreads Chinese in a CSV file.
  const content = bytes ? bytesOf(bytes) : text && (name.endsWith(".csv") ? `\ufeff${text}` : text);
  const href = content ? URL.createObjectURL(new Blob([content])) : path;
  Object.assign(element("a"), { href, download: name, target: content ? "" : "_blank" }).click();
}

function offerToCopy(name, { text, path }) {
  byId("saving-name").textContent = name;
  const ways = [path && `The file is ${path} among this run’s artifacts.`, text && "You can copy it here."];
  byId("saving-path").textContent = ways.filter(Boolean).join(" ");
  Object.assign(byId("saving-text"), { value: text ?? "", hidden: !text });
  byId("saving").showModal();
  byId("saving-text").select();
}

onClick("[data-save]", ({ dataset: { save } }) => (isFramed ? offerToCopy : download)(save, data.files[save]));
