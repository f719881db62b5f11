"""What one package alone needs in order to give the right answer in a worker, and the same answer in a replay.

An adapter may also use its package once, which warms it for every worker.
"""

import ctypes
import datetime
import io
import sys
import zipfile
from collections.abc import Callable, Iterator
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from codetools_sandbox import rows, tables
from codetools_sandbox.worker import facades, namespace, output, proxy, repeatable, warm_up
from codetools_sandbox.worker.packages import charts, disk, imports, notebook

EPOCH = 315_532_800  # 1980, the earliest date that a zip file can hold

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 16 * 2**20
# A printed table would otherwise lose its middle columns, to fit a terminal.
_DISPLAY = {"max_columns": None, "expand_frame_repr": False, "max_colwidth": 200}


def _numpy(numpy: Any) -> None:
    numpy.linalg.inv(numpy.eye(200) @ numpy.eye(200))
    # Arrays come and go by the megabyte, and memory that is handed back to the kernel is slow to get again.
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        tune(_M_TRIM_THRESHOLD, 2 * _KEPT_BYTES)
        warm_up.for_packages.append(lambda: numpy.ones(_KEPT_BYTES * 3 // 4, "u1"))  # got while the worker is idle
    repeatable.on_begin.append(lambda: numpy.random.seed(list(repeatable.random_bytes(16))))
    repeatable.draws.watch(lambda: [numpy.asarray(part).tobytes() for part in numpy.random.get_state()])


def _pandas(pandas: Any) -> None:
    for option, value in _DISPLAY.items():
        pandas.set_option(f"display.{option}", value)
    pandas.io.common.check_parent_directory = lambda _: None  # so that a path meets `open`, which gives the remedy
    pandas.io.parquet.get_engine = _no_parquet
    pandas.Timestamp.now = pandas.Timestamp.today = classmethod(lambda kind, tz=None: _now(kind, tz))
    pandas.Timestamp.utcnow = classmethod(lambda kind: _now(kind, datetime.UTC))
    pandas.ExcelWriter._value_with_fmt = _keeping_text(pandas.ExcelWriter._value_with_fmt)
    proxy.converters[_Styler] = lambda styler: styler.data
    notebook.displays[_Styler] = lambda styler: output.print_(styler.data)
    frame = pandas.read_csv(io.StringIO("a,b,c\nx,1,2020-01-02\ny,2.5,2020-01-03"), parse_dates=["c"])
    parts = tables.split(frame) or ()
    warm_up.for_packages.append(lambda: rows.from_pandas(tables.join(*parts).groupby("a").b.sum()))
    warm_up.for_packages[-1]()  # here, where it can still import what it needs
    repr(frame.merge(frame).query("b > 1").describe())
    if "matplotlib" in sys.modules:
        import_module("pandas.plotting._matplotlib")
    if find_spec("openpyxl") and not imports.is_served("openpyxl"):  # so a worker could not import it
        frame.to_excel(workbook := io.BytesIO())
        pandas.read_excel(workbook)


def _no_parquet(engine: str) -> NoReturn:
    raise ImportError(
        "Parquet needs pyarrow, which needs threads that a script does not have. Use CSV or XLSX, or ask for the file "
        'as a table: from a tool, or as inputs={"table": pandas.read_parquet(path)}'
    )


class _StylerType(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return type(value).__module__ == "pandas.io.formats.style"


class _Styler(metaclass=_StylerType):
    """Stands for pandas' `Styler`, which is slow to import and seldom used."""


class _Text(str):
    """A table's text, which a workbook must not take for a formula or an error."""


def _as_text(value: Any) -> Any:
    return _Text(value) if isinstance(value, str) else value


def _keeping_text(convert: Callable[..., Any]) -> Callable[..., Any]:
    def converted(writer: Any, value: Any) -> tuple[Any, Any]:
        cell, number_format = convert(writer, value)
        return _as_text(cell), number_format

    return converted


def _now(kind: Any, zone: Any) -> Any:
    moment = facades.now(datetime.datetime, None if zone is None else datetime.UTC)
    return kind(moment) if zone is None else kind(moment).tz_convert(zone)


def _pytz(pytz: Any) -> None:
    """pandas 2 takes its time zones from here."""
    len(pytz.all_timezones_set)  # it lists them on first use
    pytz.open_resource = disk.zone


def _matplotlib(matplotlib: Any) -> None:
    pyplot = import_module("matplotlib.pyplot")
    font_manager = import_module("matplotlib.font_manager")
    fonts = font_manager.fontManager
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts.ttflist = [font for font in fonts.ttflist if Path(font.fname).parent == folder]
    for font in folder.glob("*.ttf"):
        disk.keep(font)
    figure, axes = pyplot.subplots(layout="constrained")
    axes.plot([datetime.date(2020, 1, 1), datetime.date(2020, 2, 1)], [1, 2], label="$x^2$")
    axes.legend()
    for kind in ("png",) if imports.is_served("matplotlib") else ("png", "jpg", "svg", "pdf"):
        figure.savefig(io.BytesIO(), format=kind, dpi=20)  # this imports what the format needs
    pyplot.close(figure)
    matplotlib.rcParams["svg.hashsalt"] = matplotlib.rcParamsDefault["svg.hashsalt"] = "codetools"
    charts.Figures(pyplot).install()


class _Archive(zipfile.ZipFile):
    def write(self, filename: Any, arcname: Any = None, *_: Any, **__: Any) -> None:
        self.writestr(arcname, filename.getvalue())


def _openpyxl(openpyxl: Any) -> None:
    """It would write each sheet to a temporary file, date the workbook by the real clock, and run a table's text."""
    sheets, books = sys.modules["openpyxl.worksheet._writer"], sys.modules["openpyxl.writer.excel"]
    vars(sheets)["create_temporary_file"] = lambda suffix="": io.BytesIO()
    sheets.WorksheetWriter.cleanup = lambda _: None
    vars(books)["ZipFile"] = _Archive
    clock = SimpleNamespace(now=lambda tz=None: datetime.datetime.fromtimestamp(EPOCH, tz))
    for module in (books, sys.modules["openpyxl.packaging.core"]):
        vars(module)["datetime"] = SimpleNamespace(datetime=clock, timezone=datetime.timezone)
    bind = openpyxl.cell.Cell._bind_value

    def bind_keeping_text(cell: Any, value: Any) -> None:
        bind(cell, value)
        if type(value) is _Text:
            cell.data_type = "s"

    openpyxl.cell.Cell._bind_value = bind_keeping_text
    if "numpy" in sys.modules:
        frames = import_module("openpyxl.utils.dataframe")
        vars(frames)["dataframe_to_rows"] = _with_text(frames.dataframe_to_rows)


def _with_text(to_rows: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(to_rows)
    def converted(*arguments: Any, **options: Any) -> Iterator[list[Any]]:
        return (list(map(_as_text, row)) for row in to_rows(*arguments, **options))

    return converted


def _xlsxwriter(xlsxwriter: Any) -> None:
    """It would do as openpyxl would."""
    make = xlsxwriter.Workbook.__init__
    add_sheet = xlsxwriter.Workbook._add_sheet

    def make_in_memory(book: Any, filename: Any = None, options: Any = None) -> None:
        make(book, filename, {**(options or {}), "in_memory": True})
        book.set_properties({"created": datetime.datetime.fromtimestamp(EPOCH, datetime.UTC)})

    def add_sheet_keeping_text(*arguments: Any, **options: Any) -> Any:
        sheet = add_sheet(*arguments, **options)
        sheet.add_write_handler(_Text, _write_text)
        return sheet

    xlsxwriter.Workbook.__init__ = make_in_memory
    xlsxwriter.Workbook._add_sheet = add_sheet_keeping_text


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    return (sheet.write_string if text else sheet.write_blank)(row, column, str(text), *style)


def _joblib(joblib: Any) -> None:
    """Do the work of any `n_jobs` in turn."""
    joblib.parallel.ThreadingBackend.effective_n_jobs = lambda _backend, n_jobs: 1


def _threadpoolctl(threadpoolctl: Any) -> None:
    """Its search for thread pools needs executable memory, and would find only pools of one."""
    threadpoolctl.ThreadpoolController._load_libraries = lambda _: None


def _statsmodels(_: Any) -> None:
    """Its summaries show the time, which a session's replay must print again."""
    for name in ("iolib.summary", "tsa.vector_ar.output"):
        vars(import_module(f"statsmodels.{name}"))["time"] = namespace.FACADES["time"]
    clock = SimpleNamespace(now=lambda: facades.now(datetime.datetime))
    vars(import_module("statsmodels.iolib.summary2"))["datetime"] = SimpleNamespace(datetime=clock)


# In order. An adapter runs if its module has been imported by then, whether or not it was named.
ADAPTERS: dict[str, Callable[[Any], None]] = {
    "plotly": charts.for_plotly,
    "numpy": _numpy,
    "pandas": _pandas,
    "pytz": _pytz,
    "matplotlib": _matplotlib,
    "openpyxl": _openpyxl,
    "xlsxwriter": _xlsxwriter,
    "PIL.Image": charts.for_pillow,
    "joblib": _joblib,
    "threadpoolctl": _threadpoolctl,
    "statsmodels": _statsmodels,
}
# Other packages import these late, so they are imported for their adapters' sake wherever they are served.
EVEN_IF_UNUSED = ("joblib", "numpy", "openpyxl", "pandas", "statsmodels", "threadpoolctl")
