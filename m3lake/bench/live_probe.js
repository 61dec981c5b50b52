// Runs in the page, and times it by the browser's own record of when each frame was presented.
() => {
  const now = () => performance.now();
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const pressable = (label) => [...document.querySelectorAll("button")].find((each) => each.textContent === label);
  const presented = new Map();
  let lastMark = 0;

  new PerformanceObserver((list) => {
    for (const { identifier, renderTime } of list.getEntries()) presented.get(identifier)?.(renderTime);
  }).observe({ type: "element" });

  // Element Timing reports a new element's first frame. That frame holds every change made in the same task.
  function presentation() {
    const [mark, name] = [document.createElement("span"), `mark-${++lastMark}`];
    mark.setAttribute("elementtiming", name);
    mark.textContent = ".";
    mark.style.cssText = "position: fixed; left: 2px; top: 2px";
    document.body.append(mark);
    return new Promise((resolve) => presented.set(name, resolve)).finally(() => mark.remove());
  }

  function sampleOf({ detail: reply }) {
    const received = now();
    const times = reply.panels?.map(({ columns }) => columns.find(({ name }) => name === "time").cells[0]) ?? [];
    const newest = Math.max(...times.map((text) => Date.parse(text.replace(" ", "T")))) - performance.timeOrigin;
    const size = reply.inside ?? reply.panels.reduce((rows, { columns }) => rows + columns[0].cells.length, 0);
    return presentation().then((painted) => ({ received, newest, painted, size }));
  }

  window.probe = {
    async press(label, event) {
      // The same rows again would leave the browser nothing to draw.
      if (event === "rows") for (const run of document.querySelectorAll(".m3-line > *")) run.firstChild.data = "";
      await presentation();
      // So that requests fall anywhere between two frames, and between two batches of the feed.
      await sleep(20 + Math.random() * 17);
      const sample = new Promise((resolve) => {
        document.addEventListener(`m3lake:${event}`, (shown) => resolve(sampleOf(shown)), { once: true });
      });
      const asked = now();
      pressable(label).click();
      return { asked, ...(await sample) };
    },

    async watch(seconds) {
      const samples = [];
      const keep = (shown) => samples.push(sampleOf(shown));
      document.addEventListener("m3lake:rows", keep);
      await sleep(seconds * 1000);
      document.removeEventListener("m3lake:rows", keep);
      return Promise.all(samples);
    },
  };
}
