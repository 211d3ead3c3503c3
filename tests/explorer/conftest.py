from contextlib import ExitStack

import pytest

from tests.explorer import browsers
from tests.explorer.helpers import explorer

_BROWSERS = {
    "chromium": (browsers.chromium_path, browsers.chromium),
    "firefox": (browsers.firefox_path, browsers.firefox),
}


@pytest.fixture(scope="package", params=_BROWSERS)
def browser(request):
    find, start = _BROWSERS[request.param]
    if not find():
        pytest.skip(f"there is no {request.param} on the PATH")
    with start() as page:
        yield page


@pytest.fixture(scope="package")
def asia_address():
    with explorer("asia") as (_, address):
        yield address


@pytest.fixture
def opened(browser, asia_address):
    """Opens a network, with `fragment` after its address. A fault in the page fails the test."""

    def open_page(network, *options, fragment="", width=1280):
        address = asia_address
        if network != "asia":
            _, address = servers.enter_context(explorer(network, *options))
        browser.open(address + fragment, width)
        return browser

    with ExitStack() as servers:
        yield open_page
        browser.leave()
    faults, browser.faults = browser.faults, []
    assert faults == []
