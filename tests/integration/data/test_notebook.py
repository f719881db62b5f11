"""With packages, charts, warnings and tables behave as they do in a notebook."""

import io

import openpyxl
import pandas as pd
import pytest
from PIL import Image

from codetools import create_code_tools

HEAD = "import io, warnings, numpy as np, pandas as pd, matplotlib.pyplot as plt\nplt.rc('figure', figsize=(2, 2))\n"
RED, BLUE = "plt.bar(1, 1, color='#ff0000')\n", "plt.bar(1, 1, color='#0000ff')\n"
IN_A_BUFFER = "plt.savefig(b := io.BytesIO())\n{'type': 'image', 'mime_type': 'image/png', 'data': b, 'name': 'b.png'}"


@pytest.fixture(scope="module")
def run(with_packages):
    tools = with_packages()
    return lambda code, **options: tools.execute_sync(HEAD + code, **options)


def charts(result):
    """Return each image's name, with the colours of the bars in it."""
    found = {}
    for each in result.artifacts:
        seen = {colour for _, colour in Image.open(io.BytesIO(each.data)).convert("RGB").getcolors(2**24)}
        found[each.name] = "red" * ((255, 0, 0) in seen) + "blue" * ((0, 0, 255) in seen)
    return found


@pytest.mark.parametrize(
    "ending",
    [
        "plt.show()\nplt.clf()",
        "plt.tight_layout()",
        "plt.pause(0.01)",
        "plt.gca().set(title='x', xlim=(0, 2))",
        "plt.hist([1, 2, 2])",
        "plt.boxplot([1, 2])",
        "plt.pie([1], radius=0.1)",
        "plt.colorbar(plt.scatter([1], [1], c=[1]))",
        "pd.DataFrame({'a': [1, 1], 'b': [1, 2]}).groupby('a').b.plot()",
        "plt.gcf(), plt.gca()",
        "figure = plt.gcf()\nplt.show()\nfigure",
        "display(plt.gcf())",
        "plt.figure()\nreturn {'total': 1, 'line': plt.figure(1).gca().plot([1])}",
    ],
)
def test_a_script_gives_its_one_figure_once_however_it_ends(run, ending):
    result = run(RED + ending)
    assert (result.error, charts(result)) == (None, {"image.png": "red"})


@pytest.mark.parametrize(
    ("code", "images"),
    [
        (f"{RED}plt.show()\n{BLUE}", {"image.png": "red", "image-2.png": "blue"}),
        (f"{RED}plt.close()", {}),
        (f"{RED}plt.savefig('x.png')\nplt.show()", {"x.png": "red"}),
        (f"{RED}plt.show()\nplt.savefig('x.png')", {"image.png": "red", "x.png": "red"}),
        (f"{RED}plt.savefig('x.png')\nplt.bar(2, 1, color='#0000ff')", {"image.png": "redblue", "x.png": "red"}),
        (f"{RED}plt.show()\nplt.tight_layout()\nplt.savefig('x.png')", {"image.png": "red", "x.png": "red"}),
        (f"{RED}plt.savefig('x.png')\nplt.show()\n{BLUE}plt.savefig('x.png')", {"image.png": "red", "x.png": "blue"}),
        (f"{RED}plt.savefig('x.png')\nplt.figure()\n{BLUE}plt.savefig('x.png')", {"image.png": "red", "x.png": "blue"}),
        (f"{RED}with open('x.png', 'wb') as file: plt.savefig(file)", {"x.png": "red"}),
        (f"{RED}plt.ion()", {"image.png": "red"}),
        (RED + IN_A_BUFFER, {"b.png": "red"}),
        (f"{RED}plt.show()\n{BLUE}1 / 0", {"image.png": "red"}),
    ],
)
def test_showing_and_saving(run, code, images):
    assert charts(run(code)) == images


def test_a_chart_arrives_beside_a_value(run):
    result = run(f"{RED}return {{'total': 1}}")
    assert (result.value, charts(result)) == ({"total": 1}, {"image.png": "red"}) and "image.png" in result.text


def test_nothing_of_one_scripts_figure_or_warning_is_in_the_next(with_packages):
    with with_packages().session() as session:
        first = session.execute_sync(f"{HEAD}{RED}warnings.warn('look')\n1 / 0")
        second = session.execute_sync(f"\n\n{BLUE}warnings.warn('look')")
        third = session.execute_sync("1")
    assert [charts(each) for each in (first, second, third)] == [{}, {"image.png": "blue"}, {}]
    assert [each.stdout for each in (first, second, third)] == ["UserWarning: look\n"] * 2 + [""]


def test_a_chart_that_cannot_be_rendered_fails_the_script(run):
    assert "ValueError" in run("plt.title(r'$\\nothing$')\n1").error.message


@pytest.mark.parametrize("ending", ["", "plt.savefig('x.png')", "plt.gcf()"])
def test_a_missing_glyph_is_reported_once_whatever_the_filters(run, ending):
    result = run(f"warnings.filterwarnings('ignore')\nplt.title('売上')\nplt.tight_layout()\n{ending}")
    assert result.stdout.count("売上") == 1 and "missing" in result.stdout


def test_a_librarys_logged_warning_is_shown_once(run):
    assert run("plt.rc('font', family='Nowhere')\nplt.plot([1])").stdout.count("'Nowhere' not found") == 1


def test_a_printed_or_displayed_table_keeps_its_columns(run):
    code = "frame = pd.DataFrame([range(40)]).add_prefix('column')\nprint(frame)\ndisplay(frame, frame.style, 'a')"
    table = pd.DataFrame([range(40)]).add_prefix("column").to_string()
    assert run(code).stdout == f"{table}\n" * 3 + "'a'\n"


def test_a_magic_line_is_passed_over_but_not_in_a_string(run):
    code = "%matplotlib inline\nfrom IPython.display import display\nprint('''\n%matplotlib inline''')\n{}['a']"
    result = run(code)
    assert (result.stdout, result.error.line) == ("\n%matplotlib inline\n", 7) and "KeyError" in result.text
    assert create_code_tools([]).execute_sync("%matplotlib inline").error.kind == "syntax"


def test_a_late_import_or_a_warning_can_come_before_a_scripts_calls(with_packages):
    code = "from numpy.polynomial.polyutils import *\ntrimseq([await tools.one(), 0]), '\\d', zoned.hour"
    inputs = {"zoned": pd.Timestamp("2024-01-01 12:00", tz="Europe/Oslo")}
    result = with_packages({"one": lambda: 1}).execute_sync(code, inputs=inputs)
    assert (result.value, result.stdout) == (([1], "\\d", 12), "")


WRITERS = {
    "to_excel": "frame.to_excel('a.xlsx')",
    "a styler": "frame.style.to_excel('a.xlsx')",
    "xlsxwriter": "frame.to_excel('a.xlsx', engine='xlsxwriter')",
    "rows": """import openpyxl.utils.dataframe
book = openpyxl.Workbook()
for row in openpyxl.utils.dataframe.dataframe_to_rows(frame): book.active.append(row)
book.save('a.xlsx')""",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_tables_text_stays_text_in_a_workbook(with_writers, writer):
    code = f"import pandas as pd\nframe = pd.DataFrame({{'=A1': ['=1+1', '#N/A']}}, ['=B2', 'b'])\n{WRITERS[writer]}"
    [book] = with_writers.execute_sync(code).artifacts
    cells = [cell for row in openpyxl.load_workbook(io.BytesIO(book.data)).active for cell in row if cell.value]
    assert {cell.value: cell.data_type for cell in cells} == dict.fromkeys(["=A1", "=B2", "=1+1", "b", "#N/A"], "s")


def test_a_formula_that_a_script_puts_in_a_cell_is_one(with_writers):
    code = "import openpyxl\nbook = openpyxl.Workbook()\nbook.active['A1'] = '=1+1'\nbook.save('a.xlsx')"
    [book] = with_writers.execute_sync(code).artifacts
    assert openpyxl.load_workbook(io.BytesIO(book.data)).active["A1"].data_type == "f"
    assert book.mime_type.endswith("spreadsheetml.sheet")


@pytest.fixture(scope="module")
def with_writers(with_packages):
    with create_code_tools([], packages=["pandas", "openpyxl", "xlsxwriter"]) as tools:
        yield tools


def test_libraries_read_and_write_files_by_name(run):
    code = """frame = pd.read_csv("in.csv", encoding="koi8-r")
frame.to_csv("out.csv.gz", index=False)
np.save("a", np.loadtxt("in.csv", skiprows=1, encoding="koi8-r"))
pd.read_csv("out.csv.gz"), np.load("/tmp/a.npy")"""
    result = run(code, files={"in.csv": "цена\n1\n2".encode("koi8-r")})
    assert result.value == ([{"цена": 1}, {"цена": 2}], [1, 2]), result.text
    assert [each.name for each in result.artifacts] == ["out.csv.gz", "a.npy"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import seaborn as sns\nsns.jointplot(x=[1, 2], y=[2, 4], height=2)", "image.png"),
        ("import seaborn.objects as so\nso.Plot(x=[1, 2], y=[2, 4]).add(so.Dot())", "image.png"),
        ("from PIL import Image\nImage.new('CMYK', (2, 2))", "image.png"),
        ("from PIL import Image\nImage.new('RGB', (2, 2)).show()", "image.png"),
        ("import plotly.express as px\npx.bar(y=[1])", "chart.html"),
        ("import plotly.express as px\ndisplay(px.bar(y=[1]))", "chart.html"),
    ],
)
def test_other_libraries_charts_are_artifacts(with_libraries, code, name):
    result = with_libraries().execute_sync(code)
    assert [each.name for each in result.artifacts] == [name], result.text


@pytest.mark.long
def test_a_session_that_uses_the_libraries_replays_exactly(with_libraries, tmp_path):
    code = """import time, docx, plotly.express as px, statsmodels.api as sm
from sklearn.datasets import make_blobs
fit = sm.OLS(make_blobs(30)[0][:, 0], list(range(30))).fit()
print(fit.summary(), fit.summary2())
docx.Document().save("a.docx")
time.sleep(2)
px.bar(y=[1]), open("a.docx", "rb").read(), float(fit.params[0])"""
    with with_libraries(store=tmp_path / "runs.db").session(id="a") as chat:
        first = chat.execute_sync(code)
    assert first.ok, first.text
    later = with_libraries(store=tmp_path / "runs.db").session(id="a").execute_sync("float(fit.params[0])")
    assert (later.value, later.notes) == (first.value[2], [])
