"use strict";

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (!("number" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [a, b].map((cell) => Number(cell.dataset.number));
    return isNaN(x) - isNaN(y) || sign * (x - y); // blanks go last either way
  };
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

document.getElementById("scope")?.addEventListener("change", (event) => {
  document.querySelectorAll(".board").forEach((board, index) => {
    board.hidden = index !== event.target.selectedIndex;
  });
});

// A definition is laid out for paper. On a screen it takes the width that there is.
function fitted(figure) {
  const room = figure.clientWidth - 70;
  const spec = JSON.parse(figure.querySelector("script").textContent, (key, value) => {
    if (key !== "legend" || !value?.columns) return value;
    return { ...value, columns: Math.max(1, Math.floor(value.columns * Math.min(room / 520, 1))) };
  });
  if (typeof spec.width === "number") spec.width = room;
  if (spec.facet) spec.columns = Math.max(1, Math.floor(figure.clientWidth / (spec.spec.width + 80)));
  return spec;
}

let drawnWidth = 0;

async function draw() {
  const width = document.querySelector("main").clientWidth;
  if (width === drawnWidth) return;
  drawnWidth = width;
  for (const chart of document.querySelectorAll(".chart")) {
    const figure = chart.closest("figure");
    try {
      await vegaEmbed(chart, fitted(figure), { actions: false, renderer: "svg" });
    } catch (error) {
      chart.textContent = `Figure ${figure.id} was left out: ${error.message}.`;
    }
  }
  document.body.dataset.drawn = "true";
}

addEventListener("resize", draw);
draw();
