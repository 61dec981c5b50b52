// The card with a point's whole row. It is a popover, so that no panel or notebook cell can cut it off.

const CARD_GAP = 10;
const WINDOW_MARGIN = 4;

function cardContent({ row = [], nth, count, error }, { x, y }, next) {
  const pairs = inDeskOrder(row).map(({ name, cells: [cell] }) => {
    const tone = cell === null ? "m3-dim" : (TONES.get(name)?.get(cell) ?? "");
    const pair = box("", element("dt", {}, name), element("dd", { className: tone }, cell ?? "null"));
    pair.classList.toggle("m3-charted", name === x || name === y);
    pair.classList.toggle("m3-wide", name.length + (cell?.length ?? 0) > 27);
    return pair;
  });
  const others = count > 1 ? `Row ${grouped(nth + 1)} of ${grouped(count)} on this pixel. ${next} for the next.` : "";
  return [element("dl", { className: pairs.length > 12 ? "m3-two" : "" }, ...pairs), box("m3-dim", error ?? others)];
}

// A place on each side of the ring. It slides along that side to stay in the frame, and never towards the ring.
function placesBeside(ring, { width, height }, frame) {
  const left = clamped((ring.left + ring.right - width) / 2, frame.left, frame.right - width);
  const top = clamped(ring.top, frame.top, frame.bottom - height);
  const overflow = (start, length, low, high) => Math.max(low - start, 0) + Math.max(start + length - high, 0);
  return [
    { left: ring.right + CARD_GAP, top },
    { left: ring.left - CARD_GAP - width, top },
    { left, top: ring.bottom + CARD_GAP },
    { left, top: ring.top - CARD_GAP - height },
  ].map((place) => ({
    ...place,
    outside:
      overflow(place.left, width, frame.left, frame.right) * height +
      overflow(place.top, height, frame.top, frame.bottom) * width,
  }));
}

class Card {
  constructor(ring, plot) {
    Object.assign(this, { ring, plot });
    this.root = Object.assign(box("m3-tip"), { popover: "manual" });
    // The card comes and goes, and a screen reader notices changes only in what stays.
    this.spoken = Object.assign(box("m3-spoken"), { role: "status" });
  }

  show(reply, selection, byKeyboard) {
    if (!this.root.isConnected) return;
    this.root.replaceChildren(...cardContent(reply, selection, byKeyboard ? "Enter" : "Click"));
    this.root.togglePopover(true);
    this.#place();
    addEventListener("scroll", this.#place, true);
    const parts = [...this.root.querySelectorAll("dl > div, :scope > div")];
    const phrases = parts.map((part) => [...part.childNodes].map((node) => node.textContent).join(" "));
    setText(this.spoken, byKeyboard ? phrases.filter(Boolean).join(", ") : "");
  }

  hide() {
    if (this.root.isConnected) this.root.togglePopover(false);
    removeEventListener("scroll", this.#place, true);
    setText(this.spoken, "");
  }

  // Within the plot if it fits there, or else wherever the window shows most of it.
  #place = () => {
    const [ring, size, plot] = [this.ring, this.root, this.plot].map((each) => each.getBoundingClientRect());
    const { clientWidth, clientHeight } = document.documentElement;
    const [right, bottom] = [clientWidth - WINDOW_MARGIN, Math.min(clientHeight, innerHeight) - WINDOW_MARGIN];
    const inWindow = { left: WINDOW_MARGIN, top: WINDOW_MARGIN, right, bottom };
    const inPlot = {
      left: Math.max(plot.left, WINDOW_MARGIN),
      top: Math.max(plot.top, WINDOW_MARGIN),
      right: Math.min(plot.right, right),
      bottom: Math.min(plot.bottom, bottom),
    };
    const { left, top } =
      placesBeside(ring, size, inPlot).find(({ outside }) => outside < 1) ??
      placesBeside(ring, size, inWindow).reduce((best, place) => (place.outside < best.outside - 1 ? place : best));
    const visibility = ring.bottom < 0 || ring.top > innerHeight ? "hidden" : "";
    Object.assign(this.root.style, { left: `${left}px`, top: `${top}px`, visibility });
  };
}
