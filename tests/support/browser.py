"""A page in a real, headless Chromium."""

from contextlib import contextmanager

from tests.support.needs import program

# Chromium otherwise calls its maker's hosts at every start.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def browser_page(width=1400, height=1000, **options):
    """Yield a Playwright page. `options` go to `new_page`, as in `color_scheme="dark"`."""
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_FLAGS) as browser:
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(120_000)
        yield page
