"""Take the docs' pictures of the review pages, from the home that the tutorial leaves.

    python docs/screenshots.py feedback-home

It needs `chromium` on the PATH, and a font with Chinese characters.
"""

import argparse
import shutil
import socket
import threading
from pathlib import Path

import polars as pl
import uvicorn
from playwright.sync_api import sync_playwright

from feedback_pipeline.home.folder import Home, open_home
from feedback_pipeline.rules import store
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.app import create_app
from feedback_pipeline.service.rendering import url

WIDTH = 1180


def pictures(home: Home) -> dict[str, tuple[str, int]]:
    """Each one's address and height."""
    week = home.tables.weeks(EDITS)[0]
    edits = home.tables.scan(EDITS, [week]).filter(language="en", signal="hard_error")
    busiest = edits.sort(-pl.col("changes").list.len().cast(pl.Int64), "content_hash").head(1).collect()
    drafts = [
        rule for rule in store.read(home.decisions) if rule.status == "draft" and rule.backtest and rule.in_prompt
    ]
    return {
        "overview": ("/", 550),
        "audit": (f"/audit/{week}/{busiest['content_hash'].item()}", 880),
        "gaps": (url("/gaps", week=week), 620),
        "rule": (f"/rules/{drafts[0].rule_id}", 760),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).with_suffix(""))
    options = parser.parse_args(arguments)
    home = open_home(options.home.resolve())
    server = uvicorn.Server(uvicorn.Config(create_app(home, Access({})), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener, sync_playwright() as driver:
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        for name, (address, height) in pictures(home).items():
            page.set_viewport_size({"width": WIDTH, "height": height})
            if not (response := page.goto(address)) or not response.ok:
                raise SystemExit(f"{address} couldn't be shown.")
            page.screenshot(path=options.output / f"{name}.png")
        browser.close()
        server.should_exit = True
        thread.join()


if __name__ == "__main__":
    main()
