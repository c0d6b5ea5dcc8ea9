// Draws each figure that the page embeds as JSON, in the page's own colours.
function colourOf(value) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = value;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

function draw(chart) {
  const source = chart.nextElementSibling.textContent;
  const { data, layout } = JSON.parse(source, (key, value) => (key.endsWith("color") ? colourOf(value) : value));
  const [text, muted, line, card] = ["text", "muted", "line", "card"].map((name) => colourOf(`var(--${name})`));
  const family = getComputedStyle(chart).fontFamily;
  const axis = { gridcolor: line, zeroline: false, automargin: true, fixedrange: true, ticklabelstandoff: 6 };
  // On a phone, every other commit's label is all that fits.
  for (const key of chart.clientWidth < 480 && layout.xaxis.tickvals?.length > 4 ? ["tickvals", "ticktext"] : []) {
    layout.xaxis[key] = layout.xaxis[key].filter((_, at) => at % 2 === 0);
  }
  return Plotly.react(
    chart,
    data.map((trace) => ({ hoverinfo: "text", ...trace })),
    {
      showlegend: true,
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
      ...(layout.yaxis2 && { yaxis2: { ...axis, ...layout.yaxis2 } }),
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
      margin: { l: 30, r: 22, t: 8, b: 24 },
      font: { family, size: 12, color: muted },
      hovermode: "closest",
      hoverdistance: 30,
      hoverlabel: { align: "left", bgcolor: card, bordercolor: muted, font: { family, color: text } },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
    },
    { displayModeBar: false, responsive: true, showTips: false },
  );
}

const charts = [...document.querySelectorAll(".chart")];
for (const chart of charts) {
  draw(chart);
  chart.on("plotly_hover", ({ points }) => chart.classList.toggle("linked", Boolean(points[0].customdata)));
  chart.on("plotly_unhover", () => chart.classList.remove("linked"));
  chart.on("plotly_click", ({ points, event }) => {
    const address = points[0].customdata;
    if (address) event.ctrlKey || event.metaKey ? open(address) : location.assign(address);
  });
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => charts.forEach(draw));
addEventListener("themechange", () => charts.forEach(draw));
