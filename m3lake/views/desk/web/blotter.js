// The newest rows. It asks again only once it has drawn the last reply, so a slow browser skips states.

const MS_PER_REFRESH = 100;
const MS_PER_READING = 900;
// The session answers at least once a second, unless it is compiling or the rows are slow to find.
const MS_OF_PATIENCE = 4000;

function ageText(ms) {
  const units = [[86400e3, "d"], [3600e3, "h"], [60e3, "min"], [1e3, "s"]];
  const [length, unit] = units.find(([length]) => ms >= 2 * length) ?? [1, "ms"];
  return `${grouped(Math.round(ms / length))} ${unit}`;
}

class RowsPanel {
  #reading = null;

  constructor(rowCount, onTable) {
    this.picker = element("select", { className: "m3-title", ariaLabel: "Table", onchange: onTable });
    this.date = span("m3-dim");
    this.flow = span("m3-flow");
    this.grid = new Grid(rowCount);
    this.empty = box("m3-empty");
    const head = box("m3-bar", this.picker, this.date, this.flow);
    this.grid.root.append(this.empty);
    this.root = element("section", { className: "m3-panel" }, head, this.grid.root);
  }

  show({ table, total, columns }, tables) {
    setOptions(this.picker, tables, table);
    if (table !== this.table) this.#reading = null;
    const times = columns.find(({ name }) => name === "time")?.cells ?? [];
    const date = times[0]?.slice(0, 10) ?? "";
    const oneDate = times.every((time) => time.startsWith(date));
    const shortTimes = times.map((time) => time.slice(oneDate ? 11 : 0, 29));
    const shown = columns.map((column) => (column.name === "time" ? { ...column, cells: shortTimes } : column));
    this.grid.show(table, inDeskOrder(shown));
    setText(this.date, oneDate ? date : "");
    setText(this.empty, times.length ? "" : tables.includes(table) ? "No rows" : `The lake has no table “${table}” yet`);
    Object.assign(this, { table, total, newestMs: Date.parse(times[0]?.replace(" ", "T")) });
  }

  // By the clock of the lake's machine, which the browser's may not match.
  showFlow({ live, now_ms }) {
    const last = this.#reading;
    if (!live) {
      this.#reading = null;
      return setText(this.flow, "");
    }
    if (last && now_ms - last.now_ms < MS_PER_READING) return;
    this.#reading = { now_ms, total: this.total };
    const rate = last && Math.round((Math.max(this.total - last.total, 0) * 1000) / (now_ms - last.now_ms));
    const age = now_ms - this.newestMs;
    setText(this.flow, joined(last && this.total !== null && `${grouped(rate)} rows/s`, age >= 0 && `newest ${ageText(age)} old`));
  }
}

class Blotter {
  #panels = [];
  #turn = 0;
  // How things stand, unless the channel has trouble.
  #status = "";
  #notice = "";

  // `remember` is given each option that the user changes.
  constructor(channel, remember, { tables = null, symbols = null, rows = 20, paused = false }) {
    Object.assign(this, { channel, remember, tables, symbols, rows, paused });
    this.status = span("m3-status");
    this.notice = noticeBox();
    const filter = textInput("symbols", "all, or AAA, BBB", (text) => {
      this.symbols = symbolsIn(text);
      remember({ symbols: this.symbols });
      this.refresh();
    });
    filter.value = symbols?.join(", ") ?? "";
    this.pauseButton = button("", "Stop or resume the updates", () => {
      this.#setPaused(!this.paused);
      remember({ paused: this.paused });
    });
    this.pauseButton.className = "m3-pause";
    this.refreshButton = button("Refresh", "Fetch the newest rows now", () => this.refresh());
    const bar = box("m3-bar m3-tools", this.status, field("Symbols", filter), this.pauseButton, this.refreshButton, this.notice);
    this.root = box("m3-blotter", bar);
    this.whenVisible = visibilityOf(this.root);
    this.#setPaused(paused);
    if (paused) this.refresh();
    channel.watch(this.whenVisible, () => {
      this.#report();
      // The last request may have been lost.
      if (!channel.trouble && !this.paused) this.refresh();
    });
  }

  async refresh() {
    const turn = ++this.#turn;
    let after = null;
    // A rate is of one table and one choice of symbols.
    for (const panel of this.#panels) panel.showFlow({});
    do {
      const asked = performance.now();
      const patience = setTimeout(() => turn === this.#turn && this.#report("waiting"), MS_OF_PATIENCE);
      const { tables, symbols, rows } = this;
      const reply = await this.channel.ask("rows", { tables, symbols, rows, after });
      clearTimeout(patience);
      if (turn !== this.#turn) return;
      if (reply.error) return this.#report("stopped", reply.error);
      if (reply.panels) this.#show(reply);
      for (const panel of this.#panels) panel.showFlow(reply);
      this.#report(this.paused ? "paused" : reply.live ? "live" : "stored");
      after = reply.state;
      // Laying out now uses the time until the browser starts its next frame.
      this.root.getBoundingClientRect();
      await nextFrame();
      await sleep(asked + MS_PER_REFRESH - performance.now());
      await this.whenVisible();
    } while (!this.paused && turn === this.#turn);
  }

  #setPaused(paused) {
    this.paused = paused;
    setText(this.pauseButton, paused ? "Resume" : "Pause");
    if (!paused) return this.refresh();
    this.#turn++;
    this.#report("paused");
  }

  // A rate and an age are true only while replies keep coming.
  #report(status = this.#status, notice = this.#notice) {
    [this.#status, this.#notice] = [status, notice];
    const { closed, trouble } = this.channel;
    const shown = closed ? "stopped" : trouble ? "waiting" : status;
    if (this.status.dataset.status !== shown) this.status.textContent = this.status.dataset.status = shown;
    setText(this.notice, trouble ?? notice);
    if (shown !== "live") for (const panel of this.#panels) panel.showFlow({});
    if (closed) this.pauseButton.disabled = this.refreshButton.disabled = true;
  }

  #show(reply) {
    const onTable = () => {
      this.tables = this.#panels.map(({ picker }) => picker.value);
      this.remember({ tables: this.tables });
      this.refresh();
    };
    while (this.#panels.length > reply.panels.length) this.#panels.pop().root.remove();
    while (this.#panels.length < reply.panels.length) {
      this.#panels.push(new RowsPanel(this.rows, onTable));
      this.root.append(this.#panels.at(-1).root);
    }
    reply.panels.forEach((panel, at) => this.#panels[at].show(panel, reply.tables));
    this.#notice = unknownSymbolsText(reply.unknown_symbols);
    announce(this.root, "rows", reply);
  }
}
