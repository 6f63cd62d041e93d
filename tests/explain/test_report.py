"""The HTML report, as text and in a browser."""

import shutil

import numpy as np
import pandas as pd
import pytest

from sklearn_encmmd import explain_difference

from ..commands import orders
from ..models import WORDS, sentences

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def found():
    X, Y = orders(0, 150), orders(1, 150, price=1.5).assign(town=MARKUP)
    tables = (table.rename(columns={"price": f"</b>{MARKUP}"}) for table in (X, Y))
    return explain_difference(*tables, random_state=7)


def test_the_page_is_returned_and_written(found, tmp_path):
    page = found.to_html(tmp_path / "page.html", names=("May", MARKUP))
    assert (tmp_path / "page.html").read_text("utf-8") == page
    assert "with the seed 7" in page
    assert MARKUP not in page
    assert "&lt;img src=x" in page


def test_raw_rows_can_be_left_out(rng):
    X, Y = sentences(rng, 60), [f"{text} <u>" for text in sentences(rng, 60, WORDS[4:])]
    found = explain_difference(X, Y, random_state=0)
    typical = Y[found.typical_of_y[0]].replace("<u>", "&lt;u&gt;")
    assert typical in found.to_html()
    assert typical not in found.to_html(examples=False)


def test_the_page_of_200_columns_is_small(rng):
    X, Y = (pd.DataFrame(rows) for rows in rng.normal(size=(2, 150, 200)))
    for table in X, Y:
        table[list(range(50))] = rng.choice(
            [f"level {i}" * 4 for i in range(20)], (150, 50)
        )
    Y[199] += 2
    page = explain_difference(X, Y, random_state=0).to_html()
    assert page.count('<th scope="row">') == 200
    assert len(page.encode()) < 2e6


@pytest.mark.slow
def test_in_a_browser(found, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    found.to_html(path := tmp_path / "page.html")
    events, requests = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        names = page.locator("#columns tbody th")
        sizes = page.locator("#columns tbody td:nth-child(2)")
        page.get_by_role("button", name="Size").click()
        values = sizes.evaluate_all("cells => cells.map(c => +c.dataset.value)")
        expected = sorted((column.size for column in found.columns), reverse=True)
        np.testing.assert_allclose(values, expected, atol=1e-6)
        page.get_by_role("button", name="Column").click()
        shown = [text.split()[0] for text in names.all_inner_texts()]
        assert shown == ["</b><img", "day", "items", "paid", "town"]
    assert (events, requests) == ([], [path.as_uri()])
