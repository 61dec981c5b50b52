// The XY chart: its form, its requests and its hover. At most one picture and one row are ever on their way.

const MS_BETWEEN_REDRAWS = 1000;
// Following rests this many times as long as a redraw took, which leaves the processor to the feed.
const REST_PER_REDRAW = 10;
const GESTURES = "drag or scroll to zoom, shift-drag to pan";
// A turn of the wheel draws many pictures, and browsers limit how often the address may change.
const MS_TO_REMEMBER_ZOOM = 300;

const zoomOf = (picture) => (picture?.zoomed ? eachAxis((axis) => picture[axis].zoom) : null);

function noPointsText({ selection: { table, symbols, start, end }, dates: [first, last] }) {
  if (!first || !(symbols || start || end)) return "No points";
  return `No points. ${table} has rows ${first === last ? `on ${first}` : `from ${first} to ${last}`}.`;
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
  #notice = "";
  #zoom = null;
  #rememberingZoom = null;

  // `remember` is given each option that the user changes.
  constructor(channel, remember, { selection = null, follow = null, zoom = null, wheelNeedsClick = false }) {
    Object.assign(this, { channel, remember, selection });
    this.#zoom = zoom;
    this.plot = new Plot({
      wheelNeedsClick,
      onView: () => this.#catchUp(),
      onResize: () => this.#catchUp(),
      onReset: () => this.#zoomOut(),
      onPoint: () => this.#point(0),
      onStep: (step) => this.#point(step),
    });
    this.card = new Card(this.plot.ring, this.plot.root);
    this.held = span("m3-held m3-amber");
    this.empty = box("m3-empty");
    const hint = box("m3-hint", span("m3-gestures", GESTURES), span("m3-keys", KEYS), this.held);
    this.plot.root.append(hint, this.empty, this.card.root, this.card.spoken);
    this.summary = span("m3-summary");
    this.notice = noticeBox();
    this.most = span("");
    const ramp = span("m3-ramp");
    ramp.style.background = rampGradient();
    this.reset = Object.assign(button("Reset zoom", "Show all the points", () => this.#zoomOut()), { disabled: true });
    const legend = span("m3-legend", "1", ramp, this.most);
    const foot = box("m3-bar m3-foot", this.summary, legend, this.reset);
    this.root = element("section", { className: "m3-panel m3-chart" }, this.#form(), this.notice, this.plot.root, foot);
    this.whenVisible = visibilityOf(this.root);
    channel.watch(this.whenVisible, () => this.#report());
    this.#run(follow);
  }

  // Reads the selection's points afresh.
  async load(zoom = null) {
    if (this.selection) await this.#draw({ selection: this.selection, zoom });
  }

  #choose(changes) {
    if (!this.selection) return;
    this.selection = { ...this.selection, ...changes };
    this.remember({ selection: this.selection, zoom: null });
    this.#zoom = null;
    this.load();
  }

  // Nothing but the table changes, except for an axis whose column the new table lacks.
  async #chooseTable(table) {
    this.#opening = true;
    const usual = (await this.#askForm(table))?.selection;
    if (!usual || !this.selection) return;
    const columns = this.#columns.get(usual.table);
    const axes = eachAxis((axis) => (columns.includes(this.selection[axis]) ? this.selection[axis] : usual[axis]));
    this.#choose({ table: usual.table, ...axes });
    this.#showChoices();
  }

  #form() {
    const choose = (name, value) => this.#choose({ [name]: value });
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
    controls.table.onchange = () => this.#chooseTable(controls.table.value);
    // A live writer may have added tables or columns. A second request would cancel one that opens a table.
    controls.table.onfocus = controls.x.onfocus = controls.y.onfocus = () => this.#opening || this.#askForm(null);
    this.follow = element("input", { type: "checkbox", name: "follow" });
    this.follow.onchange = () => {
      this.remember({ follow: this.follow.checked });
      this.#report();
    };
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
    if (reply?.error) this.#report(reply.error);
    if (!reply?.columns) return null;
    this.#columns = new Map(Object.entries(reply.columns));
    if (!table) this.#showChoices();
    return reply;
  }

  async #open(given) {
    this.#opening = true;
    const reply = await this.#askForm(given?.table);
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
    while (!(form = await this.#open(given))?.selection) {
      setText(this.empty, form ? "The lake has no rows yet" : "");
      if (this.channel.closed) return;
      await sleep(MS_BETWEEN_REDRAWS);
    }
    this.follow.checked = follow ?? form.live;
    await this.load(this.#zoom);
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
    if (reply.gone) return this.load(request.box && this.#zoom);
    // The last picture is still of the form's selection, so it is not dimmed.
    if (this.channel.closed) return setText(this.empty, "");
    this.#failure = reply.error ?? (request.selection ? null : this.#failure);
    this.root.classList.toggle("m3-outdated", this.#failure !== null);
    setText(this.empty, reply.points === 0 ? noPointsText(reply) : "");
    if (reply.error) return this.#report(reply.error);
    this.plot.show({ ...reply, asked: size }, request.box ? view : this.plot.view);
    if (request.selection === this.selection) this.#showDates(reply.selection);
    this.#keepZoom(zoomOf(reply));
    this.#report(this.#failure ?? unknownSymbolsText(reply.unknown_symbols));
    this.#summarize(reply);
    announce(this.root, "picture", reply);
    this.#catchUp();
  }

  // A time alone comes back with the date that it was taken to be on.
  #showDates(drawn) {
    for (const name of ["start", "end"]) {
      const typed = this.selection[name] ?? null;
      if (drawn[name] === typed) continue;
      if (this.controls[name].value.trim() === typed) this.controls[name].value = drawn[name] ?? "";
      this.selection = { ...this.selection, [name]: drawn[name] };
      this.remember({ selection: this.selection });
    }
  }

  #keepZoom(zoom) {
    if (JSON.stringify(zoom) === JSON.stringify(this.#zoom)) return;
    this.#zoom = zoom;
    clearTimeout(this.#rememberingZoom);
    const remember = () => this.remember({ selection: this.selection, zoom: this.#zoom });
    this.#rememberingZoom = setTimeout(remember, MS_TO_REMEMBER_ZOOM);
  }

  // Says why the picture may be out of date.
  #report(notice = this.#notice) {
    this.#notice = notice;
    setText(this.notice, this.channel.trouble ?? notice);
    const because = this.#failure ? "after an error" : this.#zoom ? "while zoomed" : this.plot.pointer && "while you point";
    setText(this.held, this.follow.checked && because && !this.channel.trouble ? `Follow waits ${because}` : "");
  }

  #summarize({ selection: { table, x, y }, points, inside, null_rows, zoomed, most, ms }) {
    const drawn = (zoomed ? `${grouped(inside)} of ` : "") + counted(points, "point");
    const nulls = null_rows && `${counted(null_rows, "row")} with a null not drawn`;
    setText(this.summary, joined(drawn, nulls, `${grouped(Math.ceil(ms))} ms`));
    setText(this.most, `${grouped(Math.max(most, 2))} a pixel`);
    // A button that is disabled while it has the focus would leave the keyboard nowhere.
    if (!zoomed && this.reset.matches(":focus")) this.plot.area.focus({ preventScroll: true });
    this.reset.disabled = !zoomed;
    this.plot.area.ariaLabel = `Chart of ${y} against ${x} in ${table}`;
  }

  // `step` moves on through the rows of the same pixel.
  async #point(step) {
    this.#report();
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
      else if (!this.#drawing) this.load(this.#zoom);
    }
    this.#hovering = false;
  }

  // The ring moves with the row, so the two always name the same point.
  #showRow(pixel, reply) {
    this.plot.mark(pixel);
    if (pixel) this.card.show(reply, this.plot.picture.selection, this.plot.pointer?.byKeyboard);
    else this.card.hide();
  }
}
