"""Charts as in a notebook: `show` renders and closes, and what is open when a script ends is rendered too."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import wraps
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from codetools_sandbox.worker import files, output, proxy, script
from codetools_sandbox.worker.packages import notebook

_SEEN_BY_MODELS = (".png", ".jpg", ".jpeg", ".webp")
_PNG = b"\x89PNG"
_IMAGES = (_PNG, b"\xff\xd8", b"RIFF")
_MOST_GLYPHS = 40
_MOST_PARTS = 10_000


class _DrawingType(type):
    def __instancecheck__(cls, value: Any) -> bool:
        is_matplotlibs = any(kind.__module__.startswith("matplotlib.") for kind in type(value).__mro__)
        is_drawn = is_matplotlibs and (hasattr(value, "remove") or hasattr(value, "arrows"))
        return is_drawn or _is_a_display(value) or type(value) is ExitStack  # as from `plt.ion()`


class Drawing(metaclass=_DrawingType):
    """What a call that draws returns: a line, some bars, a label or a colour bar."""


def _is_a_display(value: Any) -> bool:
    """Say whether this is one of scikit-learn's plots."""
    return "figure_" in getattr(value, "__dict__", ())


class Figures:
    """The matplotlib figures of the script that is running."""

    def __init__(self, pyplot: Any) -> None:
        self._pyplot = pyplot
        self._managers = import_module("matplotlib._pylab_helpers").Gcf
        self._wholes: tuple[type, ...] = (pyplot.matplotlib.figure.FigureBase, pyplot.Axes, *_seaborn_charts())
        self._real_save = pyplot.Figure.savefig
        self._start()

    def install(self) -> None:
        pyplot = self._pyplot
        vars(pyplot)["show"] = lambda *_, **__: self._show_open()
        vars(pyplot)["savefig"] = self._save_current
        pyplot.Figure.show = lambda figure, *_, **__: self._show(figure)
        pyplot.Figure.savefig = wraps(self._real_save)(lambda *arguments, **options: self._save(*arguments, **options))
        vars(import_module("matplotlib._text_helpers"))["warn_on_missing_glyph"] = self._note_glyph
        script.starters.append(self._start)
        script.finishers.append(self._finish)
        script.closers.append(self._close)
        proxy.converters.update(dict.fromkeys(self._wholes, self._convert))
        proxy.converters[Drawing] = _described
        notebook.displays.update(dict.fromkeys(self._wholes, lambda chart: self._show(_figure_of(chart))))

    def _start(self) -> None:
        """Forget the last script, and close whatever its failure has left open."""
        self._managers.destroy_all()
        self._last_shown: Any = None
        self._saved: WeakKeyDictionary[Any, tuple[str, bytes]] = WeakKeyDictionary()  # "" names a buffer
        self._left_to_files: list[tuple[str, bytes]] = []  # the shown figures that were not sent, since a file has them
        self._returned: list[Any] | None = None  # the figures in the script's value, once that is being packed
        self._glyphs: dict[str, bool] = {}  # the characters that the fonts lack, and whether that has been said

    def _close(self) -> None:
        """Show the open figures, and those whose file has since been overwritten."""
        self._show_open()
        for name, data in self._left_to_files:
            if _content(name) != data:
                files.folder.show(os.path.splitext(name)[1], data)

    def _show_open(self) -> None:
        for _, manager in sorted(self._managers.figs.items()):
            self._show(manager.canvas.figure)

    def _show(self, figure: Any) -> None:
        """Close a figure, and send it unless it is blank or is in an image file just as it stands."""
        self._pyplot.close(figure)
        if not _is_blank(figure):
            self._last_shown = figure
            is_saved = figure in self._saved and not figure.stale
            name, data = self._saved[figure] if is_saved else ("", self._png(figure))
            if name:
                self._left_to_files.append((name, data))
            else:
                files.folder.show(f"{figure.get_label()}.png", data)

    def _png(self, figure: Any) -> bytes:
        buffer = io.BytesIO()
        self._real_save(figure, buffer, format="png", bbox_inches="tight")
        self._report_glyphs()
        return buffer.getvalue()

    def _save_current(self, *arguments: Any, **options: Any) -> None:
        """Be `plt.savefig`. After `show` it saves the figure that was shown, where a notebook saves a white page."""
        is_closed = self._last_shown is not None and (not self._managers.figs or _is_blank(self._pyplot.gcf()))
        self._save(self._last_shown if is_closed else self._pyplot.gcf(), *arguments, **options)

    def _save(self, figure: Any, fname: Any, **options: Any) -> None:
        self._real_save(figure, fname, **options)
        self._report_glyphs()
        if isinstance(fname, io.BufferedWriter | io.BufferedRandom):
            fname.flush()
            fname = fname.name
        name = files.name_in_folder(files.path_of(fname)) if isinstance(fname, str | os.PathLike) else None
        if name and name.lower().endswith(_SEEN_BY_MODELS) and _content(name).startswith(_IMAGES):
            self._saved[figure] = name, _content(name)
            figure.stale = False
        elif isinstance(fname, io.BytesIO) and fname.getvalue().startswith(_PNG):
            self._saved[figure] = "", fname.getvalue()  # so that the host knows it again, if the script returns it
            figure.stale = False

    def _note_glyph(self, code_point: int, *_: object) -> None:
        if chr(code_point).isprintable():  # the PDF backend looks up others for its own ends
            self._glyphs.setdefault(chr(code_point), False)

    def _report_glyphs(self) -> None:
        """Say which characters a chart shows as boxes. A script's usual filter for warnings must not hide that."""
        if missing := [glyph for glyph, is_said in self._glyphs.items() if not is_said]:
            self._glyphs.update(dict.fromkeys(missing, True))
            listed = "".join(missing[:_MOST_GLYPHS])
            output.print_(f"Warning: glyphs are missing from the font, so the chart has boxes in place of {listed!r}.")

    def _finish(self, value: Any) -> Any:
        """Return a script's value, or None if that is only what a drawing call gave."""
        self._returned = []
        if not all(isinstance(each, (*self._wholes, Drawing)) for each in _leaves(value)):
            return tuple(map(_without_bars, value)) if type(value) is tuple else value
        parts = list(_leaves(value))
        wholes = [each for each in parts if isinstance(each, self._wholes)]
        if parts and not wholes:
            return None
        return list(dict.fromkeys(map(_figure_of, wholes))) if wholes and hasattr(value, "dtype") else value

    def _convert(self, chart: Any) -> Any:
        """Return a figure as an image. One that is in the script's value is rendered once, and no more afterwards."""
        figure = _figure_of(chart)
        if self._returned is not None:
            if figure in self._returned:
                return _described(chart)
            self._returned.append(figure)
            self._pyplot.close(figure)
        label = figure.get_label()
        return image(self._png(figure)) | ({"name": f"{label}.png"} if label else {})


def _is_blank(figure: Any) -> bool:
    return len(figure.get_children()) <= 1  # the first is its background


def _content(name: str) -> bytes:
    return files.folder.contents[name].getvalue() if name in files.folder.contents else b""


def _seaborn_charts() -> tuple[type, ...]:
    if "seaborn" not in sys.modules:
        return ()
    grids = import_module("seaborn.axisgrid")
    plots = import_module("seaborn._core.plot")
    return grids.Grid, grids.JointGrid, plots.Plot, plots.Plotter


def _figure_of(chart: Any) -> Any:
    if type(chart).__module__ == "seaborn._core.plot":
        return (chart if hasattr(chart, "_figure") else chart.plot())._figure
    return chart.figure.figure  # the first may be a subfigure


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield what a small nest of containers holds."""
    if getattr(getattr(value, "dtype", None), "kind", "") == "O" and value.ndim and value.size <= _MOST_PARTS:
        value = value.tolist()
    if depth < 4 and type(value) in (list, tuple, dict) and len(value) <= _MOST_PARTS:
        for each in value.values() if type(value) is dict else value:
            yield from _leaves(each, depth + 1)
    else:
        yield value


def _without_bars(value: Any) -> Any:
    """Describe the bars that `hist` returns beside its counts. They are a tuple, and would be listed one by one."""
    return _described(value) if isinstance(value, tuple) and isinstance(value, Drawing) else value


def _described(drawing: Any) -> str:
    """Return a drawing's `repr`, unless that has an address, which a replay would change."""
    text = repr(drawing)
    return f"<{type(drawing).__name__}>" if " at 0x" in text else text


def image(data: bytes) -> dict[str, Any]:
    return {"type": "image", "mime_type": "image/png", "data": data}


def for_pillow(pillow: Any) -> None:
    """Make Pillow's images artifacts."""

    def png(picture: Any) -> bytes:
        buffer = io.BytesIO()
        fits = picture.mode in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
        (picture if fits else picture.convert("RGBA" if picture.has_transparency_data else "RGB")).save(buffer, "PNG")
        return buffer.getvalue()

    kind = pillow.Image
    kind.show = notebook.displays[kind] = lambda picture, *_, **__: files.folder.show(".png", png(picture))
    proxy.converters[kind] = lambda picture: image(png(picture))


def for_plotly(_: Any) -> None:
    """Make plotly's figures pages of HTML. To make an image, it would need a browser."""
    plotly_io: Any = import_module("plotly.io")

    def page(figure: Any) -> bytes:
        text: str = plotly_io.to_html(figure, include_plotlyjs="cdn", div_id="chart")
        return text.encode()

    kind = import_module("plotly.basedatatypes").BaseFigure
    plotly_io.show = notebook.displays[kind] = lambda fig, *_, **__: files.folder.show(".html", page(fig))
    proxy.converters[kind] = lambda figure: {
        "type": "file",
        "name": "chart.html",
        "mime_type": "text/html",
        "data": page(figure),
    }
    plotly_io.templates[plotly_io.templates.default]  # it is read on first use, which takes a second
