"""Sphinx's settings for `make docs`."""

from importlib.metadata import version as installed_version

project = "pwrl"
author = copyright = "The pwrl developers"
release = installed_version("pwrl")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinxcontrib.katex"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"

nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600

autodoc_default_options = {
    "members": True,
    "imported-members": True,
    "inherited-members": "BaseException,Task",
}
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autodoc_typehints = "none"
maximum_signature_line_length = 100

# Browsers draw MathML by themselves, so the equations need no fonts from the network.
katex_options = "output: 'mathml'"
html_theme = "furo"
html_title = "pwrl"
html_static_path = ["static"]
html_css_files = ["site.css"]
