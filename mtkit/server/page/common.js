// Users' text enters the page only through textContent and text nodes, never as HTML.
export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
export const byIds = (ids) => ids.split(" ").map((id) => document.getElementById(id));
export const number = (count) => count.toLocaleString("en");

export function say(element, message, isError = false) {
  if (element.textContent !== message) element.textContent = message; // or it is read out again
  element.classList.toggle("error", isError);
}

const LONGEST_PAUSE = 5000; // milliseconds between two tries
const UNREACHABLE = "The server cannot be reached.";
const PASSING = {
  429: "The server is busy.",
  502: "The server is down (status 502).",
  503: "The server is down (status 503).",
  504: "The server did not answer in time (status 504).",
};

// Gives the server's answer. While trouble may pass, it shows that in `status` and tries again.
export async function call(path, { body, signal, status, read = "json" }) {
  const isFile = body instanceof FormData;
  const headers = { "Content-Type": "application/json" };
  const request = isFile ? { body } : { headers, body: JSON.stringify(body) };
  for (let pause = 500; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    let response;
    try {
      response = await fetch(path, { signal, ...(body && { method: "POST", ...request }) });
      if (response.ok) return await response[read]();
    } catch {
      signal?.throwIfAborted();
      response = null;
    }
    // A file that took too long for a proxy would do so again.
    if (response && (!PASSING[response.status] || (isFile && response.status === 504))) {
      const { error } = await response.json().catch(() => ({}));
      throw new Error(error ?? PASSING[response.status] ?? proxyRefusal(response.status));
    }
    say(status, `${PASSING[response?.status] ?? UNREACHABLE} Trying again…`, true);
    await new Promise((resume) => setTimeout(resume, pause * (0.5 + Math.random() / 2)));
  }
}

const proxyRefusal = (status) => (status === 413
  ? "This is too large for the proxy in front of the server. Split it."
  : `The request failed with status ${status}. Reload the page, or tell the server's owner.`);
