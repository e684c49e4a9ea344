// Keeps a page current. The server renders everything: this asks for the page again, and changes only
// what differs, so that focus, selections and half-filled forms stay. Every page works without it.

const pollMS = 4000;
const keptCalls = 8;
const keptCharacters = 20000;

const edited = new WeakSet();
addEventListener("input", event => event.target.form && edited.add(event.target.form));

const formsIn = element => (element.matches("form") ? [element] : [...element.querySelectorAll("form")]);
const inUse = node =>
  node instanceof Element && (node.contains(document.activeElement) || formsIn(node).some(form => edited.has(form)));
// Not element.id: in a form, a control named "id" hides that.
const keyOf = node => (node instanceof Element && node.getAttribute("id")) || "";

function patch(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-own") || (old.matches("form") && inUse(old))) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, fresh);
}

// Children pair up by id, or else by position. One that is in use is never moved, which would drop its
// focus, and if it has an id it stays even when the server no longer has it.
function patchChildren(old, fresh) {
  const keyed = new Map([...old.children].filter(keyOf).map(child => [keyOf(child), child]));
  const wanted = new Set([...fresh.children].map(keyOf));
  let at = old.firstChild;
  const pass = () => {
    const node = at;
    at = at.nextSibling;
    if (!keyOf(node) || !inUse(node)) node.remove();
    else if (!wanted.has(keyOf(node))) node.classList.add("gone");
  };
  for (const child of [...fresh.childNodes]) {
    while (at && keyOf(at) && !wanted.has(keyOf(at))) pass();
    const key = keyOf(child);
    const twin = key ? keyed.get(key) : at && !keyOf(at) && at.nodeName === child.nodeName && at;
    if (!twin) {
      old.insertBefore(child, at);
      continue;
    }
    if (!twin.parentNode) old.insertBefore(twin, at);
    else if (at && (at === twin || at.compareDocumentPosition(twin) & Node.DOCUMENT_POSITION_FOLLOWING)) {
      while (at !== twin) pass();
      at = at.nextSibling;
    }
    patch(twin, child);
  }
  while (at) pass();
}

let timer, busy, again, stream;

async function refresh() {
  if ((again = busy) || document.hidden) return;
  busy = true;
  clearTimeout(timer);
  const began = performance.now();
  let trouble = "";
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) patch(document.body, page.body);
    else if (response.status === 401) trouble = "Reload to sign in again.";
    else trouble = page.querySelector("[role=alert]")?.textContent ?? response.statusText;
  } catch {
    trouble = "Stagebell does not answer.";
  }
  const notice = trouble && `This page is not up to date. ${trouble}`;
  const offline = document.getElementById("offline");
  if (offline.textContent !== notice) offline.textContent = notice;
  listen();
  // A busy run always has news: leave the coordinator most of its time.
  await new Promise(done => setTimeout(done, Math.min(Math.max(200, 3 * (performance.now() - began)), pollMS)));
  busy = false;
  timer = setTimeout(refresh, again ? 0 : pollMS);
}

// A browser allows a host only a few connections, so a hidden tab holds none.
function listen() {
  const url = !document.hidden && document.body.dataset.stream;
  if (!url || stream?.readyState === EventSource.CLOSED) {
    stream?.close();
    stream = null;
  }
  if (url && !stream) {
    stream = new EventSource(url);
    stream.addEventListener("moved", event => {
      const closed = JSON.parse(event.data);
      if (closed) unfinished.delete(callOf(closed));
      refresh();
    });
    for (const type of ["token", "reset"]) stream.addEventListener(type, event => showToken(JSON.parse(event.data)));
    stream.addEventListener("open", () => {
      unfinished.forEach(dropOutput); // they may have been withdrawn meanwhile; if not, a reset brings them back
      document.documentElement.dataset.listening = "";
    });
  }
}

const outputs = new Map();
const unfinished = new Set();
const callOf = token => `${token.run} ${token.call}`;

function dropOutput(call) {
  outputs.get(call)?.parentNode.remove();
  outputs.delete(call);
  unfinished.delete(call);
  document.getElementById("tokens").hidden = outputs.size === 0;
}

function showToken(token) {
  const section = document.getElementById("tokens");
  const call = callOf(token);
  if (token.type === "reset" && !token.text) return dropOutput(call);
  unfinished.add(call);
  if (!outputs.has(call)) {
    const [figure, caption, text] = ["figure", "figcaption", "pre"].map(name => document.createElement(name));
    caption.textContent = `${token.agent} · ${token.state}`;
    text.tabIndex = 0;
    text.append(new Text());
    figure.append(caption, text);
    section.append(figure);
    outputs.set(call, text);
  }
  if (outputs.size > keptCalls) dropOutput(outputs.keys().next().value);
  section.hidden = false;
  const text = outputs.get(call);
  const following = text.scrollHeight - text.scrollTop - text.clientHeight < 8;
  if (token.type === "reset") text.firstChild.data = "";
  text.firstChild.appendData(token.text);
  text.firstChild.deleteData(0, Math.max(text.firstChild.length - keptCharacters, 0));
  if (following) text.scrollTop = text.scrollHeight;
}

// The URL that serve logs has the token in its fragment.
function signIn() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname + location.search);
  const login = document.forms.login;
  if (login) {
    login.elements.token.value = token;
    login.submit();
  }
}

// A graph that is wider than its box begins at the state that matters.
for (const box of document.querySelectorAll(".graph")) {
  const middle = element => element.getBoundingClientRect().x + element.getBoundingClientRect().width / 2;
  const centre = () => (box.scrollLeft += middle(box.querySelector(".sb-current") ?? box.firstElementChild) - middle(box));
  new ResizeObserver(centre).observe(box);
}

signIn();
addEventListener("hashchange", signIn);
if ("live" in document.body.dataset) {
  listen();
  timer = setTimeout(refresh, pollMS);
  document.addEventListener("visibilitychange", () => (document.hidden ? listen() : refresh()));
}
