// Plots whose axis and lines the reader chooses, and the comparison of designs.
// A dimension has a `name`, and `values` that are pairs of a value and its text.

const titleOf = ({ name }) => name.replaceAll("_", " ");

// Fills the element with menus for the two, and returns the reader's choice, or else the first ones.
function chooseAxes(id, dimensions, chosen, choose) {
  const x = dimensions.find(({ name }) => name === chosen.x) ?? dimensions[0];
  const others = dimensions.filter((dimension) => dimension !== x);
  const lines = others.find(({ name }) => name === chosen.lines) ?? others.at(-1);
  const options = (listed) => listed.map((dimension) => [dimension.name, titleOf(dimension)]);
  fill(id,
    menu(`${id}-x`, "x-axis", options(dimensions), x.name, (name) => choose({ ...chosen, x: name })),
    lines && menu(`${id}-lines`, "lines", options(others), lines.name, (name) => choose({ ...chosen, lines: name })));
  return { x, lines };
}

// Numbers ascend on a logarithmic axis. Names stand side by side.
function axisOf(dimension) {
  const numeric = dimension.name !== "platform" && dimension.values.every(([value]) => Number(value) >= 0);
  const pairs = numeric ? dimension.values.toSorted(([a], [b]) => a - b) : dimension.values;
  const keys = pairs.map(([value]) => value);
  const values = numeric ? keys.map(Number) : keys.map((_, at) => 2 ** at);
  return { title: titleOf(dimension), keys, values, texts: pairs.map(([, text]) => plain(text)) };
}

const lineStyle = (at) => content.lineStyles[at % content.lineStyles.length];

function showExplorer(view, visible, chosen, choose) {
  const { panel, row, column } = view;
  const dimensions = [
    ...content.dimensions.filter(({ name, values }) => values.length > 1 && name in panel.place).toReversed(),
    { name: "nodes", values: panel.nodes.map((nodes) => [nodes, String(nodes)]) },
    ...(isSized(panel) ? [{ name: "size", values: panel.sizes.map((size, at) => [size, panel.sizeTexts[at]]) }] : []),
    { name: "algorithm", values: visible.map((at) => [panel.labels[at], panel.labels[at]]) },
  ];
  const { x, lines } = chooseAxes("explorer-controls", dimensions, chosen, choose);
  const panels = content.panels.filter(({ collective }) => collective === panel.collective);
  const seconds = (changes) => {
    const point = { ...panel.place, nodes: panel.nodes[row], size: panel.sizes[column], ...changes };
    const found = panels.find(({ place }) => Object.entries(place).every(([name, value]) => point[name] === value));
    const cell = found && [found.nodes.indexOf(point.nodes), found.sizes.indexOf(point.size)];
    if (!cell || cell.includes(-1)) return null;
    const winner = found.decisions[state.library]?.winner[cell[0]][cell[1]];
    return secondsAt(found, point.algorithm ? found.labels.indexOf(point.algorithm) : winner, ...cell);
  };
  const axis = axisOf(x);
  const curves = lines.values.map(([value, name], at) => ({
    name,
    ...(lines.name === "algorithm" ? content.styles[value] : lineStyle(at)),
    value: (along) => seconds({ [x.name]: axis.keys[along], [lines.name]: value }),
  }));
  const title = [x, lines].some(({ name }) => name === "algorithm") ? "time" : "time of the fastest algorithm";
  fill("explorer-legend", curves.map((curve) => element("span", {}, swatch(curve), curve.name)));
  drawSeries("explorer", curves, axis, { title, text: timeText });
}

function showComparison(chosen, choose) {
  const rankings = content.rankings.map(({ workload, title }, at) => [at, `${workload}, ${title}`]);
  const ranking = content.rankings[chosen.ranking];
  const chooseRanking = (at) => choose({ ...chosen, ranking: at });
  fill("ranking-controls", menu("choose-ranking", "for", rankings, chosen.ranking, chooseRanking));
  const listings = ranking.listings.map(({ title, rows: [titles, ...rows], numbers, finding }) => [
    element("h3", {}, title),
    table(titles.map((text, at) => (numbers.includes(at) ? ">" : " ") + text), rows),
    finding && soft(finding),
  ]);
  fill("designs", listings[0], ranking.notes.map((note) => soft(prose(note))));
  fill("settings", listings.slice(1).flat());
  const { x, lines } = chooseAxes("design-controls", ranking.dimensions.toReversed(), chosen, choose);
  const axis = axisOf(x);
  const curves = (lines?.values ?? [[null, "all"]]).flatMap(([value, name], at) => {
    const mean = (field) => (along) => {
      const isHere = ({ place }) => place[x.name] === axis.keys[along] && (!lines || place[lines.name] === value);
      const logs = ranking.designs.filter(isHere).map((design) => Math.log(design[field]));
      return Math.exp(logs.reduce((sum, log) => sum + log, 0) / logs.length);
    };
    const style = lineStyle(at);
    return [
      { ...style, name, dash: "solid", value: mean("seconds") },
      { ...style, name: `${name}, default`, dash: "dash", value: mean("defaultSeconds") },
    ];
  });
  const tuned = curves.filter(({ dash }) => dash === "solid");
  fill("design-legend", lines ? tuned.map((curve) => element("span", {}, swatch(curve), curve.name)) : []);
  drawSeries("design-lines", curves, axis, { title: "time", text: timeText });
}
