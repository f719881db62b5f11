"""One fork server with the packages, for all of these tests."""

import pytest

from codetools import create_code_tools
from support.programs import LIBRARIES, unavailable


@pytest.fixture(scope="session")
def with_packages():
    """Gives a function that wraps tools. The first wrapper stays open, so that its fork server does too."""
    packages = ["numpy", "pandas", "matplotlib"]
    if "seccomp" not in create_code_tools([]).isolation():
        unavailable("this kernel has no seccomp")
    with create_code_tools([], packages=packages) as first:
        first.isolation()
        yield lambda tools=(), **options: create_code_tools(tools, packages=packages, **options)


@pytest.fixture(scope="session")
def with_libraries():
    """Does as `with_packages` does, with every library that the manual names."""
    packages = LIBRARIES
    if "seccomp" not in create_code_tools([]).isolation():
        unavailable("this kernel has no seccomp")
    with create_code_tools([], packages=packages) as first:
        first.isolation()
        yield lambda tools=(), **options: create_code_tools(tools, packages=packages, **options)
