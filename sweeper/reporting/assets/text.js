// Numbers as text, and text as elements. Strings only ever become text nodes, so users' names stay text.

const byId = (id) => document.getElementById(id);
const indices = (list) => list.map((_, at) => at);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const times = (ratio) => (Number.isFinite(ratio) ? `${ratio.toFixed(ratio < 9.995 ? 2 : 1)}×` : "–");
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const signed = (fraction) => (fraction < 0 ? "−" : "+") + percent(Math.abs(fraction));

function scaled(value, units) {
  const rounded = Number(value.toPrecision(4));
  const [scale, unit] = units.find(([least]) => rounded >= least) ?? units.at(-1);
  return `${Number((rounded / scale).toPrecision(4))} ${unit}`;
}
const timeText = (seconds) => scaled(seconds, [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]]);
const rateText = (rate) => scaled(rate, [[1e12, "TB/s"], [1e9, "GB/s"], [1e6, "MB/s"], [1e3, "kB/s"], [1, "B/s"]]);

// Plotly reads its texts as a subset of HTML.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function fill(id, ...children) {
  byId(id).replaceChildren(...children.flat().filter(Boolean));
}

const soft = (...children) => element("p", { className: "soft" }, ...children);
const prose = (text) =>
  text.split(/`(collsweep [^`]*)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));
const heading = (title, remark) => element("h2", {}, title, " ", element("small", {}, prose(remark)));
const link = (text, onclick) => element("button", { onclick }, text);

function swatch({ colour, ink, code }) {
  return element("span", { className: "swatch", style: `background:${colour};color:${ink}` }, code);
}

const named = (label) => element("span", {}, content.styles[label] && swatch(content.styles[label]), label);

const running = (label, runs) => [named(label), runs && element("span", { className: "soft" }, ` runs ${runs}`)];

// Columns whose title starts with ">" are aligned to the right.
function table(titles, rows) {
  const cell = (tag, value, at) => element(tag, { className: titles[at][0] === ">" ? "number" : "" }, value);
  const line = (tag, values) => element("tr", {}, values.map((value, at) => cell(tag, value, at)));
  const head = element("thead", {}, line("th", titles.map((title) => title.replace(/^>/, ""))));
  const body = element("tbody", {}, rows.map((row) => line("td", row)));
  return element("div", { className: "scroll" }, element("table", {}, head, body));
}

function command(lines) {
  // An option is not broken at its hyphens.
  const words = (line) => line.split(/((?<= )--\S+)/).map((part, at) => (at % 2 ? element("span", {}, part) : part));
  const text = element("pre", {}, lines.map((line) => element("div", {}, words(line))));
  const copy = link("Copy", () => {
    getSelection().selectAllChildren(text);
    // Where the browser refuses, the text is at least selected.
    navigator.clipboard?.writeText(lines.join("\n")).then(() => (copy.textContent = "Copied"), () => {});
  });
  return element("div", { className: "command" }, text, copy);
}

// `options` are pairs of a value and its text.
function menu(id, title, options, chosen, choose) {
  const entries = options.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  const onchange = (event) => choose(options[event.target.selectedIndex][0]);
  return element("label", {}, title, element("select", { id, onchange, disabled: options.length < 2 }, entries));
}

function whyNoTime(group, status, reason) {
  return [content.statuses[status], content.reasons[group][reason]].filter(Boolean).join(": ");
}
