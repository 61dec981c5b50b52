"""What the page says, and what the terminal does not, when its server goes."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import m3lake
from m3lake import views
from m3lake.core.cancellation import stop_if_cancelled
from m3lake.views.desk.chart import Chart
from tests.views.desk.helpers import enter, opened


@contextmanager
def command(*arguments):
    line = [sys.executable, "-m", "m3lake", "live", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_paused_page_says_that_the_server_has_stopped(tab, tiny_lake):
    with views.serve(tiny_lake) as page:
        opened(tab, page.url)
        tab.click("button:text-is('Pause')")
    expect(tab.locator(".m3-status")).to_have_text("stopped")
    expect(tab.locator(".m3-notice")).to_contain_text(["The server has stopped."] * 2)
    expect(tab.locator("button:text-is('Resume')")).to_be_disabled()


def test_a_server_that_stands_still_has_no_rate_until_it_goes_on(tab, tmp_path):
    with command(tmp_path / "new", "--simulate", "--rate", "200") as (process, url):
        opened(tab, url)
        expect(tab.locator(".m3-flow")).to_contain_text(["rows/s"] * 2)
        process.send_signal(signal.SIGSTOP)
        expect(tab.locator(".m3-notice")).to_contain_text(["The server does not answer."] * 2)
        assert tab.locator(".m3-flow, .m3-status").all_text_contents() == ["waiting", "", ""]
        process.send_signal(signal.SIGCONT)
        expect(tab.locator(".m3-flow")).to_contain_text(["rows/s"] * 2)
        expect(tab.locator(".m3-notice")).to_have_text(["", ""])


@pytest.mark.parametrize("again", [False, True])
def test_ctrl_c_during_a_draw_ends_without_a_traceback(tab, tiny_copy, again):
    with command(tiny_copy.path, "--simulate", "--append", "--rate", "2000") as (process, url):
        opened(tab, url)
        enter(tab, "start", "")
        tab.select_option("[name=table]", "nbbo")
        tab.evaluate("""() => {
            const draw = [...document.querySelectorAll("button")].find((each) => each.textContent === "Draw");
            setInterval(() => draw.click(), 5);
        }""")
        expect(tab.locator("[name=y]")).to_have_value("bid")
        process.send_signal(signal.SIGINT)
        said = "".join(process.stderr.readline() for _ in range(3))
        while again and process.poll() is None:
            process.send_signal(signal.SIGINT)
            tab.wait_for_timeout(20)
        said += process.stderr.read()
        assert process.wait() in ((0, -signal.SIGINT) if again else (0,))
    assert [line for line in said.splitlines() if line and not line.startswith(("Simulating", "Stored"))] == [
        "Stopping. Ctrl-C again does not wait."
    ]
    expect(tab.locator(".m3-status")).to_have_text("stopped")
    assert m3lake.open(tiny_copy.path).read("orders").height > 0


def test_closing_cancels_a_read_and_leaves_no_thread_behind(tab, tiny_lake, monkeypatch, caplog):
    reading = []

    def endless(*_):
        reading.append(threading.current_thread())
        while True:
            stop_if_cancelled()
            threading.Event().wait(0.05)

    monkeypatch.setattr(Chart, "draw", endless)
    with views.serve(tiny_lake) as page:
        tab.goto(page.url)
        while not reading:
            tab.wait_for_timeout(10)
    reading[0].join(60)
    assert not reading[0].is_alive() and not caplog.records
