// Error against tolerance, and registers across toolchains.

// Draws at the frame's real width, so that text keeps its size on a phone.
function responsive(draw) {
  const frame = h("div.plot");
  let width = 0;
  const redraw = () => width > 0 && replace(frame, draw(width));
  new ResizeObserver(() => {
    if (frame.clientWidth === width) return;
    width = frame.clientWidth;
    requestAnimationFrame(redraw);
  }).observe(frame);
  return [frame, redraw];
}

const ratioText = (ratio) => (ratio === null ? "no figure" : `${Number(ratio.toPrecision(2))}×`);

function errorPlot() {
  const [LOW, HIGH] = [-4, 2];
  // Zero and all that is off the scale stand at its ends.
  const scale = (width) => (ratio) => {
    const power = Math.min(HIGH, Math.max(LOW, Math.log10(ratio ?? Infinity)));
    return 24 + ((power - LOW) / (HIGH - LOW)) * (width - 48);
  };
  const powers = Array.from({ length: HIGH - LOW + 1 }, (_, i) => Number(`1e${LOW + i}`));
  const [axis] = responsive((width) => {
    const ends = { 0: "≤", [powers.length - 1]: "≥" };
    const label = (ratio, i) =>
      (width > 420 || i % 2 === 0) &&
      svg(
        "text",
        { x: scale(width)(ratio), y: 14, "text-anchor": "middle", class: ratio === 1 && "strong" },
        ratio === 1 ? "tolerance" : `${ends[i] ?? ""}${ratio}`,
      );
    return svg("svg", { width, height: 20, "aria-hidden": "true" }, powers.map(label));
  });

  const row = ({ kernel, executor, cases }) => {
    const size = ([, ratio]) => ratio ?? Number.MAX_VALUE;
    const sorted = [...cases].sort((a, b) => a[2] - b[2] || size(a) - size(b));
    const [name, ratio, , at] = sorted.at(-1);
    const failures = cases.filter(([, , failed]) => failed).length;
    const summary = `${count(cases.length, "case")}${failures ? `, ${failures} failed` : ""}`;
    const [strip] = responsive((width) => {
      const x = scale(width);
      const rule = (r) =>
        svg("line", { x1: x(r), x2: x(r), y2: 52, class: r === 1 ? "limit" : "rule" });
      const point = ([name, ratio, failed, at], i) => {
        const [cx, cy] = [x(ratio), sorted.length === 1 ? 26 : 10 + ((i * 0.618) % 1) * 32];
        const onclick = () => openCell(cells[at]);
        const title = svg("title", {}, `${name}: ${ratioText(ratio)} in ${cellName(cells[at])}`);
        const cross = `M${cx - 4} ${cy - 4}l8 8m0 -8l-8 8`;
        return failed
          ? svg("path", { d: cross, class: "over", onclick }, title)
          : svg("circle", { cx, cy, r: 3, class: "under", onclick }, title);
      };
      const label = `${kernel} on ${executor}: ${summary}, the worst at ${ratioText(ratio)}`;
      const attributes = { width, height: 52, role: "img", "aria-label": label };
      return svg("svg", attributes, powers.map(rule), sorted.map(point));
    });
    const worst = { onclick: () => openCell(cells[at]), title: name };
    return h(
      "div.strip",
      {},
      h("div.text", {}, h("b", {}, kernel), ` on ${executor}`, h("small", {}, summary)),
      strip,
      h("button.link", worst, `worst ${ratioText(ratio)}`),
    );
  };
  return [
    h("p.muted", {}, "Each mark is a case at its worst cell: a dot passed, and a cross failed."),
    h("div.strip.axis", {}, h("span"), axis),
    pagedList("div", run.errors, 16, row),
  ];
}

// A line is told from the others by its marker as well as its colour.
const MARKERS = ["●", "■", "▲", "◆", "▼"];

function registerPlot() {
  let [chart, words, kernels] = [run.registers[0], [], []];
  const [plot, redraw] = responsive((width) => registerLines(width, chart, kernels));
  const table = h("div");
  const update = () => {
    const spread = ({ uses }) => {
      const all = uses.filter(Boolean).map(([registers]) => registers);
      return Math.max(...all) - Math.min(...all);
    };
    const most = ({ uses }, i) => Math.max(...uses.map((use) => use?.[i] ?? 0));
    kernels = chart.kernels
      .filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)))
      .sort((a, b) => most(b, 1) - most(a, 1) || spread(b) - spread(a) || most(b, 0) - most(a, 0));
    replace(table, registerTable(chart, kernels));
    redraw();
  };
  update();
  const pick = choice("architecture", run.registers.map(({ arch }, i) => [i, arch]), (i) => {
    chart = run.registers[i];
    update();
  });
  const find = search("Search kernels", (typed) => {
    words = typed;
    update();
  });
  const about = "Registers a thread. The kernels that spill or change most come first, and are drawn.";
  return [h("p.muted", {}, about), h("div.controls", {}, pick, find), plot, table];
}

function registerLines(width, { toolkits, arch }, kernels) {
  const drawn = kernels.slice(0, MARKERS.length);
  const highest = Math.max(1, ...drawn.flatMap(({ uses }) => uses.map((use) => use?.[0] ?? 0)));
  const step = Math.max(8, 2 ** Math.ceil(Math.log2(highest / 5)));
  const ticks = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, i) => i * step);
  const x = (i) => 36 + ((i + 0.5) / toolkits.length) * (width - 36);
  const y = (registers) => 200 - (registers / ticks.at(-1)) * 188;
  const every = Math.ceil((toolkits.length * 105) / (width - 36));
  const tick = (at) => [
    svg("line", { x1: 36, x2: width, y1: y(at), y2: y(at), class: "rule" }),
    svg("text", { x: 28, y: y(at) + 4, "text-anchor": "end" }, at),
  ];
  const name = (text, i) =>
    i % every === Math.floor((every - 1) / 2) &&
    svg("text", { x: x(i), y: 220, "text-anchor": "middle" }, text);
  const line = ({ name, uses }, n) => {
    const points = uses.flatMap((use, i) => (use ? [[x(i), y(use[0]), use[0]]] : []));
    const marker = ([x, y, registers]) =>
      svg(
        "text",
        { x, y: y + 4, "text-anchor": "middle" },
        MARKERS[n],
        svg("title", {}, `${name}: ${registers}`),
      );
    const path = svg("polyline", { points: points.map(([x, y]) => `${x},${y}`).join(" ") });
    return svg("g", { class: `series series-${n}` }, path, points.map(marker));
  };
  const label = `Registers on ${arch} by toolkit. The table below has the figures.`;
  const attributes = { width, height: 230, role: "img", "aria-label": label };
  return svg("svg", attributes, ticks.map(tick), toolkits.map(name), drawn.map(line));
}

function registerTable({ toolkits }, kernels) {
  const figure = (use, i, uses) => {
    if (!use) return h("td.muted", {}, "–");
    const [registers, spills, shared, scratch] = use;
    const change = uses[i - 1] ? registers - uses[i - 1][0] : 0;
    return h(
      "td",
      { title: `${spills} B spilled, ${shared} B shared, ${scratch} B scratch` },
      change !== 0 && h("span.muted", {}, `(${change > 0 ? "+" : "−"}${Math.abs(change)}) `),
      registers,
      spills > 0 && h("small.spill", {}, `spills ${spills} B`),
    );
  };
  const row = (kernel) => {
    const n = kernels.indexOf(kernel);
    const marker = h(`span.marker.series-${n}`, { "aria-hidden": "true" }, MARKERS[n]);
    const name = h("th", { scope: "row", title: kernel.unit }, marker, h("code", {}, kernel.name));
    return h("tr", {}, name, kernel.uses.map(figure));
  };
  const [body, more] = pagedList("tbody", kernels, 8, row);
  const head = ["kernel", ...toolkits].map((text) => h("th.muted", { scope: "col" }, text));
  const table = h("table.figures", {}, h("thead", {}, h("tr", {}, head)), body);
  return [h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Registers" }, table), more];
}
