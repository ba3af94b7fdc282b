"""The charts, as inline SVG."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.calibration import calibration_curve

from decision_eval.analysis.calibrate import LabelledItem
from decision_eval.analysis.stats import Floats
from decision_eval.records.verdict import Thresholds
from decision_eval.review.columns import Columns

# Charts are drawn in these made-up colours. `_svg` swaps each for a CSS variable, which follows light or dark mode.
_COLOURS = {
    name: f"#0101{number:02x}"
    for number, name in enumerate(("fail", "error", "uncertain", "pass", "none", "quiet", "line", "card"))
}
_BARS = {  # by outcome: its name, colour and hatching
    "FAIL": ("FAIL", "fail", ""),
    "ERROR": ("ERROR", "error", "xxxx"),
    "UNCERTAIN": ("UNCERTAIN", "uncertain", "////"),
    "PASS": ("PASS", "pass", ".."),
    "NOT_APPLICABLE": ("Not applicable", "none", ""),
    "SKIPPED": ("Skipped", "none", "--"),
}
_STYLE = {
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _COLOURS["line"],
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _COLOURS["quiet"]),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "hatch.linewidth": 0.6,
}
_LAYERS = {outcome: layer for layer, outcome in enumerate(_BARS)}
_DAY = 86_400
_STEPS = (60, 600, 3600, 6 * 3600, _DAY, 7 * _DAY, 30 * _DAY, 365 * _DAY)  # the seconds that a bar may stand for
_MOST_BARS = 45


def _axes(*, x: str, y: str) -> Axes:
    matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
    figure = Figure(figsize=(4.6, 2.5))
    figure.subplots_adjust(0.16, 0.18, 0.96, 0.86)
    return figure.add_subplot(xlabel=x, ylabel=y)


def _svg(axes: Axes) -> str:
    out = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(out, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = "<svg" + out.getvalue().partition("<svg")[2]
    for name, placeholder in _COLOURS.items():
        svg = svg.replace(placeholder, f"var(--{name})")
    return svg


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(-0.14, 1.02), ncols=5, columnspacing=1, handletextpad=0.4)


def _stacked(axes: Axes, x: Floats, rows: Columns, edges: Floats) -> None:
    """A histogram of `x`, which has a value for each row, with a layer for each outcome."""
    layers = np.array([_LAYERS[setup.outcome] for setup in rows.setups])[rows.setup]
    width = edges[1] - edges[0]
    middles = edges[:-1] + width / 2
    below = np.zeros(len(middles))
    for layer, (name, colour, hatch) in enumerate(_BARS.values()):
        counts, _ = np.histogram(x[layers == layer], edges)
        shown = counts > 0
        if shown.any():
            axes.bar(
                middles[shown],
                counts[shown],
                width=width * 0.9,
                bottom=below[shown],
                label=name,
                facecolor=_COLOURS[colour],
                edgecolor=_COLOURS["card"],
                linewidth=0.5,
                hatch=hatch,
            )
        below = below + counts
    _legend(axes)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def over_time(rows: Columns) -> str:
    times = rows.time
    step = next((step for step in _STEPS if np.ptp(times) / step <= _MOST_BARS), _STEPS[-1])
    first, last = times.min() // step, times.max() // step
    edges = np.arange(first - 2, last + 4) * step / _DAY  # two empty bars each side; matplotlib counts in days
    axes = _axes(x="UTC", y="checks")
    _stacked(axes, times / _DAY, rows, edges)
    axes.set_xlim(edges[0], edges[-1])
    locator = AutoDateLocator(minticks=2, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return _svg(axes)


def histogram(rows: Columns, at: Thresholds) -> str:
    axes = _axes(x="chance of passing", y="checks")
    low = 0 if at.fail_at is None else 1 - at.fail_at
    high = 1 if at.pass_at is None else at.pass_at
    if low < high:
        axes.axvspan(low, high, color=_COLOURS["uncertain"], alpha=0.15, linewidth=0)
    for edge in (low, high):
        axes.axvline(edge, color=_COLOURS["quiet"], linewidth=0.8, linestyle=":")
    _stacked(axes, rows.p_pass, rows, np.linspace(0, 1, 26))
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _svg(axes)


def reliability(items: Sequence[LabelledItem]) -> str:
    axes = _axes(x="chance of passing", y="labelled good")
    good, said = calibration_curve(
        [item.good for item in items], [item.row.p_pass for item in items], pos_label=True, n_bins=10
    )
    axes.plot([0, 1], [0, 1], color=_COLOURS["quiet"], linestyle=":", label="perfectly calibrated")
    axes.plot(said, good, color=_COLOURS["pass"], marker="o", markersize=4, label="this model")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes)
    return _svg(axes)


def error_against_review(items: Sequence[LabelledItem]) -> str:
    """The least sure items go to people first; the rest are decided by their likelier side."""
    axes = _axes(x="checked by people", y="wrong among the rest")
    margins = np.array([item.row.p_pass - item.row.p_fail for item in items])
    is_wrong = (margins > 0) != np.array([item.good for item in items])
    surest_first = np.argsort(-np.abs(margins), kind="stable")
    wrong = np.cumsum(is_wrong[surest_first])
    decided = np.arange(1, len(items) + 1)
    # A share of the few surest items would be noise, so the curve starts at a twentieth of them.
    shown = np.unique(np.linspace(len(items) // 20, len(items) - 1, 200).astype(int))
    axes.plot((1 - decided / len(items))[shown], (wrong / decided)[shown], color=_COLOURS["fail"])
    axes.set(xlim=(0, 1), ylim=(0, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    return _svg(axes)
