"""Working the review pages: in Chromium, or by reading and posting their forms as a browser would."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name, role="button"):
    """A button or a link that leads to another page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.click()


def off_thread(function, *arguments, **options):
    """Dagster runs an event loop, and Playwright's has this thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


class _Forms(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.forms, self._select, self._box = [], None, None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.forms.append((given["action"], {}))
        elif tag == "input" and (given.get("type") not in ("radio", "checkbox") or "checked" in given):
            self.forms[-1][1][given["name"]] = given.get("value", "")
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and self._select and ("selected" in given or self._select not in self.forms[-1][1]):
            self.forms[-1][1][self._select] = given.get("value")
        elif tag == "textarea":
            self._box = given["name"]

    def handle_data(self, text):
        if self._box:
            self.forms[-1][1][self._box] = text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._select, self._box = self._select if tag == "option" else None, None


def form_of(page, having):
    """The address and the fields of the first form with this field."""
    return next((action, fields) for action, fields in _Forms(page.text).forms if having in fields)


def submit(api, page, having, **entered):
    action, fields = form_of(page, having)
    return api.post(action, data=fields | entered)


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.text)).split())
