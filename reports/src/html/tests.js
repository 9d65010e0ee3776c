// The subject's own tests, one by one: those of the whole run, or of one cell.

// For each status of a test, the standing whose sign it takes, and its word.
const TEST_STATUSES = {
  fail: ["fail", "failed"],
  "not-run": ["notrun", "not run"],
  skipped: ["unsupported", "skipped"],
  pass: ["pass", "passed"],
};

function testRow(test, withCells) {
  const [standing, word] = TEST_STATUSES[test.status];
  const launches = `${test.launches.toLocaleString("en")} launch${test.launches === 1 ? "" : "es"}`;
  const place = test.status !== "pass" && test.file && [test.file, test.line].filter(Boolean);
  return h(
    "li",
    {},
    sign(standing),
    h(
      "div",
      {},
      h("code", {}, test.name),
      h("small", {}, `${word}, ${launches}, ${test.seconds.toFixed(2)} s`),
      test.reason && h("p.message", {}, test.reason),
      place && h("p.place", {}, place.join(":")),
    ),
    withCells && opener(run.shared[test.cells], test.name),
  );
}

// The counts, a list that can be searched, and the kernels that no test launched.
function testList({ testCounts, tests, unlaunched, idle, withCells }) {
  const text = (test) => `${test.name} ${test.reason ?? ""}`.toLowerCase();
  const all = tests.map((test) => [test, text(test)]);
  const [found, results] = [h("span.muted", { role: "status" }), h("div")];
  let [words, status] = [[], ""];
  const draw = () => {
    const some = all
      .filter(([, text]) => words.every((word) => text.includes(word)))
      .map(([test]) => test)
      .filter((test) => !status || test.status === status);
    found.textContent = count(some.length, "result");
    replace(results, pagedList("ul.tests", some, 25, (test) => testRow(test, withCells)));
  };
  draw();
  const statuses = Object.entries(TEST_STATUSES).map(([value, [, word]]) => [value, word]);
  const controls = [
    search("Search tests", (typed) => {
      words = typed;
      draw();
    }),
    choice("status", [["", "all"], ...statuses], (picked) => {
      status = picked;
      draw();
    }),
  ];
  const lines = idle ? [...testCounts, idle] : testCounts;
  return [
    h("ul.details", {}, lines.map((line) => h("li", {}, capital(line)))),
    h("div.controls", {}, controls, found),
    results,
    unlaunched.length > 0 && [
      h("h3", {}, `${count(unlaunched.length, "kernel")} that no test launched`),
      pagedList("ul.unlaunched", unlaunched, 10, (name) => h("li", {}, h("code", {}, name))),
    ],
  ];
}

function testsOfRun() {
  const silent = cells.filter((cell) => cell.launchedNothing).length;
  const idle = silent > 0 && `No test launched a kernel in ${count(silent, "cell")}`;
  return section("tests", "Tests", testList({ ...run, idle, withCells: true }));
}

function testsOfCell(cell) {
  const position = cells.indexOf(cell);
  return testList({
    testCounts: cell.testCounts,
    tests: run.tests.filter((test) => run.shared[test.cells].includes(position)),
    unlaunched: run.shared[cell.unlaunched],
    idle: cell.launchedNothing && "No test launched a kernel",
    withCells: false,
  });
}
