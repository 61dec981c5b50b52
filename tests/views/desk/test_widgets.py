import queue
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from m3lake import LakeError, views

TEN = 1_704_207_600 * 10**9

# What anywidget gives a module, with the kernel's side left to the test.
HOST = """async ([script, style, options]) => {
    document.head.append(Object.assign(document.createElement("style"), { textContent: style }));
    const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
    const listeners = [];
    window.deliver = (reply, bytes) => {
        const buffers = bytes ? [new DataView(Uint8Array.fromHex(bytes).buffer)] : [];
        for (const listener of listeners) listener(reply, buffers);
    };
    const model = { get: () => options, send: toKernel, on: (_, listener) => listeners.push(listener) };
    module.default.render({ model, el: document.body });
}"""


class Shown:
    def __init__(self, tab, widget):
        self.tab, self.replies = tab, queue.Queue()
        widget.send = lambda reply, buffers: self.replies.put([reply, buffers and buffers[0].hex()])
        tab.expose_function("toKernel", lambda request: widget._handle_custom_msg(request, []))
        tab.evaluate(HOST, [str(widget._esm), str(widget._css), widget._options])

    def deliver(self, kind):
        for _ in range(18_000):
            self.tab.wait_for_timeout(10)
            if not self.replies.empty():
                reply = self.replies.get()
                self.tab.evaluate("(reply) => deliver(...reply)", reply)
                if reply[0]["kind"] == kind:
                    return
        pytest.fail(f"The widget sent no {kind}.")


def test_the_rows_widget_sends_nothing_more_until_its_last_reply_is_shown(tab, empty_lake):
    with empty_lake.live() as live:
        live.append("orders", {"symbol": "FIRST", "time": TEN})
        shown = Shown(tab, views.newest_rows(empty_lake, "orders", rows=1))
        shown.deliver("rows")
        expect(tab.locator(".m3-line")).to_contain_text("FIRST")
        for number in range(30):
            live.append("orders", {"symbol": f"S{number}", "time": TEN})
            tab.wait_for_timeout(10)
        assert shown.replies.qsize() <= 1
        shown.deliver("rows")
        if "S29" not in tab.text_content(".m3-line"):
            shown.deliver("rows")
        expect(tab.locator(".m3-line")).to_contain_text("S29")


def test_the_chart_widget_draws_its_selection_and_hovers(tab, tiny_lake):
    trade = tiny_lake.trades("AAA", "2011-12-30").row(5, named=True)
    time = np.datetime64(
        tiny_lake.trades("AAA", "2011-12-30")["time"].dt.replace_time_zone(None).to_physical()[5], "ns"
    )
    end = time + np.timedelta64(1, "ns")
    shown = Shown(tab, views.xy_chart(tiny_lake, "trades", "size", "price", symbols="AAA", start=time, end=end))
    shown.deliver("draw")
    expect(tab.locator(".m3-summary")).to_contain_text("1 point ")
    tab.hover(".m3-area")
    shown.deliver("hover")
    assert list(map(float, tab.locator(".m3-charted dd").all_text_contents())) == [trade["price"], trade["size"]]
    # JupyterLab takes keys as commands, such as `dd` to delete the cell, unless the focus has this mark.
    for part in (".m3-area", ".m3-summary", "[name=follow]"):
        tab.evaluate("document.activeElement.blur()")
        tab.click(part)
        assert tab.evaluate("document.activeElement.hasAttribute('data-lm-suppress-shortcuts')")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lake: views.xy_chart(lake, "nope"), "no table 'nope'"),
        (lambda lake: views.xy_chart(lake, "trades", y="bid"), "y='bid' is not known.*'price'"),
        (lambda lake: views.xy_chart(lake, "trades", start="soon"), "start='soon' is not a date"),
        (lambda lake: views.xy_chart(lake, "trades", max_points=9), "60,000 rows of 'trades'"),
        (lambda lake: views.newest_rows(lake, rows=0), "rows=0 must be a whole number from 1"),
        (lambda lake: views.serve(str(lake.path)), "neither a lake nor a live writer"),
    ],
)
def test_a_mistake_fails_at_the_call(tiny_lake, call, message):
    with pytest.raises(LakeError, match=message):
        call(tiny_lake)


@pytest.mark.parametrize(("package", "call"), [("anywidget", views.newest_rows), ("aiohttp", views.serve)])
def test_a_missing_extra_gives_the_install_command(tiny_lake, monkeypatch, package, call):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(LakeError, match=f"pip install {package}"):
        call(tiny_lake)
