"""What each tested package needs in order to work with no files, and to give the same answer in a replay.

Each adapter also uses its package once, which loads what that loads on first use and warms it for every worker.
"""

import ctypes
import datetime
import io
import os
import sys
import time
import zipfile
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

from codetools_sandbox import rows, tables
from codetools_sandbox.worker import facades, proxy, repeatable, script, warm_up
from codetools_sandbox.worker.packages import files

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 16 * 2**20
_FIGURES_KEPT = 20
_EPOCH = 315_532_800  # 1980, the earliest date that a zip file can hold


def _import_if_installed(names: str) -> None:
    for name in names.split():
        with suppress(ImportError):
            import_module(name)


def _numpy() -> None:
    numpy = import_module("numpy")
    numpy.linalg.inv(numpy.eye(200) @ numpy.eye(200))
    # Arrays come and go by the megabyte, and memory that is handed back to the kernel is slow to get again.
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        tune(_M_TRIM_THRESHOLD, 2 * _KEPT_BYTES)
        warm_up.for_packages.append(lambda: numpy.ones(_KEPT_BYTES * 3 // 4, "u1"))  # got while the worker is idle
    repeatable.on_begin.append(lambda: numpy.random.seed(list(repeatable.random_bytes(16))))
    repeatable.draws.watch(lambda: [numpy.asarray(part).tobytes() for part in numpy.random.get_state()])


def _pandas() -> None:
    pandas = import_module("pandas")
    _import_if_installed("bz2 dateutil.rrule gzip importlib.metadata lzma xml.dom.minidom xml.etree.ElementTree")
    _import_if_installed("xml.dom.expatbuilder zoneinfo._zoneinfo")
    pandas.io.common.check_parent_directory = lambda _: None  # so that a path meets `open`, which gives the remedy
    pandas.Timestamp.now = pandas.Timestamp.today = classmethod(lambda kind, tz=None: _now(kind, tz))
    pandas.Timestamp.utcnow = classmethod(lambda kind: _now(kind, datetime.UTC))
    frame = pandas.read_csv(io.StringIO("a,b,c\nx,1,2020-01-02\ny,2.5,2020-01-03"), parse_dates=["c"])
    parts = tables.split(frame) or ()
    warm_up.for_packages.append(lambda: rows.from_pandas(tables.join(*parts).groupby("a").b.sum()))
    repr(frame.merge(frame).query("b > 1").describe())
    if find_spec("openpyxl"):
        frame.to_excel(workbook := io.BytesIO())
        pandas.read_excel(workbook)


def _now(kind: Any, zone: Any) -> Any:
    moment = facades.now(datetime.datetime, None if zone is None else datetime.UTC)
    return kind(moment) if zone is None else kind(moment).tz_convert(zone)


def _pytz() -> None:
    """pandas 2 takes its time zones from here."""
    pytz = sys.modules["pytz"]
    len(pytz.all_timezones_set)  # it lists them on first use
    vars(pytz)["open_resource"] = files.zone


def _matplotlib() -> None:
    matplotlib, pyplot = import_module("matplotlib"), import_module("matplotlib.pyplot")
    _import_if_installed("contourpy fontTools.ttLib")
    fonts = import_module("matplotlib.font_manager").fontManager
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts.ttflist = [font for font in fonts.ttflist if Path(font.fname).parent == folder]
    for font in folder.glob("*.ttf"):
        files.keep(font)
    figure, axes = pyplot.subplots(layout="constrained")
    axes.plot([datetime.date(2020, 1, 1), datetime.date(2020, 2, 1)], [1, 2], label="$x^2$")
    axes.legend()
    for kind in ("png", "jpg", "svg", "pdf"):
        figure.savefig(io.BytesIO(), format=kind, dpi=20)
    pyplot.close(figure)
    matplotlib.rcParams["svg.hashsalt"] = matplotlib.rcParamsDefault["svg.hashsalt"] = "codetools"
    repeatable.on_begin.append(lambda: os.environ.update(SOURCE_DATE_EPOCH=str(_EPOCH)))  # the date in an SVG or a PDF
    figures = _Figures(pyplot)
    vars(pyplot)["show"] = pyplot.Figure.show = lambda *_, **__: figures.show()
    script.starters.append(figures.forget)
    script.finishers.append(figures.finish)
    proxy.converters[matplotlib.figure.Figure] = _png
    proxy.converters[matplotlib.axes.Axes] = lambda axes: _png(axes.get_figure(root=True))


class _Figures:
    """Makes its figures the value of a script that has none but called `show`, or that ends with a drawing call."""

    def __init__(self, pyplot: Any) -> None:
        self._pyplot = pyplot
        self.forget()

    def forget(self) -> None:
        self._was_shown = False
        self._kept: list[Any] = []  # the first to be shown, which the script may since have closed
        self._shown: WeakSet[Any] = WeakSet()
        self._count = 0

    def show(self) -> None:
        self._was_shown = True
        for figure in self._open():
            if figure not in self._shown:
                self._shown.add(figure)
                self._count += 1
                if len(self._kept) < _FIGURES_KEPT:
                    self._kept.append(figure)

    def _open(self) -> list[Any]:
        if not (numbers := self._pyplot.get_fignums()):
            return []
        current, figures = self._pyplot.gcf(), list(map(self._pyplot.figure, numbers))
        self._pyplot.figure(current)  # looking a figure up has made it the current one
        return figures

    def finish(self, value: Any) -> Any:
        pyplot = self._pyplot
        if isinstance(value, pyplot.np.ndarray) and value.size and all(isinstance(a, pyplot.Axes) for a in value.flat):
            value = list(dict.fromkeys(axes.get_figure(root=True) for axes in value.flat))
        parts = value if isinstance(value, list | tuple) and value else [value]
        is_drawing = all(
            isinstance(each, pyplot.Artist) and not isinstance(each, (pyplot.Figure, pyplot.Axes)) for each in parts
        )
        if is_drawing or (self._was_shown and value is None):
            self.show()
            images: list[Any] = list(map(_png, dict.fromkeys([*self._kept, *self._open()])))
            if lost := self._count - len(images):
                images.append(f"Closed figures after the first {_FIGURES_KEPT} are left out: {lost}.")
            value = images or value
            pyplot.close("all")
        return value


def _png(figure: Any) -> dict[str, Any]:
    figure.savefig(buffer := io.BytesIO(), format="png", bbox_inches="tight")
    image = {"type": "image", "mime_type": "image/png", "data": buffer.getvalue()}
    return image | ({"name": f"{label}.png"} if (label := figure.get_label()) else {})


class _Archive(zipfile.ZipFile):
    def write(self, filename: Any, arcname: Any = None, *_: Any, **__: Any) -> None:
        self.writestr(arcname, filename.getvalue())


def _openpyxl() -> None:
    """It would write each sheet to a temporary file, and date the workbook and its parts by the real clock."""
    sheets, books = sys.modules["openpyxl.worksheet._writer"], sys.modules["openpyxl.writer.excel"]
    vars(sheets)["create_temporary_file"] = lambda suffix="": io.BytesIO()
    sheets.WorksheetWriter.cleanup = lambda _: None
    vars(books)["ZipFile"] = _Archive
    clock = SimpleNamespace(now=lambda tz=None: datetime.datetime.fromtimestamp(_EPOCH, tz))
    for module in (books, sys.modules["openpyxl.packaging.core"]):
        vars(module)["datetime"] = SimpleNamespace(datetime=clock, timezone=datetime.timezone)
    vars(zipfile)["time"] = SimpleNamespace(time=lambda: _EPOCH, localtime=time.gmtime, gmtime=time.gmtime)


# In order. An adapter runs if its package has been imported by then, whether or not it was named.
ADAPTERS = {"numpy": _numpy, "pandas": _pandas, "pytz": _pytz, "matplotlib": _matplotlib, "openpyxl": _openpyxl}
