// The parts of the page that are text. `selection` is the table for the chosen library and place, if there is one.

function showSummary(selection, openTab) {
  if (!selection) {
    return fill("summary", element("p", { className: "headline" }, "No selection table"),
      soft("No algorithm that a rule can name has a valid time here."));
  }
  const { score, ruleCount, commands } = selection;
  const owner = selection.library === "any" ? selection.default : `a plain run of ${selection.gainOver}`;
  const headline = score.gain === null
    ? [element("strong", {}, counted(ruleCount, "rule")), `for ${selection.title}`]
    : [element("strong", {}, times(score.gain)), `predicted gain over ${owner}`];
  const basis = score.gain === null
    ? `They choose among the swept algorithms. The gain is unknown without a time of ${selection.default}.`
    : `The geometric mean over ${counted(score.cells, "call")} of the sweep, with ${counted(ruleCount, "rule")}; ` +
      `${times(score.most_gain)} at most. An application gains as far as it spends its time in such calls.`;
  const entries = Object.entries(selection.collectives);
  const most = Math.max(1.25, ...entries.map(([, derived]) => derived.score.gain));
  const width = (gain) => Math.max(0, (90 * (gain - 1)) / (most - 1));
  const meter = (gain) => element("span", { className: "meter", style: `width:${width(gain)}px` });
  const rows = entries.map(([name, { score, ruleCount }]) => [
    link(name, () => openTab(name)),
    element("span", {}, times(score.gain), meter(score.gain)),
    times(score.most_gain),
    String(ruleCount),
    percent(score.worst_regret),
  ]);
  const unusable = ruleCount
    ? "No library loads a table of mixed algorithms. Choose one library, or sweep one, for its tuning file."
    : `There is nothing to apply: no rule safely gains ${percent(selection.minGain)} over a plain run.`;
  const apply = commands.length ? [element("h3", {}, "Apply it"), command(commands)] : soft(unusable);
  const beside = rows.length > 6; // A long table leaves room for the commands, and would push them down.
  fill("summary",
    element("div", { className: "pair" },
      element("div", {}, element("p", { className: "headline" }, headline), soft(basis), beside && apply),
      table(["collective", "gain", ">at most", ">rules", ">worst regret"], rows)),
    !beside && apply,
    selection.notes.map((note) => soft(prose(note))));
}

function showRanking(view) {
  const { panel, decisions, row, column } = view;
  const seconds = (at) => secondsAt(panel, at, row, column);
  const winner = decisions.winner[row][column];
  const order = ranked(view, row, column);
  const rows = order.map((at) => {
    const status = panel.status[at][row][column];
    const why = whyNoTime(panel.collective, status, panel.reason[at][row][column]);
    const unsure = panel.unsureSeconds?.[at][row][column] ?? null;
    if (unsure !== null) return [[named(panel.labels[at]), soft(why)], `${timeText(unsure)} (unsure)`, "–"];
    if (seconds(at) === null) return [[named(panel.labels[at]), soft(why)], "–", "–"];
    const measured = content.statuses[status] === "measured" ? " (measured)" : "";
    const name = running(panel.labels[at], decisions.dispatched[row][column][at]);
    return [name, timeText(seconds(at)) + measured, winner < 0 ? "–" : times(seconds(at) / seconds(winner) || 1)];
  });
  const rival = [decisions.default, ...order].find((at) => seconds(at) > seconds(winner));
  const pair = [winner, rival].filter((at) => at >= 0).map((at) => content.styles[panel.labels[at]].quoted);
  const size = isSized(panel) ? ` --size ${panel.sizeTexts[column]}` : "";
  const options = `--nodes ${panel.nodes[row]}${size} ${panel.explainOptions}`;
  fill("ranking",
    element("h3", {}, `Ranking at ${cellTitle(view, row, column)}`),
    table(["algorithm", ">time", ">to the fastest"], rows),
    winner >= 0 && command([`collsweep explain ${panel.collective} ${pair.join(" ")} ${options}`]));
}

function showCloseCalls(view, derived, openCell) {
  const { panel, decisions } = view;
  const margin = `${100 * content.closeMargin}%`;
  const rows = derived.closeCalls.map((call) => {
    const [row, column] = [panel.nodes.indexOf(call.nodes), panel.sizes.indexOf(call.size)];
    const cell = link(cellTitle(view, row, column), () => openCell(row, column));
    const name = (label) => running(label, decisions.dispatched[row][column][panel.labels.indexOf(label)]);
    return [cell, name(call.chosen), name(call.rival), signed(call.margin)];
  });
  const remark = rows.length
    ? `In ${counted(derived.closeCallCount, "call")} a rival is within ${margin} of the table's choice. ` +
      `The closest are worth measuring; \`${content.planCommand}\` writes the script.`
    : `No rival is within ${margin} of the table's choice.`;
  fill("close-calls", heading("Close calls", remark),
    rows.length > 0 && table(["call", "the table's choice", "rival", ">the rival's time"], rows));
}

function showDoubts({ doubts }) {
  const whole = (fraction) => `${Math.round(100 * fraction)}%`;
  const rows = doubts.map(({ nodes, sizes, error, min_gain, beyond }) =>
    [String(nodes), sizes, whole(error), whole(min_gain), beyond.join(", ") || "–"]);
  const remark = "How far off the platform was on calls like these, while its fit had not seen them. " +
    `\`${content.planCommand}\` measures those in which the table may lose most.`;
  fill("doubt", heading("Doubt", remark),
    table([">nodes", "sizes", ">typical error", ">a rule must gain", "extrapolated in"], rows));
}

function showRules(selection, derived) {
  const rows = derived.rules.map(({ ranks, sizes, label, runs, score }) => [
    ranks,
    sizes,
    running(label, runs),
    [...new Set([times(score?.least_gain), times(score?.most_gain)])].join(" to "),
    score ? percent(score.worst_regret) : "–",
  ]);
  const remark = "As `collsweep select` derives them. Regret is the slowdown against the best algorithm.";
  fill("rules", heading("Rules", remark), table(["ranks", "sizes", "algorithm", ">gain", ">worst regret"], rows));
}

function showReplays(replays) {
  fill("replays-legend", replays.labels.map(named));
  drawReplays(replays);
  const rows = replays.workloads.flatMap((workload, row) => replays.labels.map((label, at) => {
    const seconds = replays.seconds[at][row];
    if (seconds !== null) return [workload, named(label), timeText(seconds), times(replays.slowdown[at][row])];
    const why = whyNoTime("workloads", replays.status[at][row], replays.reason[at][row]);
    return [workload, [named(label), soft(why)], "–", "–"];
  }));
  fill("replays-table", table(["workload", "selector", ">time", ">to the fastest"], rows));
}

function showProvenance() {
  const facts = content.provenance.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
  fill("provenance",
    heading("Provenance", "Times are predictions, as good as the description of the platform."),
    element("dl", {}, facts),
    element("details", {}, element("summary", {}, "The experiment"), element("pre", {}, content.config)));
}
