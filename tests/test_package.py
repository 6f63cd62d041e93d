"""The package's shape: layers, lazy extras and documented names."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import sklearn_encmmd

ROOT = Path(sklearn_encmmd.__file__).parent
LAYERS = [
    *("_data", "_engine", "_encoders", "_members", "_run", "_verdicts", "_explain"),
    *("_estimators", "_questions", "_history", "_monitor", "_io", "_plot", "_cli"),
]


def imports(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*start, *module, alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_are_public(layer):
    forbidden = LAYERS[LAYERS.index(layer) + 1 :] + ["sklearn"] * (layer in LAYERS[:2])
    for path in (ROOT / layer).rglob("*.py"):
        for first, *rest in imports(path):
            assert first not in forbidden, path
            assert first != "sklearn" or not any(
                part.startswith("_") for part in rest
            ), path


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)


def test_tables_are_read_without_torch_or_scikit_learn():
    code = (
        "import sys, pyarrow\n"
        "from sklearn_encmmd._data.datasets import typed\n"
        "from sklearn_encmmd._data.reading import read_samples\n"
        "frame = pyarrow.table({'day': ['2020-01-01', '2020-01-02']})\n"
        "X, _ = typed(read_samples([frame, frame]))\n"
        "print(X.table.types[0].kind, sys.modules.keys() & {'torch', 'sklearn'})"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == "date set()"


def test_a_test_runs_without_any_extra():
    code = (
        "import sys\n"
        "EXTRAS = 'PIL dask duckdb matplotlib pandas polars pyarrow'.split()\n"
        "EXTRAS += ['tqdm', 'transformers', 'sentence_transformers']\n"
        "class Absent:\n"
        "    def find_spec(self, name, path, target=None):\n"
        "        if name in EXTRAS:\n"
        "            raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "from sklearn_encmmd import two_sample_test\n"
        "print(two_sample_test(range(20), range(15, 35), verbose=1).reject)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True).strip()
        == "True"
    )


@pytest.mark.parametrize("name", sklearn_encmmd.__all__)
def test_public_names_have_an_example(name):
    assert ">>> " in getattr(sklearn_encmmd, name).__doc__
