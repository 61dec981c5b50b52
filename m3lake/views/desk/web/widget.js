// One view in a notebook. The kernel's replies reach every showing of the widget, so each has a name.

export default {
  render({ model, el }) {
    const showing = Math.random().toString(36).slice(2);
    const channel = new Channel((request) => model.send({ ...request, showing }), {
      silent:
        "The kernel does not answer, so what you see may be out of date. If it is not just busy with a cell, " +
        "it has restarted or stopped: run this cell again.",
      gone: "The kernel has restarted or stopped. What you see is no longer updated. Run this cell again.",
    });
    // The kernel keeps the choices, and gives them to the next showing, as after a reload.
    const remember = (changes) => {
      if (channel.closed) return;
      model.set("_options", { ...model.get("_options"), ...changes });
      model.save_changes();
    };
    const receive = (reply, [buffer] = []) => {
      if (reply.showing !== showing) return;
      channel.receive(reply, buffer && new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength));
    };
    model.on("msg:custom", receive);
    const { view, ...options } = model.get("_options");
    const View = view === "chart" ? Chart : Blotter;
    const root = box("m3 m3-widget", new View(channel, remember, { ...options, wheelNeedsClick: true }).root);
    // Keys pressed after a click here are not the notebook's commands, one of which deletes the cell.
    // JupyterLab heeds the mark only on the very element that has the focus.
    root.tabIndex = -1;
    root.addEventListener("focusin", ({ target }) => (target.dataset.lmSuppressShortcuts = "true"));
    el.append(root);
    return () => {
      model.off("msg:custom", receive);
      channel.close("The widget was closed.");
      channel.tell({ kind: "goodbye" });
    };
  },
};
