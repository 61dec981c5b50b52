// What the other scripts share. front_end.py joins them into one module, so they need no imports.

// Children that are strings become text nodes. Nothing in this front end is ever parsed as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const box = (className, ...children) => element("div", { className }, ...children);
const span = (className, ...children) => element("span", { className }, ...children);
const button = (label, title, onclick) => element("button", { type: "button", title, onclick }, label);
const field = (label, control) => element("label", {}, span("m3-label", label), control);
const grouped = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join("  ·  ");
const clamped = (value, low, high) => Math.max(Math.min(value, high), low);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const nextFrame = () => new Promise(requestAnimationFrame);

function textInput(name, placeholder, onText) {
  const input = element("input", { type: "text", name, placeholder, spellcheck: false, autocomplete: "off" });
  let edited = false;
  const commit = () => {
    if (edited) onText(input.value);
    edited = false;
  };
  // In JupyterLab, Enter causes no change event.
  const onkeyup = ({ key }) => key === "Enter" && commit();
  return Object.assign(input, { oninput: () => (edited = true), onchange: commit, onkeyup });
}

// A screen reader says what is put in it.
const noticeBox = () => Object.assign(box("m3-notice"), { role: "status" });

function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function setOptions(select, names, chosen) {
  const listed = names.includes(chosen) || chosen == null ? names : [chosen, ...names];
  if (listed.length !== select.length || listed.some((name, at) => select.options[at].value !== name)) {
    select.replaceChildren(...listed.map((name) => new Option(name, name)));
  }
  if (chosen != null && select.value !== chosen) select.value = chosen;
}

// Only commas divide, because a symbol may hold a space.
function symbolsIn(text) {
  const names = text.split(",").map((name) => name.trim()).filter(Boolean);
  return names.length ? names : null;
}

function unknownSymbolsText(names) {
  return names.length ? `The lake has never held ${names.join(", ")}.` : "";
}

const LEADING_COLUMNS = [
  "time", "symbol", "side", "order_qty", "price", "size", "ord_status", "last_shares", "last_px", "cum_qty",
  "leaves_qty", "avg_px", "ord_type", "time_in_force", "bid_size", "bid", "ask", "ask_size", "exchange", "account",
  "trader",
];

function inDeskOrder(columns) {
  const rank = ({ name }) => (LEADING_COLUMNS.includes(name) ? LEADING_COLUMNS.indexOf(name) : LEADING_COLUMNS.length);
  return [...columns].sort((one, other) => rank(one) - rank(other));
}

const TONES = new Map([
  ["side", new Map([["Buy", "m3-up"], ["Sell", "m3-down"], ["Sell short", "m3-down"]])],
  ["ord_status", new Map([
    ["Filled", "m3-up"], ["Partially filled", "m3-amber"], ["Rejected", "m3-down"], ["Canceled", "m3-dim"],
  ])],
]);

// Gives a function that waits until `target` is on screen, so that a view that nobody sees costs nothing.
function visibilityOf(target) {
  let show;
  let shown = new Promise((resolve) => (show = resolve));
  new IntersectionObserver((entries) => {
    if (entries.at(-1).isIntersecting) {
      show?.();
      show = null;
    } else if (!show) {
      shown = new Promise((resolve) => (show = resolve));
    }
  }).observe(target);
  return () => shown;
}

// Tells tests and benchmarks that the next frame will show a reply.
function announce(target, name, detail) {
  target.dispatchEvent(new CustomEvent(`m3lake:${name}`, { detail, bubbles: true }));
}
