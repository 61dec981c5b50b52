// Rows as lines of fixed-width text, which can be selected and copied. An element for each cell, as in a table,
// takes a browser four times as long to draw.

const GAP = "  ";
const WIDEST_CELL = 40;
const MS_TO_SETTLE = 250;
const PRINTABLE_ASCII = /^[ -~]*$/;
const COLUMN_TONES = new Map([["time", "m3-time"], ["symbol", "m3-symbol"]]);

// Zeros line up a column's decimal points. Longer numbers are left as they are.
function decimalsOf(text) {
  const match = /^-?\d+(?:\.(\d{1,6}))?$/.exec(text);
  return match ? (match[1]?.length ?? 0) : null;
}

function withDecimals(text, own, wanted) {
  return own < wanted ? text + (own ? "" : ".") + "0".repeat(wanted - own) : text;
}

function characterWidth(target) {
  const { fontSize, fontFamily } = getComputedStyle(target);
  const pen = Object.assign(element("canvas").getContext("2d"), { font: `${fontSize} ${fontFamily}` });
  return pen.measureText("0").width;
}

function toneOf(name, cell) {
  return COLUMN_TONES.get(name) ?? TONES.get(name)?.get(cell) ?? "";
}

class Grid {
  #table = null;
  #columns = [];
  #formats = new Map();
  #charactersInView = Infinity;
  #settling = null;

  constructor(rowCount) {
    this.head = box("m3-head");
    this.lines = Array.from({ length: rowCount }, () => box("m3-line"));
    this.sheet = box("m3-grid", this.head, ...this.lines);
    this.root = Object.assign(box("m3-rows", this.sheet), { tabIndex: 0, role: "group", ariaLabel: "Rows" });
    const reveal = () => {
      const { scrollLeft, clientWidth } = this.root;
      this.#charactersInView = (scrollLeft + clientWidth) / characterWidth(this.sheet);
      this.#draw(Infinity);
    };
    this.root.onscroll = reveal;
    new ResizeObserver(reveal).observe(this.root);
  }

  // Columns to the right of the view are written once the rows stand still, or come into view.
  show(table, columns) {
    if (table !== this.#table) [this.#table, this.#formats] = [table, new Map()];
    this.#columns = columns;
    this.#draw(this.#formats.size < columns.length ? Infinity : this.#charactersInView);
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => this.#draw(Infinity), MS_TO_SETTLE);
  }

  #draw(characters) {
    const columns = [];
    let width = 0;
    for (const column of this.#columns) {
      if (width < characters) columns.push(this.#formatted(column));
      width += this.#formats.get(column.name).width + GAP.length;
    }
    this.sheet.style.width = `${width + 1}ch`;
    this.#write(this.head, columns, null);
    this.lines.forEach((line, row) => this.#write(line, row < columns[0]?.cells.length ? columns : [], row));
  }

  // Widths and decimals only grow, so that the columns do not jitter.
  #formatted({ name, kind, cells: given }) {
    let { width, decimals } = this.#formats.get(name) ?? { width: name.length, decimals: 0 };
    let cells = given.map((cell) => cell ?? "");
    if (kind === "number") {
      const own = cells.map(decimalsOf);
      decimals = Math.max(decimals, ...own);
      if (decimals) cells = cells.map((cell, row) => withDecimals(cell, own[row] ?? decimals, decimals));
    }
    const isAscii = PRINTABLE_ASCII.test(name + cells.join(""));
    for (const cell of cells) {
      width = Math.max(width, Math.min(cell.length * (isAscii || PRINTABLE_ASCII.test(cell) ? 1 : 2), WIDEST_CELL));
    }
    this.#formats.set(name, { width, decimals });
    return { name, cells, width, isAscii, toRight: kind === "number", isToned: COLUMN_TONES.has(name) || TONES.has(name) };
  }

  // A `row` of null is the heading. A column that may have a tone always has a run, so lines keep their nodes.
  #write(line, columns, row) {
    const runs = [];
    for (const { name, cells, width, isAscii, toRight, isToned } of columns) {
      const cell = row === null ? name : cells[row];
      const tone = isToned && row !== null ? toneOf(name, cell) : null;
      const text = (toRight ? cell.padStart(width) : cell.padEnd(width)) + GAP;
      if (cell.length > width || !(isAscii || PRINTABLE_ASCII.test(cell))) {
        // Other glyphs have other widths and directions, so these get a box of their own.
        runs.push({ text: cell, tone: `${tone ?? ""} m3-boxed`, width: `${width}ch` }, { text: GAP, tone: null });
      } else if (tone === null && runs.at(-1)?.tone === null) {
        runs.at(-1).text += text;
      } else {
        runs.push({ text, tone });
      }
    }
    // Nodes are reused, which is quicker, and keeps the user's selection in text that has not changed.
    while (line.childElementCount > runs.length) line.lastChild.remove();
    let node = null;
    for (const { text, tone, width = "" } of runs) {
      node = (node ? node.nextSibling : line.firstChild) ?? line.appendChild(span("", ""));
      if (node.firstChild.data !== text) node.firstChild.data = text;
      if (node.className !== (tone ?? "")) node.className = tone ?? "";
      if (width || node.title) [node.style.width, node.title] = [width, width && text];
    }
  }
}
