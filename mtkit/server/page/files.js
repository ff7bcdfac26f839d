// Each file has a row of its own, with its progress and then its download and warnings.
import { byIds, call, make, number, say } from "./common.js";

const [list] = byIds("files");
let queue = Promise.resolve(); // one at a time, which leaves the browser connections for typing

export function addFiles(files, fields, mostBytes) {
  for (const file of files) {
    const status = make("span", {}, "Waiting…");
    const row = make("li", {}, make("bdi", {}, file.name), ": ", status);
    list.append(row);
    const fail = (error) => say(status, error.message.replace(`${file.name}: `, ""), true);
    if (file.size > mostBytes) {
      fail(new Error(`A file may have at most ${number(mostBytes / 1e6)} MB. Split it.`));
    } else {
      queue = queue.then(() => translate(file, fields, row, status)).catch(fail);
    }
  }
  list.lastChild?.scrollIntoView({ block: "nearest" });
}

async function translate(file, fields, row, status) {
  say(status, "Translating…");
  const content = await file.arrayBuffer().catch(() => {
    throw new Error("It cannot be read. Choose the file again, not its folder.");
  });
  const body = new FormData();
  body.append("file", new Blob([content]), file.name);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  const { translatedFileUrl, warnings = [] } = await call("translate_file", { body, status });

  // The page keeps the result, since the server's link expires. A relative one suits any proxy.
  const path = translatedFileUrl.split("/").slice(-3);
  const href = URL.createObjectURL(await call(path.join("/"), { status, read: "blob" }));
  const name = decodeURIComponent(path.at(-1));
  row.replaceChildren(
    make("a", { href, download: name }, `Download ${name}`),
    make("ul", { className: "warnings" }, ...warnings.map((each) => make("li", {}, each))),
  );
}
