// Requests to one Python session, and whether it is still there. Of each kind only the newest request counts: an older
// one resolves to null.

const MS_BETWEEN_PINGS = 2000;
const MS_OF_SILENCE = 4000;
// A ping can be lost when a notebook reconnects. But a busy kernel keeps them all for later, so few are repeated.
const MS_TO_REPEAT_PING = 20000;

class Channel {
  #lastId = 0;
  #waiting = new Map();
  #closedBecause = null;
  #isSilent = false;
  #heardAt = performance.now();
  // When the last ping was sent, until anything is heard.
  #pingedAt = null;
  #silence = null;
  #onTrouble = () => {};

  // `words` says what it means that the host is `silent`, and that it has `gone`.
  constructor(send, words) {
    Object.assign(this, { send, words });
  }

  ask(kind, request) {
    this.#waiting.get(kind)?.resolve(null);
    if (this.closed) return Promise.resolve({ error: this.#closedBecause });
    const id = ++this.#lastId;
    return new Promise((resolve) => {
      this.#waiting.set(kind, { id, resolve });
      this.tell({ ...request, kind, id });
    });
  }

  // For a message that has no reply of its own.
  tell(message) {
    try {
      this.send(message);
    } catch {
      this.close();
    }
  }

  receive(reply, bytes) {
    [this.#heardAt, this.#pingedAt] = [performance.now(), null];
    clearTimeout(this.#silence);
    const waiting = this.#waiting.get(reply.kind);
    if (waiting?.id === reply.id) waiting?.resolve({ ...reply, bytes });
    this.#setSilent(false);
  }

  get closed() {
    return this.#closedBecause !== null;
  }

  // Why what is on screen may be out of date, or null.
  get trouble() {
    return this.#closedBecause ?? (this.#isSilent ? this.words.silent : null);
  }

  close(because = this.words.gone) {
    if (this.closed) return;
    this.#closedBecause = because;
    for (const { resolve } of this.#waiting.values()) resolve({ error: because });
    this.#onTrouble();
  }

  // Calls `onTrouble` when `trouble` changes. A kernel that restarts says nothing, so a view that is at rest must ask.
  async watch(whenVisible, onTrouble) {
    this.#onTrouble = onTrouble;
    while (!this.closed) {
      await sleep(MS_BETWEEN_PINGS / 2);
      await whenVisible();
      await nextFrame();
      const [now, isFirst] = [performance.now(), this.#pingedAt === null];
      if (isFirst ? now - this.#heardAt < MS_BETWEEN_PINGS : now - this.#pingedAt < MS_TO_REPEAT_PING) continue;
      this.#pingedAt = now;
      if (isFirst) this.#silence = setTimeout(() => this.#setSilent(true), MS_OF_SILENCE);
      this.tell({ kind: "ping" });
    }
  }

  #setSilent(isSilent) {
    if (isSilent === this.#isSilent) return;
    this.#isSilent = isSilent;
    this.#onTrouble();
  }
}
