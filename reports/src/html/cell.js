// The panel that shows one cell, or lets one of several be chosen.

const panel = h("dialog", {
  "aria-labelledby": "panel-title",
  onclick: (event) => event.target === panel && panel.close(),
  onclose: () => history.replaceState(null, "", "#"),
});

function showPanel(title, back, ...body) {
  const heading = h("h2", { id: "panel-title", tabindex: -1 }, title);
  const close = h("button", { onclick: () => panel.close() }, "Close");
  replace(panel, h("div.sheet", {}, h("div.top", {}, back, heading, close), body));
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
  heading.focus();
}

function cellButtons(some, axes, step, back) {
  const button = (cell) =>
    h(
      "button",
      { onclick: () => openCell(cell, back) },
      sign(cell.standing),
      h("span", {}, cellName(cell, axes), cell.variants.map((name) => h("small", {}, name))),
      h("span.muted", {}, outcome(cell)),
    );
  return pagedList("ul.choices", some, step, (cell) => h("li", {}, button(cell)));
}

function openCells(some, title) {
  if (some.length === 1) return openCell(some[0]);
  const differs = (axis) => some.some((cell) => cell.at[axis] !== some[0].at[axis]);
  const axes = Object.keys(run.releases).filter(differs);
  const back = () => openCells(some, title);
  const list = cellButtons(worstFirst(some), axes, 100, back);
  showPanel(title, null, h("p.muted", {}, count(some.length, "cell")), list);
}

function openCell(cell, back) {
  const part = (heading, ...body) => [h("h3", {}, heading), body];
  const listed = (heading, lines) =>
    lines.length > 0 && part(heading, h("ul", {}, lines.map((line) => h("li", {}, line))));
  const facts = Object.entries({ ...cell.at, arch: cell.arch.join(" "), time: `${cell.seconds} s` })
    .filter(([, value]) => value)
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  const warnings = cell.diagnostics.map((at) => run.shared[at]).filter((d) => d.severity !== "error");
  const messages = [...faults(cell), ...warnings];
  showPanel(
    cellName(cell),
    back && h("button", { onclick: back }, "Back"),
    h(
      "p.standing",
      {},
      sign(cell.standing),
      h("b", {}, capital(outcome(cell))),
      cell.trend && h("span.tag", {}, cell.trend),
    ),
    cell.reason && h("p.text", {}, cell.reason),
    cell.expected && h("p.text", {}, `Expected to fail: ${cell.expected}`),
    stages(cell),
    h("dl.facts", {}, facts),
    listed("Variants", cell.variants),
    cell.reproduce && part("Reproduce", command(cell.reproduce)),
    messages.length > 0 && part("Diagnostics", pagedList("div", messages, 10, (d) => diagnostic(d))),
    cell.more > 0 && h("p.muted", {}, `${cell.more} more are in report.json.`),
    listed("Modules", cell.modules),
    listed("Numerics", cell.numerics),
    cell.testCounts.length > 0 && part("Tests", testsOfCell(cell)),
    listed("Snapshots to review", cell.pending),
    listed("Notes", cell.notes),
    cell.logFile && part("Log", log(cell)),
  );
  panel.querySelector(".log")?.scrollTo(0, cell.stage ? Number.MAX_SAFE_INTEGER : 0);
  history.replaceState(null, "", `#cell=${encodeURIComponent(cell.id)}`);
}

function stages(cell) {
  const step = ([stage, coverage]) => {
    const stopped = stage === cell.stage;
    const words = !stopped && coverage === "partial" ? `${stage}, in part` : stage;
    const hidden = h("span.unseen", {}, stopped ? " stopped here" : " passed");
    return h("li", {}, sign(stopped ? cell.standing : "pass"), words, hidden);
  };
  return h("ol.stages", { "aria-label": "Stages" }, Object.entries(cell.stages).map(step));
}

function log(cell) {
  // Encoded piece by piece, the link can only be a path below the page's own folder.
  const pieces = cell.logFile.split("/").filter((piece) => piece && piece !== "..");
  const link = h("a", { href: `./${pieces.map(encodeURIComponent).join("/")}` }, cell.logFile);
  return [
    present(cell.log) && h("pre.log", { tabindex: 0, role: "group", "aria-label": "Log" }, cell.log),
    h("p.muted.text", {}, "The file: ", link),
  ];
}

function followLink() {
  const id = new URLSearchParams(location.hash.slice(1)).get("cell");
  const cell = cells.find((cell) => cell.id === id);
  if (cell) openCell(cell);
}
