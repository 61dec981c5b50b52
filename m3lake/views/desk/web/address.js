// The page's choices, kept after the # of its address, so that a reload or a bookmark brings them back.

function optionsInAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const list = (name) => (saved.has(name) ? saved.getAll(name) : null);
  const axes = Object.fromEntries(["x", "y"].filter((axis) => saved.has(axis)).map((axis) => [axis, saved.get(axis)]));
  const selection = { table: saved.get("table"), ...axes, symbols: list("symbol"), start: saved.get("from"), end: saved.get("to") };
  const zoom = eachAxis((axis) => saved.getAll(`zoom-${axis}`));
  return {
    rows: { tables: list("rows"), symbols: list("rows-symbol"), paused: saved.get("paused") === "true" },
    chart: {
      selection: selection.table ? selection : null,
      follow: saved.has("follow") ? saved.get("follow") === "true" : null,
      zoom: zoom.x.length || zoom.y.length ? zoom : null,
    },
  };
}

function putInAddress({ rows, chart: { selection, follow, zoom } }) {
  const { table, x, y, symbols, start, end } = selection ?? {};
  const values = {
    rows: rows.tables, "rows-symbol": rows.symbols, paused: rows.paused || null,
    table, x, y, symbol: symbols, from: start, to: end, follow, "zoom-x": zoom?.x, "zoom-y": zoom?.y,
  };
  const pairs = Object.entries(values).flatMap(([name, own]) => [own ?? []].flat().map((value) => [name, value]));
  history.replaceState(null, "", `#${new URLSearchParams(pairs)}`);
}
