// The page: both views, each with a socket of its own, so that a large chart never holds up the rows.

function connect() {
  const socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  socket.binaryType = "arraybuffer";
  const opened = new Promise((resolve) => (socket.onopen = resolve));
  const channel = new Channel((request) => opened.then(() => socket.send(JSON.stringify(request))), {
    silent: "The server does not answer. What you see may be out of date.",
    gone: "The server has stopped. What you see is no longer updated.",
  });
  socket.onmessage = ({ data }) => {
    const packet = new Uint8Array(data);
    const end = packet.indexOf(0);
    channel.receive(JSON.parse(new TextDecoder().decode(packet.subarray(0, end))), packet.subarray(end + 1));
  };
  socket.onclose = () => channel.close();
  return channel;
}

const clock = document.querySelector(".m3-clock");
const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium", timeZone: clock.dataset.timezone });
(function tick() {
  clock.textContent = clockFormat.format();
  setTimeout(tick, 1000 - (Date.now() % 1000));
})();

const options = optionsInAddress();
const remembering = (own) => (changes) => {
  Object.assign(own, changes);
  putInAddress(options);
};
// Only an address that the user enters causes this.
addEventListener("hashchange", () => location.reload());
document.querySelector("main").append(
  new Blotter(connect(), remembering(options.rows), options.rows).root,
  new Chart(connect(), remembering(options.chart), options.chart).root,
);
