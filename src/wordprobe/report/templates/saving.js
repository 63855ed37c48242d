function download(name, { text, bytes }) {
  // Without the mark, a spreadsheet misreads Chinese in a CSV file.
  const content = bytes ? bytesOf(bytes) : name.endsWith(".csv") ? `\ufeff${text}` : text;
  Object.assign(element("a"), { href: URL.createObjectURL(new Blob([content])), download: name }).click();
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
