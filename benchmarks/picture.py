"""The README's picture: the map and some sightings from the demo's own report."""

import shutil
from pathlib import Path

from common import ROOT, timed
from playwright.sync_api import sync_playwright

PICTURE = ROOT / "docs" / "demo.jpg"
SIDE_BY_SIDE = """
    body { display: grid; grid-template-columns: 560px 540px; gap: 10px; margin: 0; padding: 0; max-width: none; }
    body > :not(:has(#map-plot), #accepted), h2, .note, .modebar { display: none !important; }
    .gallery { grid-template-columns: 1fr 1fr; gap: .8em; margin-top: 10px; }
"""
# The farthest markerless sighting of a rover, and the three nearest of anything.
CHOOSE = """() => {
    const figures = [...document.querySelectorAll("#accepted figure")];
    const markerless = figures.filter(each => each.textContent.includes("markerless"));
    const chosen = [markerless.find(each => !each.textContent.includes("lander")), ...markerless.slice(-3)];
    figures.filter(each => !chosen.includes(each)).forEach(each => each.remove());
    return Plotly.relayout("map-plot", {
        width: 560, height: 480, "margin.t": 10, "xaxis.title.text": "", "yaxis.title.text": "m"
    });
}"""


def photograph(report: Path, chromium: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True, viewport={"width": 1120, "height": 480})
        page.set_default_timeout(300_000)  # milliseconds; the cores may be busy
        page.goto(report.resolve().as_uri())
        page.add_style_tag(content=SIDE_BY_SIDE)
        page.evaluate(CHOOSE)
        page.screenshot(path=PICTURE, quality=80)


def picture(out: Path) -> None:
    if not (chromium := shutil.which("chromium")):
        print("picture: skipped, as Chromium is not installed")
        return
    timed("demo", "--out", out)
    photograph(out / "report.html", chromium)
    print(f"wrote {PICTURE}")
