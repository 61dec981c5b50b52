// The XY chart: its form, its requests and its hover. At most one picture and one row are ever on their way.

const MS_BETWEEN_REDRAWS = 1000;
// Following rests this many times as long as a redraw took, which leaves the processor to the feed.
const REST_PER_REDRAW = 10;
const GESTURES = "drag or scroll to zoom, shift-drag to pan";

function rowCard({ row = [], nth, count, error }, { x, y }) {
  const pairs = inDeskOrder(row).map(({ name, cells: [cell] }) => {
    const tone = cell === null ? "m3-dim" : (TONES.get(name)?.get(cell) ?? "");
    const pair = box("", element("dt", {}, name), element("dd", { className: tone }, cell ?? "null"));
    pair.classList.toggle("m3-charted", name === x || name === y);
    pair.classList.toggle("m3-wide", name.length + (cell?.length ?? 0) > 27);
    return pair;
  });
  const others = count > 1 ? `Row ${grouped(nth + 1)} of ${grouped(count)} on this pixel. Click for the next.` : "";
  return [element("dl", { className: pairs.length > 12 ? "m3-two" : "" }, ...pairs), box("m3-dim", error ?? others)];
}

class Chart {
  #columns = new Map();
  #drawing = false;
  #hovering = false;
  #wanted = null;
  #opening = false;
  #zoomOutIsDue = false;
  // Why the picture is not of the form's selection. It stands until a selection is drawn.
  #failure = null;

  constructor(channel, { selection = null, follow = null, wheelNeedsClick = false } = {}) {
    Object.assign(this, { channel, selection });
    this.plot = new Plot({
      wheelNeedsClick,
      onView: () => this.#catchUp(),
      onResize: () => this.#catchUp(),
      onReset: () => this.#zoomOut(),
      onPoint: () => this.#point(0),
      onClick: () => this.#point(1),
    });
    this.tip = Object.assign(box("m3-tip"), { hidden: true });
    this.empty = box("m3-empty");
    this.plot.root.append(span("m3-hint", GESTURES), this.empty, this.tip);
    this.summary = span("m3-summary");
    this.notice = box("m3-notice");
    this.most = span("");
    const ramp = span("m3-ramp");
    ramp.style.background = rampGradient();
    this.reset = Object.assign(button("Reset zoom", "Show all the points", () => this.#zoomOut()), { disabled: true });
    const legend = span("m3-legend", "1", ramp, this.most);
    const foot = box("m3-bar m3-foot", this.summary, legend, this.reset);
    this.root = element("section", { className: "m3-panel m3-chart" }, this.#form(), this.notice, this.plot.root, foot);
    this.whenVisible = visibilityOf(this.root);
    this.#run(follow);
  }

  // Reads the selection's points afresh.
  async load() {
    if (this.selection) await this.#draw({ selection: this.selection });
  }

  #form() {
    const choose = (name, value) => {
      this.selection &&= { ...this.selection, [name]: value };
      this.load();
    };
    const picker = (name) => element("select", { name, onchange: ({ target }) => choose(name, target.value) });
    const bound = (name, hint) => textInput(name, hint, (text) => choose(name, text.trim() || null));
    const controls = (this.controls = {
      table: element("select", { name: "table", className: "m3-title", ariaLabel: "Table" }),
      x: picker("x"),
      y: picker("y"),
      symbols: textInput("symbols", "all", (text) => choose("symbols", symbolsIn(text))),
      start: bound("start", "date, time or -5m"),
      end: bound("end", "date or time"),
    });
    controls.table.onchange = async () => {
      await this.#open(controls.table.value, { symbols: this.selection?.symbols });
      this.load();
    };
    // A live writer may have added tables or columns. A second request would cancel one that opens a table.
    controls.table.onfocus = controls.x.onfocus = controls.y.onfocus = () => this.#opening || this.#askForm(null);
    this.follow = element("input", { type: "checkbox", name: "follow" });
    const follow = Object.assign(field("Follow", this.follow), {
      title: "Redraw with the newest rows, unless the chart is zoomed or under the pointer",
    });
    const draw = button("Draw", "Read the points again", () => this.load());
    return box(
      "m3-bar m3-tools",
      box("m3-group", controls.table, field("X", controls.x), field("Y", controls.y)),
      box("m3-group", field("Symbols", controls.symbols), field("From", controls.start), field("To", controls.end)),
      box("m3-group", draw, follow),
    );
  }

  async #askForm(table) {
    const reply = await this.channel.ask("form", { table });
    if (reply) this.#opening = false;
    if (reply?.error) setText(this.notice, reply.error);
    if (!reply?.columns) return null;
    this.#columns = new Map(Object.entries(reply.columns));
    if (!table) this.#showChoices();
    return reply;
  }

  async #open(table, given) {
    this.#opening = true;
    const reply = await this.#askForm(table);
    if (!reply) return null;
    this.selection = reply.selection && { ...reply.selection, ...given };
    this.#showChoices();
    const { symbols, start, end } = this.selection ?? {};
    for (const [name, text] of Object.entries({ symbols: symbols?.join(", "), start, end })) {
      this.controls[name].value = text ?? "";
    }
    return reply;
  }

  #showChoices() {
    const { table, x, y } = this.selection ?? {};
    setOptions(this.controls.table, [...this.#columns.keys()], table);
    setOptions(this.controls.x, this.#columns.get(table) ?? [], x);
    setOptions(this.controls.y, this.#columns.get(table) ?? [], y);
  }

  async #run(follow) {
    const given = this.selection;
    setText(this.empty, "Reading… On first use, the kernels compile, which can take a minute.");
    await this.whenVisible();
    let form;
    while (!(form = await this.#open(given?.table, given))?.selection) {
      setText(this.empty, form ? "The lake has no rows yet" : "");
      if (this.channel.closed) return;
      await sleep(MS_BETWEEN_REDRAWS);
    }
    this.follow.checked = follow ?? form.live;
    await this.load();
    // The first picture says nothing of the cost, since it may have waited for the compiler.
    for (let rest = 0; !this.channel.closed; ) {
      await sleep(Math.max(MS_BETWEEN_REDRAWS, rest));
      await this.whenVisible();
      await nextFrame();
      const inUse = this.#drawing || this.plot.pointer || this.plot.picture?.zoomed || this.#failure;
      const began = performance.now();
      if (this.follow.checked && !inUse) await this.load();
      rest = REST_PER_REDRAW * (performance.now() - began);
    }
  }

  #zoomOut() {
    if (this.plot.picture && !this.#drawing) this.#draw({ picture: this.plot.picture.picture });
    else this.#zoomOutIsDue = true;
  }

  // Asks for what the gestures, or a new size, have made of the picture.
  #catchUp() {
    const { picture, view, size } = this.plot;
    this.#point(0);
    if (this.#drawing || !picture) return;
    if (this.#zoomOutIsDue) this.#zoomOut();
    else if (view !== WHOLE || size.width !== picture.asked.width || size.height !== picture.asked.height) {
      this.#draw({ picture: picture.picture, box: view });
    }
  }

  async #draw(request) {
    const { view, size } = this.plot;
    this.#zoomOutIsDue = false;
    this.#drawing = true;
    this.root.ariaBusy = "true";
    const reply = await this.channel.ask("draw", { ...request, ...size });
    if (!reply) return;
    this.#drawing = false;
    this.root.ariaBusy = "false";
    if (reply.gone) return this.load();
    this.#failure = reply.error ?? (request.selection ? null : this.#failure);
    this.root.classList.toggle("m3-outdated", this.#failure !== null);
    setText(this.notice, this.#failure ?? unknownSymbolsText(reply.unknown_symbols));
    setText(this.empty, reply.points === 0 ? "No points" : "");
    if (reply.error) return;
    this.plot.show({ ...reply, asked: size }, request.box ? view : this.plot.view);
    this.#summarize(reply);
    announce(this.root, "picture", reply);
    this.#catchUp();
  }

  #summarize({ points, inside, null_rows, zoomed, most, ms }) {
    const drawn = (zoomed ? `${grouped(inside)} of ` : "") + counted(points, "point");
    const nulls = null_rows && `${counted(null_rows, "row")} with a null not drawn`;
    setText(this.summary, joined(drawn, nulls, `${grouped(Math.ceil(ms))} ms`));
    setText(this.most, `${grouped(Math.max(most, 2))} a pixel`);
    this.reset.disabled = !zoomed;
  }

  // `step` moves on to the next row of the same pixel.
  async #point(step) {
    const [pixel, picture, last] = [this.plot.pointedPixel(), this.plot.picture?.picture, this.#wanted];
    const samePicture = pixel && last?.picture === picture;
    const samePixel = samePicture && last.column === pixel.column && last.line === pixel.line;
    if (samePixel && !step) return;
    this.#wanted = pixel && { ...pixel, picture, nth: samePixel ? last.nth + step : 0 };
    if (!samePicture) this.#showRow(null, null);
    if (this.#hovering) return;
    this.#hovering = true;
    for (let asked; this.#wanted && this.#wanted !== asked; ) {
      const reply = await this.channel.ask("hover", (asked = this.#wanted));
      if (asked.picture !== this.#wanted?.picture) continue;
      if (!reply.gone) this.#showRow(asked, reply);
      else if (!this.#drawing) this.load();
    }
    this.#hovering = false;
  }

  // The ring moves with the row, so the two always name the same point.
  #showRow(pixel, reply) {
    this.plot.mark(pixel);
    this.tip.hidden = !pixel;
    if (!pixel) return;
    this.tip.replaceChildren(...rowCard(reply, this.plot.picture.selection));
    const [ring, frame] = [this.plot.ring.getBoundingClientRect(), this.plot.root.getBoundingClientRect()];
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    const left = ring.left - frame.left < frame.right - ring.right ? ring.right + 10 : ring.left - 10 - width;
    this.tip.style.left = `${Math.max(Math.min(left - frame.left, frame.width - width), 0)}px`;
    this.tip.style.top = `${Math.max(Math.min(ring.top - frame.top, frame.height - height - 4), 0)}px`;
  }
}
