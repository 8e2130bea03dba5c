// The plots. A view is a panel, the decision map of one library in it, and the row and column of the chosen cell.

const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3a4252" };
const AXIS = { gridcolor: "#eceef2", linecolor: "#c5cad4", zeroline: false, automargin: true };

function draw(id, traces, layout, buttons = []) {
  const common = {
    font: FONT,
    showlegend: false,
    margin: { l: 56, r: 12, t: 10, b: 44 },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#8a92a3", font: FONT, align: "left" },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    displayModeBar: buttons.length ? "hover" : false,
    modeBarButtons: buttons.length ? [buttons] : false,
  };
  Plotly.react(id, traces, { ...common, ...layout }, config);
}

// At most `most` of the values, spread evenly on an axis with this `scale`.
function ticks(values, texts, most, scale = Number) {
  const room = (scale(values.at(-1)) - scale(values[0])) / Math.max(most - 1, 1);
  const kept = [0];
  values.forEach((value, at) => at && scale(value) - scale(values[kept.at(-1)]) >= room && kept.push(at));
  return { tickvals: kept.map((at) => values[at]), ticktext: kept.map((at) => texts[at]) };
}

const isSized = (panel) => panel.collective !== "barrier";

function cellTitle({ panel }, row, column) {
  const nodes = counted(panel.nodes[row], "node");
  return isSized(panel) ? `${panel.sizeTexts[column]} on ${nodes}` : nodes;
}

// Null without a valid time, or without a label: a cell may have no winner, and a library no default.
const secondsAt = (panel, label, row, column) => panel.seconds[label]?.[row][column] ?? null;

// The labels of a cell from the fastest to the slowest, then those without a time.
function ranked({ panel, decisions }, row, column) {
  const seconds = (at) => secondsAt(panel, at, row, column) ?? Number.MAX_VALUE;
  const wins = (at) => at === decisions.winner[row][column];
  return [...decisions.shown].sort((a, b) => seconds(a) - seconds(b) || wins(b) - wins(a));
}

const choiceAt = ({ panel, derived }, row, column) => derived?.choices[`${panel.nodes[row]} ${panel.sizes[column]}`];

function cellHover(view, row, column) {
  const { panel, decisions } = view;
  const seconds = (at) => secondsAt(panel, at, row, column);
  const entry = (role, at) => `${role}: ${plain(panel.labels[at])}, ${timeText(seconds(at))}`;
  const winner = decisions.winner[row][column];
  const nobody = decisions.shown.some((at) => seconds(at) !== null) ? "undecided" : "no valid time";
  const lines = [`<b>${cellTitle(view, row, column)}</b>`, winner < 0 ? nobody : entry("fastest", winner)];
  const next = ranked(view, row, column).find((at) => seconds(at) > seconds(winner));
  if (winner >= 0 && next !== undefined) lines.push(entry("next", next));
  const choice = choiceAt(view, row, column);
  if (choice) {
    const [label, time, gain] = choice;
    lines.push(`table: ${plain(label ?? "no rule")}, ${timeText(time)}`, `gain over a plain run: ${times(gain)}`);
  }
  const status = (at) => content.statuses[panel.status[at][row][column]];
  const open = decisions.shown.filter((at) => ["pending", "failed"].includes(status(at)));
  if (open.length) lines.push(`${counted(open.length, "algorithm")} pending or failed`);
  const unsure = decisions.shown.filter((at) => status(at) === "unsure");
  if (unsure.length) lines.push(`${counted(unsure.length, "algorithm")} unsure`);
  return lines.join("<br>");
}

// `look(row, column)` gives a cell's colour, ink and code, or nothing.
function drawMap(id, view, look, hovers) {
  const { panel } = view;
  const [rows, columns] = [indices(panel.nodes), indices(panel.sizes)];
  const looks = rows.map((row) => columns.map((column) => look(row, column)));
  const colours = [...new Set(looks.flat().map((cell) => cell?.colour ?? "#FFFFFF"))];
  const rowHeight = Math.min(30, Math.max(4, 620 / rows.length));
  const width = Math.min(byId(id).parentNode.clientWidth - 44, 90 * columns.length + 170);
  const roomy = rowHeight >= 14 && (width - 70) / columns.length >= 30;
  const gap = roomy ? 2 : 0;
  const cells = {
    type: "heatmap",
    z: looks.map((line) => line.map((cell) => colours.indexOf(cell?.colour ?? "#FFFFFF") + 0.5)),
    zmin: 0,
    zmax: colours.length,
    colorscale: colours.flatMap((colour, at) => [at, at + 1].map((edge) => [edge / colours.length, colour])),
    showscale: false,
    xgap: gap,
    ygap: gap,
    hovertext: hovers,
    hoverinfo: "text",
  };
  const codes = {
    mode: "text",
    x: rows.flatMap(() => columns),
    y: rows.flatMap((row) => columns.map(() => row)),
    text: looks.flat().map((cell) => cell?.code ?? "·"),
    textfont: { size: 11, color: looks.flat().map((cell) => cell?.ink ?? FONT.color) },
    hoverinfo: "skip",
  };
  const frame = (grow, color) => ({
    ...{ x0: view.column - 0.5, x1: view.column + 0.5, y0: view.row - 0.5, y1: view.row + 0.5 },
    line: { color, width: grow },
  });
  const axis = (title, count) => ({ ...AXIS, title: { text: title }, range: [-0.5, count - 0.5], fixedrange: true });
  const bare = { showgrid: false, showline: false, ticks: "", ticklabelstandoff: 3 };
  const sizes = { ...ticks(columns, panel.sizeTexts, (width - 70) / 52), visible: isSized(panel) };
  const height = Math.round(rowHeight * rows.length) + 54;
  byId(id).style.cssText = `height:${height}px;width:${width}px`;
  draw(id, roomy ? [cells, codes] : [cells], {
    width,
    height,
    xaxis: { ...axis("size", columns.length), ...bare, ...sizes },
    yaxis: { ...axis("nodes", rows.length), ...bare, ...ticks(rows, panel.nodes.map(String), height / 16) },
    shapes: [frame(4, "#fff"), frame(2, "#1c2230")],
  });
}

function drawMaps(view) {
  const { panel, decisions } = view;
  const hovers = panel.nodes.map((_, row) => panel.sizes.map((_, column) => cellHover(view, row, column)));
  fill("decision-legend", decisions.winners.map((at) => named(panel.labels[at])));
  drawMap("decision", view, (row, column) => content.styles[panel.labels[decisions.winner[row][column]]], hovers);

  byId("gain-card").hidden = !view.derived?.score.gain;
  if (byId("gain-card").hidden) return;
  const gainLook = (row, column) => {
    const gain = choiceAt(view, row, column)?.[2];
    const look = content.gains.findLast(({ start }) => gain >= start);
    return gain && { ...look, code: gain.toFixed(gain < 9.995 ? 2 : 0) };
  };
  fill("gain-legend", content.gains.map((gain) => element("span", {}, swatch(gain), gain.text)));
  drawMap("gain", view, gainLook, hovers);
}

// Powers of ten, with 2 and 5 between them, or every digit, if the values span few.
function logTicks(values, text) {
  const [low, high] = values.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [Infinity, 0]);
  const steps = high / low > 300 ? [1] : high / low > 6 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 6, 8];
  const tickvals = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high) + 1; power++) {
    tickvals.push(...steps.map((step) => step * 10 ** power));
  }
  const range = values.length ? [Math.log10(low) - 0.1, Math.log10(high) + 0.1] : [0, 1];
  return { type: "log", tickvals, ticktext: tickvals.map(text), range };
}

// `y` has a title, a `value(label, at)` and its `text`.
function drawLines(id, { panel }, visible, x, y) {
  const line = (label) => ({ name: panel.labels[label], value: (at) => y.value(label, at) });
  drawSeries(id, visible.map((label) => ({ ...line(label), ...content.styles[panel.labels[label]] })), x, y);
}

// A curve has a name, a style and a `value(at)`. `x` has the values, their texts and a title.
function drawSeries(id, curves, x, y) {
  // A logarithmic axis has no 0, so an empty message stands a step to the left of the rest.
  const places = x.values.map((value) => value || (x.values[1] ?? 2) / 2);
  const traces = curves.map(({ colour, marker, dash, ...curve }) => {
    const values = x.values.map((_, at) => curve.value(at) || null);
    const name = plain(curve.name);
    return {
      name,
      x: places,
      y: values,
      mode: "lines+markers",
      line: { color: colour, dash, width: 2 },
      marker: { symbol: marker, size: dash === "dash" || places.length > 40 ? 4 : 7 },
      hovertext: values.map((value, at) => value && `<b>${name}</b><br>${x.title} ${x.texts[at]}: ${y.text(value)}`),
      hoverinfo: "text",
    };
  });
  const most = (byId(id).clientWidth - 110) / (10 + 7.5 * Math.max(...x.texts.map((text) => text.length)));
  const drawn = traces.flatMap((trace) => trace.y).filter(Boolean);
  const layout = {
    margin: { l: 72, r: 12, t: 24, b: 44 },
    xaxis: { ...AXIS, title: { text: x.title }, type: "log", ...ticks(places, x.texts, most, Math.log) },
    yaxis: { ...AXIS, title: { text: y.title, standoff: 10 }, ...logTicks(drawn, y.text) },
  };
  draw(id, traces, layout, ["resetScale2d", "toImage"]);
}

function drawCurves(view, visible) {
  const { panel, row, column } = view;
  const sized = isSized(panel);
  const sizes = { title: "size", values: panel.sizes, texts: panel.sizeTexts };
  const nodes = { title: "nodes", values: panel.nodes, texts: panel.nodes.map(String) };
  const time = { title: "time", text: timeText };
  byId("time-box").hidden = byId("bandwidth-box").hidden = !sized;
  if (sized) {
    const seconds = (label, at) => panel.seconds[label][row][at];
    const rate = (label, at) => seconds(label, at) && (panel.sizes[at] * panel.blocks[row]) / seconds(label, at);
    fill("time-title", `Time on ${counted(panel.nodes[row], "node")}`);
    drawLines("time", view, visible, sizes, { ...time, value: seconds });
    fill("bandwidth-title", `Bandwidth on ${counted(panel.nodes[row], "node")}`);
    drawLines("bandwidth", view, visible, sizes, { title: panel.bandwidthTitle, text: rateText, value: rate });
  }
  fill("scaling-title", sized ? `Scaling at ${panel.sizeTexts[column]}` : "Scaling");
  drawLines("scaling", view, visible, nodes, { ...time, value: (label, at) => panel.seconds[label][at][column] });
}

function drawReplays(replays) {
  const rows = indices(replays.workloads);
  const traces = replays.labels.map((label, at) => {
    const texts = replays.seconds[at].map((seconds) => (seconds === null ? "" : timeText(seconds)));
    return {
      type: "bar",
      orientation: "h",
      x: replays.slowdown[at],
      y: rows,
      marker: { color: content.styles[label].colour },
      text: texts.map((text) => `${plain(label)}: ${text}`),
      textposition: "outside",
      cliponaxis: false,
      hovertext: texts.map((text, row) => `<b>${plain(label)}</b><br>${text}, ${times(replays.slowdown[at][row])}`),
      hoverinfo: "text",
    };
  });
  const longest = Math.max(1, ...replays.slowdown.flat());
  const fixed = { ...AXIS, fixedrange: true };
  const names = { tickvals: rows, ticktext: replays.workloads.map(plain), ticklabelstandoff: 8 };
  const height = rows.length * (22 * traces.length + 24) + 60;
  byId("replays").style.height = `${height}px`;
  draw("replays", traces, {
    height,
    xaxis: { ...fixed, title: { text: "time over the fastest" }, ticksuffix: "×", range: [0, 1.35 * longest] },
    yaxis: { ...fixed, ...names, autorange: "reversed", showgrid: false },
  });
}
