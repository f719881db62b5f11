import pytest

from codetools.errors import DefinitionError
from codetools.toolkits.selection import select
from codetools.tools.toolkit import Toolkit

KIT = Toolkit("kit", {name: lambda: 1 for name in "abc"}, "Guidelines.")


def test_only_exclude_and_settings_make_a_new_toolkit():
    chosen = select(KIT, only=["a", "b"], exclude="b", settings={"a": {"max_runs": 2}})
    assert (list(chosen.tools), chosen.tools["a"].max_runs, chosen.guidelines) == (["a"], 2, "Guidelines.")
    assert KIT.tools["a"].max_runs is None


@pytest.mark.parametrize("options", [{"only": ["d"]}, {"exclude": ["d"]}, {"settings": {"d": {}}}])
def test_a_misspelt_name_is_an_error(options):
    with pytest.raises(DefinitionError, match="names 'd', but its tools are a, b, c"):
        select(KIT, **options)
