// The text is translated sentence by sentence, so that a key costs only the sentence it changes.
import { byIds, call, make, number, say } from "./common.js";
import { addFiles } from "./files.js";
import { mark, unmark, wordAt, wordsOf } from "./words.js";

const PAUSE = 250; // milliseconds after the last key
const UNSURE = 0.65; // a confidence below it gets a mark
const BATCH = { characters: 2000, sentences: 100 }; // a request that the server always has room for
const [input, mirror, output, source, target, swap, key, file, copy, status, warnings] =
  byIds("input mirror output source target swap key file copy status warnings");
const [editor, original, correction, notes, alternatives, saving, cancel, save] =
  byIds("editor original correction notes alternatives saving cancel save");
const kept = [input, source, target, key]; // across a reload, in this tab alone

let settings, languages;
let sentences = []; // those on the page: {original, text, after, from, to, id, spans, result}
let results = new Map(); // by a sentence's id
let word = -1; // of the focused sentence, which the arrow keys have reached
let timer, pending, editing;

// The languages

const nameOf = (code) => languages.find((each) => each.code === code)?.name ?? code;
const targetsOf = (code) => languages.filter((each) => code === "auto" || each.code === code)
  .flatMap((each) => each.targets);

function offer(select, codes, chosen) {
  const label = (code) => (code === "auto" ? "Detect" : nameOf(code) + (code.includes("-") ? ` (${code})` : ""));
  select.replaceChildren(...[...new Set(codes)].map((code) => new Option(label(code), code)));
  if (codes.includes(chosen)) select.value = chosen;
}

source.addEventListener("input", () => offer(target, targetsOf(source.value), target.value));
swap.addEventListener("click", () => {
  const from = source.value;
  source.value = target.value;
  if (!copy.disabled) input.value = translation();
  offer(target, targetsOf(source.value), from);
  changed();
});

// Translating

const fields = () => ({ source: source.value, target: target.value, api_key: key.value });
const translation = () => sentences.map((each) => each.result.text + each.after).join("");

function tooLong(length) {
  const limit = settings?.charLimit ?? Infinity;
  return length > limit && `${number(length)} characters are more than the ${number(limit)} that this page `
    + "takes. Paste the text in parts, or translate it as a file.";
}

// A text area with a million characters freezes the tab, so they never enter it.
input.addEventListener("beforeinput", (event) => {
  const added = event.data?.replaceAll("\r\n", "\n").length;
  const refusal = added && tooLong(input.value.length - (input.selectionEnd - input.selectionStart) + added);
  if (!refusal) return;
  event.preventDefault();
  say(status, refusal, true);
});

function changed() {
  pending?.abort();
  clearTimeout(timer);
  unmark();
  mirror.replaceChildren();
  copy.disabled = true;
  output.ariaBusy = true;
  if (!languages) return;
  try {
    sessionStorage.mtkit = JSON.stringify(Object.fromEntries(kept.map(({ id, value }) => [id, value])));
  } catch { /* the browser forbids storage */ }
  swap.disabled = !targetsOf(target.value).includes(source.value);
  const refusal = tooLong(input.value.length);
  if (refusal) return say(status, refusal, true);
  const { signal } = (pending = new AbortController());
  const fail = (error) => signal.aborted || say(status, error.message, true);
  timer = setTimeout(() => translate(signal).catch(fail), PAUSE);
}
for (const control of kept) control.addEventListener("input", changed);

async function translate(signal) {
  const asked = fields();
  const ask = (path, more) => call(path, { body: { ...asked, ...more }, signal, status });
  const cut = input.value.trim() ? await ask("frontend/sentences", { q: input.value }) : { sentences: [] };
  const [from, to] = [cut.language, asked.target];
  const next = cut.sentences.map((each) => ({ ...each, from, to, id: `${from} ${to} ${each.text}` }));
  const missing = [...new Map(next.map((each) => [each.id, each])).values()].filter(({ id }) => !results.has(id));

  // The old translation stays until there is something new to show.
  do {
    const batch = missing.splice(0, batchSize(missing));
    if (batch.length) {
      const q = batch.map((each) => each.text);
      const answer = await ask("translate", { q, source: from, alternatives: 2, align: true, details: true });
      for (const [index, { id }] of batch.entries()) results.set(id, resultAt(answer, index));
    }
    show(next);
    if (missing.length) say(status, `Translating: ${number(missing.length)} sentences to go…`);
  } while (missing.length);

  results = new Map(next.map(({ id, result }) => [id, result]));
  output.ariaBusy = false;
  copy.disabled = !next.length;
  say(status, asked.source === "auto" && from ? `Detected: ${nameOf(from)}.` : "");
}

function batchSize(missing) {
  let length = 0;
  const size = missing.findIndex(({ text }, index) => (length += text.length) > BATCH.characters || index >= BATCH.sentences);
  return size < 0 ? missing.length : Math.max(size, 1);
}

function resultAt(answer, index) {
  const messages = answer.warnings?.[index].map((each) => each.replace(/^\w+: (.)/, (_, first) => first.toUpperCase())) ?? [];
  const [match, isDoubtful] = [answer.match[index], messages.length || answer.confidence[index] < UNSURE];
  const origin = match >= 99 ? "From the memory." : match && `Like one in the memory (${match}%).`;
  return {
    text: answer.translatedText[index],
    alternatives: answer.alternatives[index],
    links: answer.alignment[index],
    warnings: messages,
    notes: [origin, isDoubtful && !messages.length && "The model is unsure of this.", ...messages].filter(Boolean),
    marks: [match >= 99 ? "remembered" : match && "near", isDoubtful && "doubtful"].filter(Boolean),
  };
}

function show(next) {
  if (next !== sentences) {
    sentences = next;
    for (const each of next) {
      each.spans = [make("span", {}, each.original), make("span", { role: "button", tabIndex: -1 }, "…")];
    }
    mirror.replaceChildren();
    output.replaceChildren();
    for (const { spans, after } of next) {
      mirror.append(spans[0]);
      output.append(spans[1], after);
    }
    mirror.append("\n"); // a text area shows a last, empty line
    mirror.scrollTop = input.scrollTop;
    output.lang = target.value;
    output.ariaLive = next.length > 5 ? "off" : "polite"; // nobody wants to hear pages after each key
  }
  for (const each of next) {
    const result = results.get(each.id);
    if (result === each.result) continue;
    each.result = result;
    Object.assign(each.spans[1], { textContent: result.text, className: result.marks.join(" "), title: result.notes.join(" ") });
  }
  fill(warnings, next.flatMap((each) => each.result?.warnings.map((text) => button(text, () => edit(each))) ?? []));
}

const button = (text, onclick) => make("button", { type: "button", dir: "auto", onclick }, text);

function fill(list, items) {
  list.replaceChildren(...items.map((item) => make("li", {}, item)));
  if (list.parentElement.matches("section")) list.parentElement.hidden = !items.length;
}

copy.addEventListener("click", () => {
  // navigator.clipboard needs HTTPS.
  const put = (event) => {
    event.clipboardData.setData("text/plain", translation());
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  getSelection().selectAllChildren(output);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", put);
  if (isCopied) getSelection().removeAllRanges();
  say(status, isCopied ? "Copied." : "Selected. Now copy it.");
});

// Pointing at words and sentences

const sentenceOf = (span) => sentences.find((each) => each.spans.includes(span));

input.addEventListener("scroll", () => { mirror.scrollTop = input.scrollTop; });
for (const [side, pane] of [input, output].entries()) {
  pane.addEventListener("pointermove", (event) => {
    const span = document.elementsFromPoint(event.clientX, event.clientY).find((each) => each.matches(".text > span"));
    const sentence = sentenceOf(span);
    if (sentence?.result) mark(sentence.spans, sentence.result.links, side, wordAt(span, event));
    else unmark();
  });
  for (const name of ["pointerleave", "focusout"]) pane.addEventListener(name, unmark);
}

output.addEventListener("focusin", () => { word = -1; });
output.addEventListener("keydown", (event) => {
  const sentence = sentenceOf(event.target) ?? sentences[0];
  const index = sentences.indexOf(sentenceOf(event.target));
  const other = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: sentences.length - 1 }[event.key];
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!sentence || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (other !== undefined) {
    sentences[other]?.spans[1].focus();
  } else if (step && sentence.result) {
    sentence.spans[1].focus();
    const last = wordsOf(sentence.spans[1]).length - 1;
    word = Math.max(0, Math.min(last, word + (output.matches(":dir(rtl)") ? -step : step)));
    mark(sentence.spans, sentence.result.links, 1, word);
  } else if (event.key === "Enter" || event.key === " ") {
    edit(sentence);
  } else {
    return;
  }
  event.preventDefault();
});

// Correcting

output.addEventListener("click", (event) => getSelection().isCollapsed && edit(sentenceOf(event.target)));

function edit(sentence) {
  if (!sentence?.result) return;
  editing = { sentence, request: new AbortController() };
  Object.assign(original, { textContent: sentence.text, lang: sentence.from });
  Object.assign(correction, { value: sentence.result.text, lang: sentence.to });
  alternatives.lang = sentence.to;
  fill(notes, sentence.result.notes);
  fill(alternatives, sentence.result.alternatives.map((text) => button(text, () => {
    correction.value = text;
    correction.focus();
  })));
  say(saving, settings.suggestions ? "" : "This server keeps no corrections, so a change holds only on this page.");
  editor.showModal();
}

editor.addEventListener("submit", async (event) => {
  event.preventDefault();
  editing.request.abort(); // an earlier version that is still being tried must not win
  const { sentence } = editing;
  const { signal } = (editing.request = new AbortController());
  const text = correction.value.trim().replace(/\s*\n\s*/g, " ");
  try {
    if (!text) throw new Error("Write a translation, or cancel.");
    const body = { ...fields(), source: sentence.from, target: sentence.to, q: sentence.text, s: text };
    if (settings.suggestions) await call("suggest", { body, signal, status: saving });
  } catch (error) {
    return signal.aborted || say(saving, `Not saved. ${error.message}`, true);
  }
  const others = [sentence.result.text, ...sentence.result.alternatives].filter((each) => each !== text);
  const [note, marks] = settings.suggestions ? ["From the memory.", ["remembered"]] : ["Changed on this page.", []];
  results.set(sentence.id, { text, alternatives: others, links: [], warnings: [], notes: [note], marks });
  show(sentences);
  editor.close();
  say(status, settings.suggestions ? "Saved. The server now uses this translation." : note);
});
editor.addEventListener("close", () => {
  if (editor.open) return; // it has been opened again since
  editing.request.abort();
  editing.sentence.spans[1].focus();
});
cancel.addEventListener("click", () => editor.close());
correction.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  save.click();
});

// Files

async function translateFiles(files) {
  await ready;
  addFiles(files, fields(), settings.fileByteLimit);
}

file.addEventListener("change", () => {
  translateFiles([...file.files]);
  file.value = "";
});
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", name === "dragover");
    if (name === "drop") translateFiles([...event.dataTransfer.files]);
  });
}

// The start

async function start() {
  let before = {};
  try {
    before = JSON.parse(sessionStorage.mtkit);
  } catch { /* this is a new tab, or the browser forbids storage */ }
  input.value ||= before.input ?? "";
  key.value ||= before.key ?? "";
  while (!languages) {
    try {
      settings = await call("frontend/settings", { status });
      languages = await call("languages", { status });
    } catch (error) { // the page is of no use without them, so no failure is final
      say(status, `The languages did not load. ${error.message} Trying again…`, true);
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  }
  key.parentElement.hidden = !settings.keyRequired;
  file.accept = settings.supportedFilesFormat.join();
  const sources = languages.filter((each) => each.targets.length).map((each) => each.code);
  offer(source, sources.length > 1 ? [...sources, "auto"] : sources, before.source);
  offer(target, targetsOf(source.value), before.target);
  changed();
}
const ready = start();
