// Users' text enters the page only through textContent and text nodes, never as HTML.
const PAUSE = 250; // milliseconds after the last key
const [input, mirror, output, source, target, swap, key, file, download, copy, status] =
  "input mirror output source target swap key file download copy status"
    .split(" ").map((id) => document.getElementById(id));

let languages = [];
let links = []; // [source word, target word]
let cursor = -1; // the target word that the arrow keys have reached
let timer, pending;

async function call(path, options) {
  const response = await fetch(path, options);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function say(message, isError = false) {
  status.textContent = message;
  status.classList.toggle("error", isError);
}

const nameOf = (code) => languages.find((each) => each.code === code)?.name ?? code;
const targetsOf = (code) => languages.filter((each) => code === "auto" || each.code === code)
  .flatMap((each) => each.targets);

function offer(select, codes) {
  const chosen = select.value;
  const label = (code) => (code === "auto" ? "Detect" : nameOf(code) + (code.includes("-") ? ` (${code})` : ""));
  select.replaceChildren(...[...new Set(codes)].map((code) => new Option(label(code), code)));
  if (codes.includes(chosen)) select.value = chosen;
}

function showWords(element, text) {
  element.replaceChildren();
  for (const part of text.split(/(\s+)/)) {
    const isWord = /\S/.test(part);
    element.append(isWord ? Object.assign(document.createElement("span"), { textContent: part }) : part);
  }
}

function showList(id, texts = []) {
  const section = document.getElementById(id);
  const item = (text) => Object.assign(document.createElement("li"), { textContent: text, dir: "auto" });
  section.querySelector("ul").replaceChildren(...texts.map(item));
  section.hidden = !texts.length;
}

function show(answer) {
  showWords(output, answer.translatedText ?? "");
  output.lang = target.value;
  output.setAttribute("aria-busy", false);
  [links, cursor] = [answer.alignment ?? [], -1];
  showList("alternatives", answer.alternatives);
  showList("warnings", answer.warnings?.map((each) => each.replace(/^\w+: (.)/, (_, first) => first.toUpperCase())));
  copy.disabled = !answer.translatedText;
  say(answer.detectedLanguage ? `Detected: ${nameOf(answer.detectedLanguage.language)}` : "");
}

// Marks a source word, and all target words that come from it.
function mark(word) {
  for (const each of document.querySelectorAll(".marked")) each.classList.remove("marked");
  for (const [from, to] of links.filter(([from]) => from === word)) {
    mirror.children[from]?.classList.add("marked");
    output.children[to]?.classList.add("marked");
  }
}
const markTarget = (word) => mark(links.find(([, to]) => to === word)?.[0]);

async function translate() {
  if (!input.value.trim()) return show({});
  const { signal } = (pending = new AbortController());
  const body = JSON.stringify({
    q: input.value, source: source.value, target: target.value, api_key: key.value, alternatives: 2, align: true,
  });
  output.setAttribute("aria-busy", true);
  try {
    show(await call("translate", { method: "POST", headers: { "Content-Type": "application/json" }, body, signal }));
  } catch (error) {
    if (signal.aborted) return;
    show({});
    say(error.message, true);
  }
}

function changed() {
  pending?.abort();
  links = [];
  showWords(mirror, `${input.value}\n`);
  offer(target, targetsOf(source.value));
  swap.disabled = !targetsOf(target.value).includes(source.value);
  clearTimeout(timer);
  timer = setTimeout(translate, PAUSE);
}

async function translateFile(chosen) {
  const body = new FormData();
  const fields = { file: chosen, source: source.value, target: target.value, api_key: key.value };
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  download.hidden = true;
  say(`Translating ${chosen.name}…`);
  try {
    // Relative, so that it holds behind a proxy too.
    const path = (await call("translate_file", { method: "POST", body })).translatedFileUrl.replace(/.*\/(?=download_file\/[^/]+\/[^/]+$)/, "");
    Object.assign(download, { href: path, textContent: `Download ${decodeURIComponent(path.split("/").pop())}`, hidden: false });
    say("");
    download.focus();
  } catch (error) {
    say(error.message, true);
  }
  file.value = "";
}

for (const control of [input, source, target, key]) control.addEventListener("input", changed);
swap.addEventListener("click", () => {
  const from = source.value;
  [source.value, input.value] = [target.value, output.textContent];
  offer(target, targetsOf(source.value));
  target.value = from;
  changed();
});
copy.addEventListener("click", () => {
  getSelection().selectAllChildren(output); // navigator.clipboard needs HTTPS
  say(document.execCommand("copy") ? "Copied." : "Selected. Now copy it.");
});

output.addEventListener("pointerover", (event) => markTarget([...output.children].indexOf(event.target)));
input.addEventListener("pointermove", (event) => {
  const under = document.elementsFromPoint(event.clientX, event.clientY);
  mark([...mirror.children].findIndex((word) => under.includes(word)));
});
for (const pane of [input, output]) pane.addEventListener("mouseleave", () => mark());
output.addEventListener("blur", () => mark());
output.addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!step) return;
  const forward = output.matches(":dir(rtl)") ? -step : step;
  cursor = Math.max(0, Math.min(output.children.length - 1, cursor + forward));
  markTarget(cursor);
});

file.addEventListener("change", () => file.files[0] && translateFile(file.files[0]));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", name === "dragover");
    if (name === "drop") translateFile(event.dataTransfer.files[0]);
  });
}

try {
  const [settings, found] = await Promise.all([call("frontend/settings"), call("languages")]);
  languages = found;
  document.getElementById("key-field").hidden = !settings.keyRequired;
  file.accept = settings.supportedFilesFormat.join();
  const sources = languages.filter((each) => each.targets.length).map((each) => each.code);
  offer(source, sources.length > 1 ? [...sources, "auto"] : sources);
  changed();
} catch (error) {
  say(error.message, true);
}
