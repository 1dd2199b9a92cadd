"""Sphinx's settings for the manual's site."""

project, html_title, html_theme, html_show_copyright = "phasenet", "phasenet", "furo", False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_member_order, autodoc_typehints, autodoc_inherit_docstrings = "bysource", "none", False
napoleon_use_ivar, napoleon_attr_annotations = True, False
