"""Sphinx settings."""

import xews

project = "xews"
release = xews.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
exclude_patterns = ["_build"]
html_theme = "furo"
