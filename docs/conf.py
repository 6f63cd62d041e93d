"""Sphinx configuration."""

import os

import sklearn_encmmd

project = "sklearn_encmmd"
release = sklearn_encmmd.__version__
copyright = "the sklearn_encmmd developers"
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
templates_path = ["templates"]
html_theme = "furo"
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    # The pretrained examples download models, so they run only when asked to.
    "filename_pattern": r"\.py$"
    if os.environ.get("ALL_EXAMPLES")
    else r"[/\\]plot_\w+\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "write_computation_times": False,
}
