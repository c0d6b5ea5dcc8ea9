// Draws each figure that the page embeds as JSON, in the page's own colours.
function draw() {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(name).trim();
  const resolve = (value) => (typeof value === "string" ? colour(value.slice(4, -1)) : value.map(resolve));
  for (const chart of document.querySelectorAll(".chart")) {
    const source = chart.nextElementSibling.textContent;
    const { data, layout } = JSON.parse(source, (key, value) => (key === "color" ? resolve(value) : value));
    const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--muted"), automargin: true, fixedrange: true };
    Plotly.newPlot(
      chart,
      data,
      {
        ...layout,
        xaxis: { ...axis, ...layout.xaxis },
        yaxis: { ...axis, ...layout.yaxis },
        margin: { l: 40, r: 12, t: 8, b: 28 },
        font: { family: style.fontFamily, size: 12, color: colour("--text") },
        paper_bgcolor: "transparent",
        plot_bgcolor: "transparent",
        showlegend: false,
      },
      { displayModeBar: false, responsive: true },
    );
    chart.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
  }
}

draw();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
