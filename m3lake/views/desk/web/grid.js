// Rows as lines of fixed-width text, which can be selected and copied. An element for each cell, as in a table,
// takes a browser four times as long to draw.

const GAP = "  ";
const WIDEST_CELL = 40;
// In pixels, with room for any fixed-width font at this size.
const NARROWEST_CHARACTER = 6.5;
const MS_TO_SETTLE = 250;
const PRINTABLE_ASCII = /^[ -~]*$/;
const COLUMN_TONES = new Map([["time", "m3-time"], ["symbol", "m3-symbol"]]);

// Zeros line up a column's decimal points. Longer numbers are left as they are.
function decimalsOf(text) {
  const match = /^-?\d+(?:\.(\d{1,6}))?$/.exec(text);
  return match ? (match[1]?.length ?? 0) : null;
}

function withDecimals(text, wanted) {
  const own = decimalsOf(text) ?? wanted;
  return own < wanted ? text + (own ? "" : ".") + "0".repeat(wanted - own) : text;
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
    this.root = box("m3-rows", this.sheet);
    const reveal = () => {
      const { scrollLeft, clientWidth } = this.root;
      this.#charactersInView = (scrollLeft + clientWidth) / NARROWEST_CHARACTER;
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
    this.#write(this.head, columns, ({ name }) => name, () => null);
    this.lines.forEach((line, row) => {
      const toneOf = ({ name, cells }) => COLUMN_TONES.get(name) ?? TONES.get(name)?.get(cells[row]);
      this.#write(line, row < columns[0]?.cells.length ? columns : [], ({ cells }) => cells[row], toneOf);
    });
  }

  // Widths and decimals only grow, so that the columns do not jitter.
  #formatted({ name, kind, cells: given }) {
    let { width, decimals } = this.#formats.get(name) ?? { width: name.length, decimals: 0 };
    let cells = given.map((cell) => cell ?? "");
    if (kind === "number") {
      decimals = Math.max(decimals, ...cells.map((cell) => decimalsOf(cell) ?? 0));
      cells = cells.map((cell) => withDecimals(cell, decimals));
    }
    const widthOf = (cell) => Math.min(cell.length * (PRINTABLE_ASCII.test(cell) ? 1 : 2), WIDEST_CELL);
    width = Math.max(width, ...cells.map(widthOf));
    this.#formats.set(name, { width, decimals });
    return { name, cells, width, toRight: kind === "number" };
  }

  #write(line, columns, textOf, toneOf) {
    const runs = [];
    for (const column of columns) {
      const [cell, tone] = [textOf(column), toneOf(column) ?? ""];
      const text = column.toRight ? cell.padStart(column.width) : cell.padEnd(column.width);
      if (cell.length > column.width || !PRINTABLE_ASCII.test(cell)) {
        // Other glyphs have other widths and directions, so these get a box of their own.
        runs.push({ text: cell, tone: `${tone} m3-boxed`, width: `${column.width}ch` }, { text: GAP, tone: "" });
      } else if (runs.at(-1)?.tone === tone) {
        runs.at(-1).text += text + GAP;
      } else {
        runs.push({ text: text + GAP, tone });
      }
    }
    // Nodes are reused, which is quicker, and keeps the user's selection in text that has not changed.
    while (line.children.length > runs.length) line.lastChild.remove();
    runs.forEach(({ text, tone, width = "" }, at) => {
      const node = line.children[at] ?? line.appendChild(span("", ""));
      if (node.firstChild.data !== text) node.firstChild.data = text;
      if (node.className !== tone) node.className = tone;
      if (width || node.title) [node.style.width, node.title] = [width, width && text];
    });
  }
}
