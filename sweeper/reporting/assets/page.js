// What the reader has chosen, and the controls that change it. Only what is chosen is drawn, however large the sweep.

const tabs = [...content.collectives, ...(content.replays.length ? ["workloads"] : [])];
if (content.rankings.length) tabs.push("compare");
const state = {
  library: content.tables[0]?.library ?? content.libraries[0]?.name,
  place: {
    ...Object.fromEntries(content.dimensions.map(({ name, values }) => [name, values[0][0]])),
    ...(content.tables[0] ?? content.panels[0] ?? content.replays[0])?.place,
  },
  tab: tabs[0],
  nodes: null,
  size: null,
  lines: new Map(), // Whether to draw a label, where the reader has said so.
  explorer: {}, // The dimensions of its `x` and its `lines`.
  comparison: { ranking: 0 },
};

// A collective without some dimension, such as the root, is at all its values.
const isHere = ({ place }) => Object.entries(place).every(([name, value]) => state.place[name] === value);

function change(changes) {
  Object.assign(state, changes);
  const focused = document.activeElement.id;
  showTop();
  showTab();
  byId(focused)?.focus({ preventScroll: true });
}

const currentSelection = () => content.tables.find((found) => found.library === state.library && isHere(found));

function currentView() {
  const panel = content.panels.find((found) => found.collective === state.tab && isHere(found));
  const decisions = panel?.decisions[state.library];
  if (!decisions) return null;
  const find = (values, value, otherwise) => (values.includes(value) ? values.indexOf(value) : otherwise);
  const [row, column] = decisions.highlight;
  const cell = { row: find(panel.nodes, state.nodes, row), column: find(panel.sizes, state.size, column) };
  return { panel, decisions, derived: currentSelection()?.collectives[state.tab], ...cell };
}

function chooseCell(row, column) {
  const { panel } = currentView();
  change({ nodes: panel.nodes[row], size: panel.sizes[column] });
}

function showControls() {
  const libraries = content.libraries.map(({ name, title }) => [name, title]);
  const library = menu("choose-library", "library", libraries, state.library, (library) => change({ library }));
  fill("controls", libraries.length > 0 && library, content.dimensions.map(({ name, values }) => {
    const move = (value) => change({ place: { ...state.place, [name]: value } });
    return menu(`choose-${name}`, name.replaceAll("_", " "), values, state.place[name], move);
  }));
  fill("tabs", tabs.map((tab) => {
    const properties = { id: `tab-${tab}`, role: "tab", ariaSelected: String(tab === state.tab) };
    return element("button", { ...properties, onclick: () => change({ tab }) }, tab);
  }));
}

function showCurves(view) {
  const { panel, decisions, row, column } = view;
  const isDrawn = (at) => state.lines.get(panel.labels[at]) ?? decisions.featured.includes(at);
  const order = [...new Set([...decisions.featured, ...decisions.shown])];
  const nodes = panel.nodes.map((count, at) => [at, String(count)]);
  const sizes = panel.sizeTexts.map((text, at) => [at, text]);
  fill("cell-controls",
    menu("cell-nodes", "nodes", nodes, row, (at) => chooseCell(at, column)),
    isSized(panel) && menu("cell-size", "size", sizes, column, (at) => chooseCell(row, at)));
  fill("lines-legend", order.map((at) => {
    const onclick = () => change({ lines: state.lines.set(panel.labels[at], !isDrawn(at)) });
    return element("button", { id: `line-${at}`, ariaPressed: String(isDrawn(at)), onclick }, named(panel.labels[at]));
  }));
  drawCurves(view, decisions.layers.filter(isDrawn));
  showRanking(view);
  showExplorer(view, decisions.layers.filter(isDrawn), state.explorer, (explorer) => change({ explorer }));
}

function showCollective(view, selection) {
  drawMaps(view);
  for (const map of ["decision", "gain"].map(byId)) {
    map.removeAllListeners?.("plotly_click");
    map.on?.("plotly_click", ({ points: [{ x, y }] }) => chooseCell(y, x));
  }
  showCurves(view);
  const { derived } = view;
  byId("close-calls").hidden = byId("rules").hidden = !derived;
  byId("doubt").hidden = !derived?.doubts.length;
  if (!derived) return;
  showDoubts(derived);
  showCloseCalls(view, derived, (row, column) => {
    chooseCell(row, column);
    byId("ranking").scrollIntoView({ block: "center" });
  });
  showRules(selection, derived);
}

function showTop() {
  showControls();
  showSummary(currentSelection(), (tab) => change({ tab }));
  byId("summary").hidden = !content.collectives.length;
}

function showTab() {
  const view = currentView();
  const replays = state.tab === "workloads" && content.replays.find(isHere);
  byId("collective").hidden = !view;
  byId("workloads").hidden = !replays;
  byId("compare").hidden = state.tab !== "compare";
  byId("nothing").hidden = Boolean(view || replays || state.tab === "compare");
  if (state.tab === "compare") showComparison(state.comparison, (comparison) => change({ comparison }));
  if (view) showCollective(view, currentSelection());
  if (replays) showReplays(replays);
}

fill("warnings", content.warnings.map((text) => element("p", { className: "warning" }, text)));
showTop();
showProvenance();
addEventListener("resize", () => window.Plotly && currentView() && drawMaps(currentView()));
