"""A docstring, split into the tool's description and what it says of each parameter."""

import re

_PARAMETER_SECTIONS = re.compile(
    r"""
      ^(?:Args|Arguments|Parameters|Params):[ ]*\n (?:[ \t].*\n|\n)*     # Google
    | ^Parameters\n-{3,}\n (?:(?!.+\n-{3,}\n).*\n)*                      # NumPy
    | ^[:@](?:param|type)\b.*\n (?:[ \t].*\n)*                           # Sphinx, Epydoc
    """,
    re.MULTILINE | re.VERBOSE,
)


def summary(docstring: str) -> str:
    """Everything but the parameters, which the schema carries. Notes and warnings stay."""
    return _PARAMETER_SECTIONS.sub("", docstring + "\n").strip()


def parameter_texts(docstring: str) -> dict[str, str]:
    if not (sections := _PARAMETER_SECTIONS.findall(docstring + "\n")):
        return {}
    from docstring_parser import ParseError, parse

    try:
        parameters = parse("Summary.\n\n" + "".join(sections)).params
    except ParseError:
        return {}
    return {each.arg_name: " ".join(each.description.split()) for each in parameters if each.description}
