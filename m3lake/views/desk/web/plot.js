// The chart's canvas: axes, the picture and the gestures. It knows places only as parts of the picture, from 0 to 1.

const MARGIN = { left: 92, right: 14, top: 26, bottom: 42 };
const WHOLE = { x: [0, 1], y: [0, 1] };
const HOVER_REACH = 14;
const SHORTEST_DRAG = 5;
const LONGEST_LABEL = { x: 15, y: 12 };

const along = ([start, end], part) => start + (end - start) * part;
const partOf = ([start, end], place) => (place - start) / (end - start);
const eachAxis = (change) => ({ x: change("x"), y: change("y") });
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 7)}…${text.slice(-6)}` : text);

class Plot {
  picture = null;
  // The part of the picture that the user wants to see. It is stretched to fit until the next picture comes.
  view = WHOLE;
  // Where the mouse is, or with `byKeyboard`, where the keys have put its stand-in.
  pointer = null;
  #drag = null;
  #clicked = false;

  constructor({ onView, onReset, onResize, onPoint, onStep, wheelNeedsClick }) {
    Object.assign(this, { onView, onReset, onPoint, onStep });
    this.canvas = element("canvas");
    this.band = box("m3-band");
    this.ring = box("m3-ring");
    this.area = Object.assign(box("m3-area", this.band, this.ring), { tabIndex: 0, role: "application" });
    Object.assign(this.area, { ariaLabel: "Chart", ariaDescription: KEYS_IN_FULL });
    this.band.hidden = this.ring.hidden = true;
    for (const [side, pixels] of Object.entries(MARGIN)) this.area.style[side] = `${pixels}px`;
    this.root = box("m3-plot", this.canvas, this.area);
    this.area.onpointerdown = (event) => this.#press(event);
    this.area.onpointermove = (event) => this.#move(event);
    this.area.onpointerup = (event) => this.#release(event);
    this.area.onpointercancel = this.area.onpointerleave = () => this.#leave();
    // On a pixel with several rows, two quick clicks are two steps through them.
    this.area.ondblclick = () => this.#isOnSeveralRows() || onReset();
    this.area.onblur = () => this.pointer?.byKeyboard && this.letGo();
    this.area.onkeydown = (event) => {
      if (!pressKey(this, event)) return;
      event.preventDefault();
      event.stopPropagation();
    };
    const onWheel = (event) => (!wheelNeedsClick || event.ctrlKey || this.#clicked) && this.#wheel(event);
    this.area.addEventListener("wheel", onWheel, { passive: false });
    new ResizeObserver(() => this.size.width > 0 && this.size.height > 0 && onResize()).observe(this.area);
  }

  get size() {
    return { width: this.area.clientWidth, height: this.area.clientHeight };
  }

  // `asked` is the view that this picture answers. Gestures made since then still apply.
  show(picture, asked) {
    const view = this.view;
    this.view = view === asked ? WHOLE : eachAxis((axis) => view[axis].map((end) => partOf(asked[axis], end)));
    this.picture = picture;
    this.image = imageOf(picture);
    this.paint();
  }

  // The lit pixel that the pointer is on or near.
  pointedPixel() {
    if (!this.pointer || !this.picture || this.view !== WHOLE || this.#drag?.moved) return null;
    const { width, height } = this.picture;
    const [x, y] = [Math.floor(this.pointer.x * width), Math.floor((1 - this.pointer.y) * height)];
    return nearestLit(this.picture, x, y, this.pointer.byKeyboard ? Infinity : HOVER_REACH);
  }

  pointAt({ column, line }) {
    const { width, height } = this.picture;
    this.pointer = { x: (column + 0.5) / width, y: 1 - (line + 0.5) / height, byKeyboard: true };
    this.onPoint();
  }

  letGo() {
    this.pointer = null;
    this.onPoint();
  }

  // `place` stays where it is on screen, and each axis then spans its factor times as much.
  zoom(place, factors) {
    this.#goTo(eachAxis((axis) => [0, 1].map((end) => place[axis] + (end - place[axis]) * factors[axis])));
  }

  pan(by) {
    this.#goTo(eachAxis((axis) => [0, 1].map((end) => end + by[axis])));
  }

  #isOnSeveralRows() {
    const pixel = this.pointedPixel();
    return pixel !== null && this.picture.bytes[pixel.line * this.picture.width + pixel.column] > 1;
  }

  mark(pixel) {
    this.ring.hidden = !pixel;
    if (!pixel) return;
    this.ring.style.left = `${((pixel.column + 0.5) / this.picture.width) * 100}%`;
    this.ring.style.top = `${((pixel.line + 0.5) / this.picture.height) * 100}%`;
  }

  paint() {
    const { width, height } = this.size;
    const [wholeWidth, wholeHeight] = [this.root.clientWidth, this.root.clientHeight];
    this.canvas.width = Math.round(wholeWidth * devicePixelRatio);
    this.canvas.height = Math.round(wholeHeight * devicePixelRatio);
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(MARGIN.left, MARGIN.top);
    const across = (place) => partOf(this.view.x, place) * width;
    const down = (place) => (1 - partOf(this.view.y, place)) * height;
    this.#paintAxes(pen, across, down);
    pen.beginPath();
    pen.rect(0, 0, width, height);
    pen.clip();
    pen.imageSmoothingEnabled = false;
    pen.drawImage(this.image, across(0), down(1), across(1) - across(0), down(0) - down(1));
  }

  #paintAxes(pen, across, down) {
    const { width, height } = this.size;
    const style = getComputedStyle(this.root);
    const fill = (colour) => (pen.fillStyle = style.getPropertyValue(`--m3-${colour}`));
    const write = (text, x, y, colour, textAlign) => {
      fill(colour);
      Object.assign(pen, { textAlign }).fillText(text, x, y);
    };
    Object.assign(pen, { font: `11px ${style.getPropertyValue("--m3-mono")}`, textBaseline: "middle" });
    for (const [place, label] of this.picture.x.marks) {
      const [x, text] = [Math.floor(across(place)), shortened(label, LONGEST_LABEL.x)];
      if (x < 0 || x > width) continue;
      fill("grid");
      pen.fillRect(x, 0, 1, height + 4);
      const rightmost = width + MARGIN.right - 2 - pen.measureText(text).width / 2;
      write(text, Math.min(x, rightmost), height + 13, "dim", "center");
    }
    for (const [place, label] of this.picture.y.marks) {
      const y = Math.floor(down(place));
      if (y < 0 || y > height) continue;
      fill("grid");
      pen.fillRect(-4, y, width + 4, 1);
      write(shortened(label, LONGEST_LABEL.y), -8, y + 1, "dim", "right");
    }
    const title = ({ name, note }) => joined(name, note);
    write(title(this.picture.x), width / 2, height + 31, "text", "center");
    write(title(this.picture.y), 10 - MARGIN.left, -13, "text", "left");
  }

  #placeOf(event) {
    const { left, bottom, width, height } = this.area.getBoundingClientRect();
    return { x: (event.clientX - left) / width, y: (bottom - event.clientY) / height };
  }

  // `part` is of what is on screen now.
  #goTo(part) {
    this.view = eachAxis((axis) => part[axis].map((end) => along(this.view[axis], end)));
    this.paint();
    this.onView();
  }

  #wheel(event) {
    if (!this.picture) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    const factor = 2 ** (Math.min(Math.max(pixels, -400), 400) / 200);
    this.pointer = this.#placeOf(event);
    this.zoom(this.pointer, { x: factor, y: factor });
  }

  #press(event) {
    if (event.button > 1 || !this.picture) return;
    // Or JupyterLab would select cells on a shifted press. The focus must then be taken, or keys would go to the cell.
    event.preventDefault();
    this.area.focus({ preventScroll: true, focusVisible: false });
    this.#clicked = true;
    this.area.setPointerCapture(event.pointerId);
    this.pointer = this.#placeOf(event);
    this.#drag = { from: this.pointer, pans: event.shiftKey || event.button === 1, moved: false };
  }

  #move(event) {
    const [drag, place] = [this.#drag, (this.pointer = this.#placeOf(event))];
    if (drag?.pans) {
      const from = drag.from;
      Object.assign(drag, { from: place, moved: true });
      this.pan(eachAxis((axis) => from[axis] - place[axis]));
    } else if (drag) {
      const { x, y } = (drag.box = this.#draggedBox(drag.from, place));
      drag.moved ||= x !== WHOLE.x || y !== WHOLE.y;
      this.band.hidden = !drag.moved;
      this.band.style.inset = [1 - y[1], 1 - x[1], y[0], x[0]].map((part) => `${part * 100}%`).join(" ");
    }
    this.onPoint();
  }

  // A drag along one axis leaves the other as it is.
  #draggedBox(from, to) {
    const pixels = { x: this.size.width, y: this.size.height };
    return eachAxis((axis) => {
      const ends = [from[axis], Math.min(Math.max(to[axis], 0), 1)].sort((one, other) => one - other);
      return (ends[1] - ends[0]) * pixels[axis] < SHORTEST_DRAG ? WHOLE[axis] : ends;
    });
  }

  #release() {
    const drag = this.#drag;
    this.#drag = null;
    this.band.hidden = true;
    if (drag && !drag.moved) this.onStep(1);
    else if (drag?.box) this.#goTo(drag.box);
  }

  #leave() {
    this.#drag = null;
    this.#clicked = false;
    this.band.hidden = true;
    if (!this.pointer?.byKeyboard) this.letGo();
  }
}
