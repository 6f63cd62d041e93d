"""What is shown of an explanation: printed, in a notebook, as a page and in a browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sklearn_encmmd import explain_difference
from sklearn_encmmd._explain import explain as module
from sklearn_encmmd._explain.finding import Finding, Scatter
from sklearn_encmmd._explain.groups import GroupChanges
from sklearn_encmmd._explain.tabular import explain_table

from ..commands import orders
from ..oracles import make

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


def finding(summary, pvalue=0.01, shares=(0.0, 0.25), columns=(), chart=None):
    rows = np.array([3, 1]), np.array([7, 2, 5])
    return Finding(summary, "planted", columns, *shares, pvalue, *rows, chart)


@pytest.fixture
def explained(monkeypatch):
    """Explain two samples as if the search had come to the given findings."""

    def explained(X, Y, *findings, **options):
        if isinstance(X, pd.DataFrame):
            monkeypatch.setattr(
                module,
                "explain_table",
                lambda *args: explain_table(*args)._replace(findings=findings),
            )
        else:
            changes = GroupChanges(findings, ())
            monkeypatch.setattr(module, "explain_groups", lambda *_: changes)
        return explain_difference(X, Y, make("gaussian"), **options)

    return explained


def everywhere(found):
    return repr(found), found.to_html(), found._repr_html_()


def test_findings_lead_with_rows_of_the_sample_that_has_more_of_them(explained):
    X, Y = orders(0), orders(1, price=9)
    findings = [
        finding("fewer", shares=(0.25, 0.125), columns=("day",)),
        finding("dearer", columns=("price",)),
        finding("mere noise", pvalue=0.3),
    ]
    found = explained(X, Y, *findings)
    assert [each.summary for each in found.findings] == ["dearer", "fewer"]
    for text in everywhere(found):
        parts = "dearer", "25.0%", f"{Y.price[7]:g}", "fewer", f"{X.day[3]:%Y-%m-%d}"
        assert re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)
        assert "mere noise" not in text
    assert f"such as row 7 of Y: price={Y.price[7]:g}" in repr(found)


def test_a_lead_is_shown_as_one_and_only_after_a_rejection(explained, data):
    _, X, Y = data
    found = explained(X, Y + 2, finding("a hunch", pvalue=0.2))
    assert not found.findings
    for text in everywhere(found):
        assert text.index("No single cause") < text.index("a hunch")
    clueless = explained(X, Y + 2, finding("a hunch", pvalue=0.9))
    assert f"such as rows {clueless.typical_of_y[0]}, " in repr(clueless)
    for text in everywhere(explained(X, X[::-1], finding("a hunch", pvalue=0.2))):
        assert "No difference found" in text
        assert not re.search("hunch|best lead|such as|Examples", text)


def test_items_are_the_examples_of_embeddings(explained, data, tmp_path):
    _, X, Y = data
    texts = [f"old {i}" for i in range(30)], [f"new {i} {MARKUP}" for i in range(25)]
    found = explained(X, Y, finding("a topic"), items=texts)
    assert (found.items_x, found.items_y) == tuple(map(tuple, texts))
    assert all("new 7 " in text for text in everywhere(found))
    assert MARKUP not in found.to_html() + found._repr_html_()
    assert "new 7" not in found.to_html(examples=False)

    paths = [tmp_path / f"{i}.png" for i in range(55)]
    for path in paths:
        Image.new("L", (4, 4)).save(path)
    for given in paths, pd.Series(map(str, paths)):
        found = explained(X, Y, finding("a topic"), items=(given[:30], given[30:]))
        assert f"such as {paths[37]}" in repr(found)
        assert found.to_html().count("<figure>") == 3


def test_items_do_not_hide_the_columns_of_a_mixed_table():
    names = [[f"order {side}{i}" for i in range(60)] for side in "xy"]
    found = explain_difference(
        orders(0), orders(1, price=9), make("gaussian"), items=names
    )
    assert found.findings[0].columns == ("price",)
    assert f"such as 'order y{found.findings[0].rows_y[0]}'" in repr(found)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["a"] * 30, "must be a pair"),
        (("a", "b"), r"items\[0\] is a single string"),
        ((["a"] * 30, ["b"] * 24), r"items\[1\] has 24 items, but Y has 25 rows"),
        ((range(30), range(25)), "Turn ids or labels into strings"),
        ((["a"] * 30, None), r"items\[1\]"),
        ((["a"] * 30, [Image.new("L", (1, 1))] * 25), "images for one sample"),
    ],
)
def test_bad_items(items, message, data):
    with pytest.raises(ValueError, match=message):
        make("gaussian").fit(data[0]).explain(*data[1:], items=items)


def test_findings_keep_rare_values_out_of_a_page_without_examples(explained):
    points = np.array([[0.5, 0.5]])
    chart = Scatter(("a", "b"), points, points, (("1", "98765"), ("1", "2")))
    summary = "'Köln' and 'ann@example.com' are stuck at 5551234567"
    found = explained(orders(0), orders(1), finding(summary, chart=chart))
    page, discreet = found.to_html(), found.to_html(examples=False)
    for secret in "ann@example.com", "5551234", "98765", "scatter plot", "Examples":
        assert secret in page
        assert secret not in discreet
    assert "&#39;Köln&#39; and … are stuck" in discreet


def test_a_finding_of_a_few_rows_is_only_located_without_examples(explained):
    few = finding("price is 91234", shares=(0, 0.05), columns=("price",))
    page = explained(orders(0), orders(1), few).to_html(examples=False)
    assert "91234" not in page
    assert "a change in fewer than 10 rows, in price" in page


def test_a_groups_words_stay_without_examples_if_ten_texts_hold_them(explained, data):
    texts = ["Bank, loan"] * 10 + ["Smith"] * 9 + ["Smithy"] * 11, ["other"] * 25
    group = finding("a group ('bank loan', 'smith')", shares=(0.6, 0))
    page = explained(*data[1:], group, items=texts).to_html(examples=False)
    assert "a group (&#39;bank loan&#39;, …)" in page


def test_shares_are_said_once_and_with_their_event(explained):
    findings = [
        finding("price doubled; above 40: 0% -> 25.0%"),
        finding("town is 'a; b': 0% -> 25.0%"),
    ]
    lines = list(
        map(str.strip, repr(explained(orders(0), orders(1), *findings)).split("\n"))
    )
    place = lines.index("1. price doubled")
    assert lines[place + 1] == "above 40: 0% -> 25.0% of the rows, p = 0.01"
    assert lines[place + 3 : place + 5] == [
        "2. town is 'a; b'",
        "0% -> 25.0% of the rows, p = 0.01",
    ]


def test_only_columns_that_differ_are_drawn(rng):
    X = pd.DataFrame(rng.normal(size=(99, 12))).add_prefix("c").assign(kind="a")
    Y = X.assign(c7=X.c7 + 2)
    page = explain_difference(X, Y, random_state=0).to_html()
    assert re.findall(r'<th scope="row">(\w+)', page) == ["c7"]
    assert page.index("<footer>") < page.index("Compared as categories")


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
        names = page.locator(".columns tbody th")
        sizes = page.locator(".columns tbody td:nth-child(2)")
        page.get_by_role("button", name="Size").click()
        values = sizes.evaluate_all("cells => cells.map(c => +c.dataset.value)")
        changed = [c for c in found.columns if c.adjusted_pvalue <= 0.05]
        expected = sorted((column.size for column in changed), reverse=True)
        np.testing.assert_allclose(values, expected, atol=1e-6)
        page.get_by_role("button", name="Column").click()
        shown = [text.split()[0] for text in names.all_inner_texts()]
        assert shown == ["</b><img", "town"]
    assert (events, requests) == ([], [path.as_uri()])


@pytest.mark.slow
def test_a_notebook_and_the_report_do_not_style_each_other(found):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    dark = "<style>.cell table, .cell tbody tr:nth-child(odd) { color: #fff; }</style>"
    host = '<div id="host"><h1 class="lead x">A</h1><table><tr><td>1</table></div>'
    looks = """all => all.map(each => getComputedStyle(each)).map(
        s => [s.color, s.backgroundColor, s.fontSize, s.padding])"""
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()

        def shown(selector, *parts):
            page.set_content(f'<!DOCTYPE html><div class="cell">{"".join(parts)}</div>')
            return page.locator(selector).evaluate_all(looks)

        report = found._repr_html_()
        alone = shown(".encmmd *", report)
        assert alone
        assert shown(".encmmd *", report, dark) == alone
        assert shown("#host *", report, host) == shown("#host *", host)
