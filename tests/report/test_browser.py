"""Pages of 1,000 variables, searched and zoomed in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from rayjt.report import pages
from tests.report import records

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")

OPTIONS = [
    *("--headless", "--disable-gpu", "--no-first-run", "--window-size=1200,900", "--dump-dom"),
    *("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.getClientRects().length);
const search = (box, text) => { all("input")[box].value = text; all("input")[box].dispatchEvent(new Event("input")); };
const press = (text) => all("button").find((b) => b.textContent.startsWith(text)).click();
const seen = { title: document.title, images: document.images.length };
seen.overflows = document.documentElement.scrollWidth > innerWidth;
"""


def observed(page, steps, folder):
    """What a script, run after the page's own, left in `seen`."""
    script = f"<script>{{{HELPERS}{steps}document.body.dataset.seen = JSON.stringify(seen);}}</script></body>"
    (folder / "page.html").write_text(page.replace("</body>", script), encoding="utf-8")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [CHROMIUM, *OPTIONS, *as_root, f"--user-data-dir={folder / 'profile'}", (folder / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', dom)[1]))


def test_calibration_page(tmp_path):
    posterior, priors = records.posterior(1000), records.marginals(1000, 1)
    page = pages.calibration_page(posterior, records.plan(1000), records.timeline(4), priors, "</title>")
    steps = r"""
    seen.first = all("article").length;
    press("Show more");
    seen.more = all("article").length;
    search(0, "<\/SCRIPT>");
    seen.found = all("article h3").map((e) => e.textContent);
    seen.bars = all("article b, article i").map((e) => e.getBoundingClientRect().width / e.parentNode.clientWidth);
    search(0, "<5");
    seen.observed = all("article h3 *").map((e) => e.textContent);
    """
    seen = observed(page, steps, tmp_path)
    chances = [
        p for pair in zip(posterior["marginals"]["</script>"].values(), priors["</script>"].values()) for p in pair
    ]
    assert seen.pop("bars") == pytest.approx(chances, abs=0.01)
    assert seen == {
        **{"title": "Calibration: </title>", "images": 0, "overflows": False},
        **{"first": 12, "more": 60, "found": ["</script>"], "observed": ["<5", "observed"]},
    }


def test_a_networks_text_stays_in_its_boxes_and_a_search_zooms_to_one(tmp_path):
    names = ["W" * 80, "ERRLOWOUTPUT_OF_THE_LEFT_VENTRICLE", "肺癌" * 30, *records.AWKWARD]
    model = records.model(300) | {"display_names": dict(zip(records.names(30)[20:], names))}
    model["descriptions"] = {"v7": records.AWKWARD[2]}
    page = pages.calibration_page(records.posterior(300), records.plan(3), [], None, "t", model)
    steps = r"""
    const picture = all(".boxes")[0], boxes = all(".boxes .dot");
    seen.boxes = boxes.length;
    seen.small = picture.getScreenCTM().a < 0.5;
    search(0, "v21");
    const [found, frame] = [all(".found")[0], picture].map((e) => e.getBoundingClientRect());
    seen.found = all(".boxes .found text")[0].textContent;
    seen.legible = found.width > 100 && found.left > frame.left && found.right < frame.right && found.top > frame.top;
    seen.spilt = boxes.flatMap((box) => {
      const { x, width } = box.querySelector("polygon").getBBox();
      const spills = (text) => text.x < x || text.x + text.width > x + width;
      return [...box.querySelectorAll("text")].filter((e) => spills(e.getBBox())).map((e) => e.textContent);
    });
    """
    assert observed(page, steps, tmp_path) == {
        **{"title": "Calibration: t", "images": 0, "overflows": False},
        **{"boxes": 300, "small": True, "found": "ERRLOWOUTPUT_OF_", "legible": True, "spilt": []},
    }


def test_learning_page(tmp_path):
    result = records.learning(1000, converged=False)
    steps = r"""
    seen.warning = all(".warning strong")[0].textContent;
    seen.dots = all(".dot").length;
    search(0, "v99");
    seen.labels = all(".dot text").map((e) => e.textContent);
    search(0, "");
    press("Zoom in"); press("Zoom in");
    seen.zoomed = all(".dot text").length;
    search(1, "<5");
    seen.edges = all("tbody.items")[1].querySelectorAll("tr:not([hidden])").length;
    """
    assert observed(pages.learning_page(result, "data.csv"), steps, tmp_path) == {
        **{"title": "Learned graph: data.csv", "images": 0, "overflows": False},
        "warning": "NOT CONVERGED. The chains differ on </script>.",
        **{"dots": 1000, "labels": ["v99"], "zoomed": 1000, "edges": (result["edge_probability"][0] >= 0.05).sum()},
    }
