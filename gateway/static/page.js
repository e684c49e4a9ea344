// Keeps a page current, and what is typed into it. The server renders everything: this asks for the page again, and
// changes only what differs, so that focus, selections and half-filled forms stay. Every page works without it.

const pollMS = 4000;
const patienceMS = 5000; // after which a page says that it may be out of date
const giveUpMS = 60000;
const sendingMS = 15000;
const mostRuns = 50; // with questions on one page, as the server has it
const keptCalls = 8;
const keptCharacters = 20000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (name, properties, ...children) => {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
};

// Drafts. Each topic has one, in this tab alone, which fits only the version of the form that it was typed into.

const edited = new WeakSet();
const stored = (use, otherwise) => {
  try {
    return use() ?? otherwise;
  } catch {
    return otherwise; // storage is full, or turned off
  }
};
const draftOf = form => stored(() => JSON.parse(sessionStorage.getItem(`draft ${form.dataset.topic}`)), {});
const controlsOf = (form, name) => all("[name]", form).filter(control => control.name === name);
const ticks = control => ["radio", "checkbox"].includes(control.type);

function keep(form, name) {
  const { topic, version } = form.dataset;
  const controls = controlsOf(form, name);
  if (name === "who") return stored(() => sessionStorage.setItem("who", controls[0].value));
  const draft = draftOf(form).version === version ? draftOf(form) : { version, values: {} };
  draft.values[name] = ticks(controls[0]) ? controls.filter(box => box.checked).map(box => box.value) : controls[0].value;
  stored(() => sessionStorage.setItem(`draft ${topic}`, JSON.stringify(draft)));
}

function typedIn(target) {
  const form = target.form;
  if (!form) return;
  edited.add(form);
  if (!form.dataset.topic) return;
  if (target.type !== "file") return keep(form, target.name);
  // No storage can hold a file. Its box asks for it again, once the file is lost.
  const box = target.parentNode.nextElementSibling.firstElementChild;
  box.value = target.files[0]?.name ?? "";
  box.checked = box.value !== "";
  box.parentNode.hidden = true;
  keep(form, box.name);
}

addEventListener("input", event => typedIn(event.target));

function touched(control) {
  if (control.options) return control.selectedIndex !== Math.max(0, [...control.options].findIndex(option => option.defaultSelected));
  return ticks(control) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

const restored = new WeakSet();

function restore(form) {
  restored.add(form);
  all("input, textarea, select", form).filter(touched).forEach(typedIn); // before this script had come
  for (const who of controlsOf(form, "who")) who.value ||= stored(() => sessionStorage.getItem("who"), "");
  const { version, values = {} } = draftOf(form);
  if (version !== form.dataset.version) {
    const texts = Object.entries(values).filter(([, value]) => typeof value === "string" && value.trim());
    const earlier = texts.map(([name, text]) => make("pre", { tabIndex: 0 }, `${name.replace(/^field\./, "")}: ${text}`));
    if (earlier.length) form.before(make("div", { className: "earlier" }, make("p", {}, "Before this changed, you had typed:"), ...earlier));
    return;
  }
  edited.add(form);
  for (const [name, value] of Object.entries(values)) {
    for (const control of controlsOf(form, name)) {
      if (name.startsWith("again.")) {
        control.value = control.parentNode.querySelector("b").textContent = value[0] ?? "";
        control.parentNode.hidden = !control.value || controlsOf(form, name.replace("again", "field"))[0].files.length > 0;
      }
      if (ticks(control)) control.checked = value.includes(control.value);
      else (value.includes("\n") ? widen(control) : control).value = value;
      if (value.length) control.closest("details")?.setAttribute("open", "");
    }
  }
}

const restoreAll = () => all("form[data-topic]").filter(form => !restored.has(form)).forEach(restore);

// Signing out ends the drafts of every tab, also of one that hears of it only later.
function forget() {
  const { sent, signedOut } = document.body.dataset;
  if (signedOut !== undefined) localStorage.setItem("signedOut", Date.now());
  const last = localStorage.getItem("signedOut") ?? "";
  if (last !== sessionStorage.getItem("signedOut")) sessionStorage.clear();
  sessionStorage.setItem("signedOut", last);
  sessionStorage.removeItem(`draft ${sent}`);
}

// One line of text becomes a box with Shift+Enter, or when lines are pasted, which it would run together.
function widen(line) {
  if (!line.matches("input[data-text]")) return line;
  const box = make("textarea", { name: line.name, required: line.required, value: line.value });
  box.setSelectionRange(line.selectionStart, line.selectionEnd);
  line.replaceWith(box);
  line.closest("details")?.setAttribute("open", "");
  return box;
}

function insertLines(event, text) {
  if (!event.target.matches?.("input[data-text]")) return;
  event.preventDefault();
  const box = widen(event.target);
  box.focus();
  box.setRangeText(text, box.selectionStart, box.selectionEnd, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

addEventListener("keydown", event => event.key === "Enter" && event.shiftKey && insertLines(event, "\n"));
addEventListener("paste", event => {
  const text = event.clipboardData.getData("text/plain");
  if (/[\r\n]/.test(text.trim())) insertLines(event, text);
});

// The second half of a double click presses no button. On a fast link it comes down on the next page, where it would
// approve a run that nobody has read, or resume what has just been paused.
let clicked = false;
addEventListener("click", event => {
  if (event.detail > 1 && (!clicked || event.target.closest("button"))) event.preventDefault();
  clicked ||= event.detail === 1;
});

// Cards. One that asks a question stays where it is, as it is, for as long as it is in sight or in use.

const questionIn = node => (node instanceof Element && node.matches(".card[id]") && node.querySelector("form [name=basis]")?.form) || null;
const cards = () => all(".card[id]").filter(questionIn);
const isGone = card => card.classList.contains("gone");
const topicOf = card => questionIn(card).dataset.topic;
// A card's id is "answer.RUN.BASIS.QUESTION".
const basisOf = card => keyOf(card).split(".").slice(1, 3).join(".");
const bases = () => new Set(cards().filter(card => !isGone(card)).map(basisOf));

function inSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// The note lies over the buttons, so that nothing moves.
function markGone(card, gone) {
  const form = questionIn(card);
  const successor = cards().find(other => !isGone(other) && other !== card && topicOf(other) === topicOf(card));
  const text = successor ? "This question has changed. " : "The run has moved on, and no longer asks this.";
  const link = successor ? [make("a", { href: `#${keyOf(successor)}` }, "Read it as it is now")] : [];
  const focused = form.querySelector(".send :is(button, input):focus");
  for (const control of all(".send :is(button, input)", form)) control.disabled = gone;
  if (gone) for (const choice of all("[type=radio]", form)) choice.checked = false;
  const note = form.querySelector(".moved");
  if (gone && note?.dataset.successor === keyOf(successor)) return;
  note?.remove();
  if (!gone) return;
  form.querySelector(".send").append(make("p", { className: "moved", role: "status", tabIndex: -1 }, make("span", {}, text, ...link)));
  form.querySelector(".moved").dataset.successor = keyOf(successor);
  if (focused) form.querySelector(".moved").focus({ preventScroll: true });
}

// A table gains and loses no rows under a pointer, unless that has been left lying there.
const aimingMS = 60000;
let aimed, pointedAt;
addEventListener("pointermove", () => (pointedAt = performance.now()));

// update scrolls by as much as it has moved the card that is being read, or the row that is pointed at.
function update(body) {
  const seen = cards().filter(card => inSight(card));
  aimed = performance.now() - pointedAt < aimingMS ? document.querySelector("tbody > tr[id]:hover") : null;
  const read = aimed ?? [":hover", ":focus-within", "[data-steady] > *"].map(state => seen.find(card => card.matches(state))).find(Boolean);
  const top = read?.getBoundingClientRect().top;
  // Outside a list, what is read stands above the card. So the first version stays, to say that this has changed.
  const topics = new Set(all("form[data-topic]", body).map(form => form.dataset.topic));
  held = new Set([...seen, ...cards().filter(card => !card.matches("[data-steady] > *") && topics.delete(topicOf(card)))]);
  for (const row of aimed?.parentNode.children ?? []) held.add(row);
  patch(document.body, body);
  restoreAll();
  for (const card of cards()) markGone(card, isGone(card));
  if (read?.isConnected) scrollBy(0, read.getBoundingClientRect().top - top);
}

// Patching.

let held = new Set();
const formsIn = element => (element.matches("form") ? [element] : all("form", element));
const inUse = node =>
  node instanceof Element &&
  (node.contains(document.activeElement) || formsIn(node).some(form => edited.has(form)) || [...held].some(card => node.contains(card)));
// Not element.id: in a form, a control named "id" hides that.
const keyOf = node => (node instanceof Element && node.getAttribute("id")) || "";

function patch(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const sameForm = old.dataset.version && old.dataset.version === fresh.dataset.version;
  if (old.hasAttribute("data-own") || (old.matches("form") && (sameForm || inUse(old)))) return;
  const opened = name => name === "open"; // which is the reader's to say
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && !opened(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value && !opened(name)) old.setAttribute(name, value);
  (old.hasAttribute("data-steady") || old === aimed?.parentNode ? patchSteady : patchChildren)(old, fresh);
}

// drop spares a node that has an id and is in use.
function drop(node) {
  if (!keyOf(node) || !inUse(node)) node.remove();
  else for (const gone of [node, ...cards().filter(card => node.contains(card))]) gone.classList.add("gone");
}

// A steady list keeps its order, and grows at its end. A template stands for a card that it may keep, but is not sent.
function patchSteady(old, fresh) {
  const wanted = new Map([...fresh.children].map(child => [keyOf(child), child]));
  for (const child of [...old.children]) {
    const twin = wanted.get(keyOf(child));
    if (!twin) drop(child);
    else if (!twin.matches("template")) patch(child, twin);
    wanted.delete(keyOf(child));
  }
  if (old === aimed?.parentNode) return;
  for (const child of wanted.values()) if (!child.matches("template") && (bases().size < mostRuns || bases().has(basisOf(child)))) old.append(child);
}

// Children pair up by id, or else by position. One that is in use is never moved, which would drop its
// focus, and if it has an id it stays even when the server no longer has it.
function patchChildren(old, fresh) {
  const keyed = new Map([...old.children].filter(keyOf).map(child => [keyOf(child), child]));
  const wanted = new Set([...fresh.children].map(keyOf));
  const unwanted = node => keyOf(node) && !wanted.has(keyOf(node));
  const earlier = node => node instanceof Element && node.matches(".earlier");
  let at = old.firstChild;
  const pass = () => {
    const node = at;
    at = at.nextSibling;
    if (unwanted(node)) drop(node);
    else if (!earlier(node) && (!keyOf(node) || !inUse(node))) node.remove();
  };
  for (const child of [...fresh.childNodes]) {
    while (at && (unwanted(at) || earlier(at))) pass();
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

// Asking again.

let timer, busy, again, stream;
let sentAt = -Infinity;

function warn(trouble, ...more) {
  const notice = make("span", {}, ...(trouble ? [`This page is not up to date. ${trouble}`, ...more] : []));
  const offline = document.getElementById("offline");
  if (offline.textContent !== notice.textContent) offline.replaceChildren(...notice.childNodes);
}

async function refresh() {
  if ((again = busy) || document.hidden) return;
  busy = true;
  clearTimeout(timer);
  const began = performance.now();
  const silent = () => warn("Stagebell does not answer.");
  const waiting = setTimeout(silent, patienceMS);
  try {
    const headers = { "Stagebell-Cards": [...bases()].join(" ") };
    const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(giveUpMS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status === 401) warn("You are signed out. ", make("a", { href: location.pathname + location.search }, "Sign in again"));
    else if (!response.ok) warn(`The reply was: ${page.querySelector("[role=alert]")?.textContent ?? response.status}`);
    else warn("");
    // While a form is on its way, the run may have moved on because of it.
    if (response.ok && performance.now() - sentAt > sendingMS) update(page.body);
  } catch {
    silent();
  }
  clearTimeout(waiting);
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
    for (const type of ["token", "reset", "tool"]) stream.addEventListener(type, event => showToken(JSON.parse(event.data)));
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
  if (token.tool) text.previousSibling.textContent = `${token.agent} · ${token.state} · the tool ${token.tool} ${token.phase}`;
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
stored(forget);
restoreAll();
addEventListener("submit", () => (sentAt = performance.now()));
addEventListener("storage", event => event.key === "signedOut" && location.reload());
addEventListener("pageshow", event => event.persisted && location.reload()); // its forms may have been sent since
// Reloading a refused form, or coming back to it, asks for the page and does not send it again.
if (document.querySelector("[data-refused], #unsent:not([hidden])")) history.replaceState(null, "", location.href);
if ("live" in document.body.dataset) {
  listen();
  timer = setTimeout(refresh, pollMS);
  document.addEventListener("visibilitychange", () => (document.hidden ? listen() : refresh()));
}
