// Marks a word and its counterparts. Ranges do that without an element for each word, of which a
// long text would have too many to stay quick.
const LONGEST = 2000; // characters; a text without stops is one sentence, and too slow to mark

export function wordsOf(span) {
  if (span.textContent.length > LONGEST) return [];
  return [...span.textContent.matchAll(/\S+/g)].map(({ 0: word, index }) => {
    const range = new Range();
    range.setStart(span.firstChild, index);
    range.setEnd(span.firstChild, index + word.length);
    return range;
  });
}

export function wordAt(span, { clientX: x, clientY: y }) {
  const holds = (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
  return wordsOf(span).findIndex((word) => [...word.getClientRects()].some(holds));
}

// `spans` are a sentence and its translation, and `side` tells in which of them `word` stands.
export function mark(spans, links, side, word) {
  const words = spans.map(wordsOf);
  const origin = links.find((link) => link[side] === word)?.[0];
  const linked = links.filter(([from]) => from === origin).flatMap(([from, to]) => [words[0][from], words[1][to]]);
  CSS.highlights?.set("word", new Highlight(...[words[side][word], ...linked].filter(Boolean)));
}

export const unmark = () => CSS.highlights?.clear();
