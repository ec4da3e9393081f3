"""An MkDocs hook: each line such as `::: MAE` becomes an entry built from its docstring."""

import inspect
import pkgutil
import re

import streammetrics as sm
from streammetrics.core.docstrings import Docstring

DIRECTIVE = re.compile(r"^::: (\S+)$", re.MULTILINE)


def on_page_markdown(markdown, **_):
    documented_classes = set()
    return DIRECTIVE.sub(lambda match: render_entry(match[1], documented_classes), markdown)


def resolve_name(name):
    module, _, attribute = f"streammetrics.{name}".rpartition(".")
    return pkgutil.resolve_name(f"{module}:{attribute}")


def get_parameters(value):
    """The parameters of `value`. A non-metric class that defines no `__init__` has none."""
    if inspect.isclass(value) and not isinstance(value, type(sm.Metric)):
        if "__init__" not in vars(value):
            return []
        value = value.__init__
    parameters = inspect.signature(value).parameters.values()
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in parameters
        if parameter.name != "self"
    ]


def _render_description(name, value):
    text, descriptions, example = Docstring.from_text(value.__doc__)
    parameters = [] if isinstance(value, property) else get_parameters(value)
    defaults = {
        parameter.name: f"`{parameter.default!r}`"
        for parameter in parameters
        if parameter.default is not parameter.empty
    }
    signature = "" if isinstance(value, property) else str(inspect.Signature(parameters))
    rows = [
        f"| `{argument}` | {defaults.get(argument, '')} | {descriptions[argument]} |"
        for argument in descriptions
    ]
    table = "\n".join(["| Argument | Default | Meaning |", "|---|---|---|", *rows])
    parts = [f"**`{name}{signature.replace('Ellipsis', '...')}`**", text, table * bool(rows)]
    return "\n\n".join([*parts, f"```pycon\n{example}\n```" * bool(example)])


def render_entry(name, documented_classes):
    value, short_name = resolve_name(name), name.rpartition(".")[2]
    parts = [f"### {name.removeprefix('integrations.')}", _render_description(short_name, value)]
    bases = getattr(value, "__mro__", ())
    core_classes = sm.StatefulMetric.__mro__
    for base in (
        bases if value in core_classes else (cls for cls in bases if cls not in core_classes)
    ):
        # Document each method once per page, and those of the base classes only under them.
        if base.__module__.startswith("streammetrics") and base not in documented_classes:
            documented_classes.add(base)
            parts += (
                _render_description(f".{member_name}", member)
                for member_name, member in vars(base).items()
                if (member_name == "__call__" or not member_name.startswith("_"))
                and (inspect.isfunction(member) or isinstance(member, property))
                and member.__doc__
            )
    return "\n\n".join(parts)
