"""Sphinx's settings for `make docs`."""

import inspect
from importlib.metadata import version as installed_version
from pathlib import Path

from pwrl._help import spelled

project = "pwrl"
author = copyright = "The pwrl developers"
release = installed_version("pwrl")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinxcontrib.katex",
]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"
smartquotes_action = "De"  # quotes stay straight, as a quoted value must run when it is copied

nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600

autodoc_default_options = {
    "members": True,
    "imported-members": True,
    "inherited-members": "BaseException,Task",
}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
napoleon_use_param = False

# Browsers draw MathML by themselves, so the equations need no fonts from the network.
katex_options = "output: 'mathml'"
katex_css_path = "site.css"
html_sourcelink_suffix = ""  # so that the tutorial downloads as a notebook
html_theme = "furo"
html_title = f"pwrl {release}"
html_static_path = ["static"]
html_js_files = ["site.js"]
html_search_scorer = str(Path(__file__).with_name("scorer.js"))


class Spelled(str):
    __repr__ = str.__str__


def brief(default):
    if default is inspect.Parameter.empty:
        return default
    return Spelled(text if len(text := spelled(default)) < 60 else "...")


def with_brief_defaults(app, what, name, public, options, signature, returned):
    if not signature:
        return None
    own = inspect.signature(public).parameters.values()
    bare = [
        x.replace(default=brief(x.default), annotation=x.empty) for x in own if x.name != "self"
    ]
    return str(inspect.Signature(bare)), None


def setup(app):
    app.connect("autodoc-process-signature", with_brief_defaults)
