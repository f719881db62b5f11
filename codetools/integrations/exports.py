"""The `for_*` methods of `CodeTools`."""


class Exports:
    """Gives the tools in the form that each SDK wants."""
