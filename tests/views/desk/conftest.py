import pytest

from m3lake.bench.browser import headless_chromium


@pytest.fixture(scope="module")
def browser(chromium):
    with headless_chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    page = browser.new_page(viewport={"width": 1600, "height": 1000})
    # The first request may wait for the kernels to compile.
    page.set_default_timeout(180_000)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors
