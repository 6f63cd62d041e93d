"""What ``encmmd compare`` prints, and how it exits."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sklearn_encmmd._cli import compare as module

from ..commands import compare, orders
from ..models import WORDS, sentences, text_model


@pytest.fixture
def save(tmp_path):
    def save(*tables):
        paths = tmp_path / "old.csv", tmp_path / "new.csv"
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        return paths

    return save


def test_the_same_rows_do_not_differ(save):
    status, out, err = compare(*save(orders(0), orders(0)[::-1]))
    assert (status, err) == (0, "")
    assert "No difference" in out


def test_a_difference_is_named_and_can_be_ignored_or_tolerated(save, tmp_path):
    paths = save(orders(0, 200), orders(0, 200, price=1.6))
    status, out, _ = compare(*paths, "--html", tmp_path / "page.html")
    assert status == 1
    assert "What changed\n  1. price multiplied" in out
    assert "<h3>1. price multiplied" in (tmp_path / "page.html").read_text("utf-8")
    assert compare(*paths, "--ignore", "PRICE").status == 0
    assert compare(*paths, "--tolerance", "0.8").status == 0


def test_notes_on_the_method_wait_for_verbose(save):
    paths = *save(orders(0), orders(1)), "--ignore", "day"
    brief, verbose = compare(*paths).out, compare(*paths, "--verbose").out
    assert verbose.startswith(brief)
    assert "'day': These columns were left out" in brief
    assert "Compared as categories" in verbose.removeprefix(brief)
    assert "Compared as" not in brief


def test_json_and_the_seed(save):
    paths = save(orders(0), orders(1))
    found = compare(*paths, "--json", "--alpha", "0.01").json
    assert {"pvalue", "reject", "notes", "columns", "segments"} <= found.keys()
    assert (found["sample_sizes"], found["alpha"]) == ([60, 60], 0.01)
    assert compare(*paths, "--json").json["pvalue"] == found["pvalue"]
    assert compare(*paths, "--json", "--seed", 1).json["pvalue"] != found["pvalue"]


def test_json_has_a_few_examples_of_each_finding(save):
    new = orders(1, 200)
    new.loc[100:, "town"] = "Leeds"
    paths = save(orders(0, 200), new)
    found = compare(*paths, "--json").json
    first = found["findings"][0]
    assert (first["columns"], first["share_y"], found["lead"]) == (["town"], 0.5, None)
    assert len(first["examples"]) == 4
    for example in first["examples"]:
        assert (example["sample"], example["cells"]["town"]) == ("new", "Leeds")
        assert float(example["cells"]["price"]) == new.price[example["row"]]
    discreet = compare(*paths, "--json", "--no-examples").json
    assert discreet["findings"][0] == first | {"examples": []}


def test_given(save):
    table = orders(0, 400)
    table["price"] += 30 * table.paid
    paths = save(table[:200], table[200:].query("~paid or index % 4 == 0"))
    assert compare(*paths).status == 1
    assert compare(*paths, "--given", "paid").status == 0


def test_a_column_in_one_file_is_the_first_finding(save):
    paths = save(orders(0), orders(0).drop(columns="town"))
    status, out, _ = compare(*paths)
    assert status == 1
    assert out.index("'town': Only in OLD") < out.index("In the shared columns")
    assert compare(*paths, "--ignore", "town").status == 0


def test_groups_are_permuted_whole_and_not_compared(save):
    old, new = (
        orders(seed, 12)
        .assign(customer=12 * seed + np.arange(12))
        .loc[[*range(12)] * 8]
        for seed in (0, 1)
    )
    paths = save(old, new)
    found = compare(*paths, "--groups", "Customer", "--json").json
    assert not found["differs"]
    assert "customer" not in [column["name"] for column in found["columns"]]
    refusal = compare(*paths, "--ignore", "customer").err
    assert "pass --groups" in refusal
    assert "pass --independent" in refusal
    assert compare(*paths, "--independent", "--ignore", "customer").status == 1
    assert "in every row" in compare(*paths, "--groups", "items").err


def test_kinds(save):
    paths = save(orders(0), orders(1))
    columns = compare(*paths, "--json", "--kind", "items=category").json["columns"]
    assert {c["name"]: c["kind"] for c in columns}["items"] == "category"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ignore", "prize"], "'prize', which is in neither file"),
        (["--given", "prize"], "--given names 'prize'"),
        (["--alpha", "5"], "not a share"),
        (["--encoding", "klingon"], "not an encoding"),
        (["--encoder", "a/model"], "these are tables"),
        (["--html", "no/such/folder/page.html"], "no/such/folder"),
    ],
)
def test_bad_flags(flags, message, save):
    status, out, err = compare(*save(orders(0), orders(1)), *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_the_page_cannot_replace_the_data(save):
    old, new = save(orders(0), orders(1))
    before = new.read_bytes()
    assert compare(old, new, "--html", new).status == 2
    assert new.read_bytes() == before


def test_terminal_escapes_stay_text(save):
    tables = orders(0), orders(1).assign(town="\x1b[2J\u202e")
    out = compare(
        *save(*(t.rename(columns={"town": "\x1b]0;x\a"}) for t in tables))
    ).out
    assert r"\x1b[2J" in out
    assert out.replace("\n", "").isprintable()


def test_lines_of_text_with_and_without_a_model(rng, tmp_path):
    paths = tmp_path / "old.txt", tmp_path / "new.txt"
    for path, words in zip(paths, (WORDS[:10], WORDS[:11]), strict=True):
        path.write_text("\n\n".join(sentences(rng, 80, words)))
    found = compare(*paths, "--json").json
    assert (found["sample_sizes"], found["terms"][0]["term"]) == ([80, 80], "stock")
    (example, *_) = found["findings"][0]["examples"]
    assert example["item"] == paths[1].read_text().split("\n\n")[example["row"]]
    assert "such as" in compare(*paths).out
    assert "such as" not in compare(*paths, "--no-examples").out
    status, out, err = compare(*paths, "--encoder", text_model(tmp_path / "model"))
    assert status == 1, err
    assert "stock" in out


def test_arrays(data, tmp_path):
    paths = tmp_path / "old.npy", tmp_path / "new.npy"
    np.save(paths[0], data[1])
    np.save(paths[1], data[1] + [0, 0, 3, 0, 0, 0])
    assert compare(*paths, "--json").json["columns"][0]["name"] == "2"
    assert compare(*paths, "--ignore", 2).status == 0


def test_folders_of_images(digits, tmp_path):
    for digit in 3, 8:
        (tmp_path / str(digit)).mkdir()
        for i, image in enumerate(digits[0][digits[1] == digit][:25]):
            Image.fromarray(np.uint8(15 * image)).save(tmp_path / f"{digit}/{i}.png")
    status, out, _ = compare(
        tmp_path / "3", tmp_path / "8", "--html", tmp_path / "page"
    )
    assert status == 1
    assert ".png" in out
    assert (tmp_path / "page").read_text("utf-8").count("<figure>") >= 8


def test_ctrl_c_and_our_own_faults_are_not_taken_for_a_difference(save, monkeypatch):
    for error, status in (KeyboardInterrupt, 130), (KeyError, 2):

        def fail(error=error, **_):
            raise error

        monkeypatch.setattr(module, "judge", fail)
        found = compare(*save(orders(0), orders(1)))
        assert (found.status, found.err.count("\n")) == (status, 1)


def test_a_missing_extra_is_named(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "[cli]" in compare(*save(orders(0), orders(1))).err


def test_help_imports_nothing_slow():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sklearn_encmmd",
        "compare",
        "-h",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--tolerance" in done.stdout
    assert "torch" not in done.stderr
    assert "numpy" not in done.stderr


def test_a_level_in_another_letter_case_is_named_as_such(save):
    new = orders(1).replace({"Köln": "KÖLN"})
    out = compare(*save(orders(0), new)).out
    assert "Take care\n  - 'town': 'KÖLN' and 'Köln' count as different levels" in out


def test_a_small_alpha_gets_the_permutations_that_it_needs(save):
    paths = save(orders(0), orders(1, price=100))
    found = compare(*paths, "--json", "--alpha", "0.0005").json
    assert (found["differs"], found["columns"][0]["name"]) == (True, "price")
    assert found["columns"][0]["adjusted_pvalue"] <= 0.0005


@pytest.mark.parametrize(("n", "flags"), [(3, []), (12, ["--tolerance", "0.9"])])
def test_a_test_that_could_not_reject_is_an_error(n, flags, save):
    status, out, err = compare(*save(orders(0, n), orders(1, n, price=100)), *flags)
    assert (status, out) == (2, "")
    assert "can never reject" in err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_failure_to_write_is_not_taken_for_a_difference(stream, save):
    old, new = save(orders(0), orders(0))
    new = new if stream == "stdout" else "missing.csv"
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "sklearn_encmmd", "compare", old, new],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: full},
            check=False,
        )
    assert done.returncode == 2
    assert b"Traceback" not in (done.stdout or b"") + (done.stderr or b"")


def test_no_examples_shows_no_value_that_few_rows_share(save, tmp_path):
    old, new = orders(0, 200), orders(1, 200)
    for table, start in (old, 5_551_230_000), (new, 5_559_870_000):
        table["phone"] = start + 7 * np.arange(200)
    new = new.astype({"price": object})
    new.loc[0, "price"] = "ann@example.com"
    new.loc[:59, "town"] = [f"Ward {'ABCDEFGHIJ'[i % 10]} of Leeds" for i in range(60)]
    new.loc[60:99, "town"] = "Newtown"
    paths, page = (*save(old, new), "--keep", "phone"), tmp_path / "page.html"

    def shown(*flags):
        text = compare(*paths, "--html", page, *flags).out + page.read_text("utf-8")
        return text + compare(*paths, "--json", *flags).out

    everything, discreet = shown(), shown("--no-examples")
    for secret in "ann@example.com", "of Leeds", "555123", "555987":
        assert secret in everything
        assert secret not in discreet
    assert "Newtown" in discreet
