import queue
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from m3lake import LakeError, UnknownNameWarning, views
from tests.views.desk.helpers import TEN, expect_points

# What anywidget gives a module, with the kernel's side left to the test.
HOST = """async ([script, style, options]) => {
    document.head.append(Object.assign(document.createElement("style"), { textContent: style }));
    const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
    const listeners = [];
    window.deliver = (reply, bytes) => {
        const buffers = bytes ? [new DataView(Uint8Array.fromHex(bytes).buffer)] : [];
        for (const listener of listeners) listener(reply, buffers);
    };
    window.model = {
        get: () => options,
        set: (_, changed) => (options = changed),
        save_changes: () => toKernel({ options }),
        send: toKernel,
        on: (_, listener) => listeners.push(listener),
    };
    module.default.render({ model, el: document.body });
}"""


class Shown:
    def __init__(self, tab, widget):
        self.tab, self.replies = tab, queue.Queue()
        widget.send = lambda reply, buffers: self.replies.put([reply, buffers and buffers[0].hex()])

        def receive(message):
            if "options" in message:
                widget._options = message["options"]
            else:
                widget._handle_custom_msg(message, [])

        tab.expose_function("toKernel", receive)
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
        assert [reply["kind"] for reply, _ in list(shown.replies.queue)].count("rows") <= 1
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


@pytest.mark.parametrize("view", ["paused rows", "chart"])
def test_a_widget_at_rest_notices_a_kernel_that_is_silent_and_one_that_has_gone(tab, tiny_lake, view):
    is_chart = view == "chart"
    shown = Shown(tab, views.xy_chart(tiny_lake, "trades") if is_chart else views.newest_rows(tiny_lake, paused=True))
    shown.deliver("draw" if is_chart else "rows")
    notice = tab.locator(".m3-notice")
    expect(notice).to_contain_text("The kernel does not answer")
    shown.deliver("ping")
    expect(notice).to_be_empty()
    # As JupyterLab does after a restart.
    tab.evaluate("() => { model.send = () => { throw new Error('Cannot send'); }; }")
    expect(notice).to_contain_text("The kernel has restarted or stopped.")


def test_a_widget_claims_no_rate_while_its_kernel_is_silent(tab, empty_lake):
    with empty_lake.live() as live:
        live.append("orders", {"symbol": "A", "time": TEN})
        shown = Shown(tab, views.newest_rows(live, "orders"))
        while "rows/s" not in "".join(tab.locator(".m3-flow").all_text_contents()):
            shown.deliver("rows")
        expect(tab.locator(".m3-status")).to_have_text("waiting")
        expect(tab.locator(".m3-flow")).to_be_empty()


def test_a_widget_shown_again_has_the_choices_made_in_it(tab, browser, tiny_lake):
    widget = views.xy_chart(tiny_lake, "trades", start="10:00", end="11:00")
    shown = Shown(tab, widget)
    shown.deliver("draw")
    tab.select_option("[name=table]", "quotes")
    shown.deliver("draw")
    with browser.new_page() as reloaded:
        Shown(reloaded, widget).deliver("draw")
        expect_points(reloaded, tiny_lake.quotes(None, "2011-12-30 10:00", "2011-12-30 11:00")["bid"].count())


def test_a_table_that_a_live_writer_may_yet_add_is_waited_for_with_a_warning(tab, tiny_copy):
    views.newest_rows(tiny_copy, ["orders", "nbbo"])
    with tiny_copy.live() as live:
        with pytest.warns(UnknownNameWarning, match="no table 'trade'. Did you mean 'trades'"):
            shown = Shown(tab, views.newest_rows(live, "trade"))
        shown.deliver("rows")
        expect(tab.locator(".m3-empty")).to_have_text("The lake has no table “trade” yet")
        live.append("trade", {"symbol": "FIRST", "time": TEN})
        while not tab.locator(".m3-symbol").count():
            shown.deliver("rows")
        expect(tab.locator(".m3-symbol")).to_contain_text("FIRST")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lake: views.xy_chart(lake, "nope"), "no table 'nope'"),
        (lambda lake: views.xy_chart(lake, "trades", y="bid"), "y='bid' is not known.*'price'"),
        (lambda lake: views.xy_chart(lake, "trades", start="soon"), "start='soon' is not a date"),
        (lambda lake: views.xy_chart(lake, "trades", max_points=9), "60,000 rows of 'trades'"),
        (lambda lake: views.newest_rows(lake, "trade"), "no table 'trade'. Did you mean 'trades'"),
        (lambda lake: views.newest_rows(lake, ["quotes", "nope"]), "no table 'nope'. Its tables are 'nbbo', 'quotes'"),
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
