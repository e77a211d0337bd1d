"""An evaluation as one page of HTML and SVG, with no script and no external resource."""

from collections.abc import Callable
from html import escape
from importlib import resources
from itertools import cycle, pairwise
from string import Template
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from howdah.core.sparse import Array
from howdah.io.sinks import Destination
from howdah.jobs.evaluation.metrics import METRIC_TITLES, SEGMENT_TITLES, Metrics, compute_interval
from howdah.jobs.evaluation.results import Evaluation

type Bar = tuple[float, float, float]  # a height, and the bounds of its error bar

_COLORS = ("#b4451f", "#e29a3b", "#2b6f8f", "#6fb1c9")
_BASELINE_COLORS = ("#8a8580", "#bdb7b0", "#5c5853")
_WIDTH, _HEIGHT, _LEFT_MARGIN, _BOTTOM_MARGIN, _TOP_MARGIN = 760, 280, 48, 46, 14
_POPULARITY_QUANTILES = (0, 0.01, 0.05, 0.2, 0.5, 1)


class _Series(NamedTuple):
    label: str
    color: str
    bars: list[Bar]  # one for each group


def write_report(evaluation: Evaluation, destination: Destination) -> None:
    with destination.open_file() as stream:
        stream.write(_render_report(evaluation).encode(errors="replace"))


def _render_report(evaluation: Evaluation) -> str:
    def build_series(build_bars: Callable[[Metrics], list[Bar]]) -> list[_Series]:
        colors = {False: cycle(_COLORS), True: cycle(_BASELINE_COLORS)}
        return [
            _Series(result.label, next(colors[result.is_baseline]), build_bars(result.metrics))
            for result in evaluation.results
        ]

    def count_exposure(metrics: Metrics) -> Array:
        ids, counts = metrics.exposure
        return items.replace_strict(ids, counts, default=0, return_dtype=pl.Int64).to_numpy()

    items = evaluation.candidates.items.texts
    masks = _group_by_length(evaluation.results[0].metrics.get_values("history_length"))
    spans = _group_by_popularity(len(items))
    overall = build_series(lambda m: [compute_interval(m.get_values(n)) for n in METRIC_TITLES])
    by_length = build_series(
        lambda m: [compute_interval(m.get_values("ndcg")[mask]) for mask in masks.values()]
    )
    by_popularity = build_series(lambda metrics: _compute_shares(count_exposure(metrics), spans))
    log_shares = _compute_shares(evaluation.candidates.user_counts, spans)
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        source=escape(evaluation.source_name),
        description=escape(" ".join([evaluation.describe_split(), *evaluation.notes])),
        verdict="<br>".join(map(escape, evaluation.describe_verdicts())),
        n=evaluation.n,
        headings="".join(f"<th>{title}</th>" for title in METRIC_TITLES.values()),
        rows="\n".join(map(_render_row, evaluation.rows)),
        segments=_render_segments(evaluation),
        overall=_render_chart(list(METRIC_TITLES.values()), overall, ".3g", "Models side by side"),
        by_length=_render_chart(list(masks), by_length, ".3g", "nDCG by history length"),
        spread=_render_chart(list(spans), by_popularity, ".0%", "Share of recommendations"),
        in_log=", ".join(f"{share:.0%}" for share, _, _ in log_shares),
    )


def _render_row(row: dict[str, Any]) -> str:
    cells = [
        f"{row[name]:.4f}<small>{row[name + '_low']:.4f} to {row[name + '_high']:.4f}</small>"
        for name in METRIC_TITLES
    ]
    cells += [f"{row['coverage']:.1%}", f"{row['seconds']:.2f} s"]
    options = f"<small>{escape(row['options'])}</small>" * ("tuned" in row["model"])
    return f"<tr><th>{escape(row['model'])}{options}</th><td>{'</td><td>'.join(cells)}</td></tr>"


def _render_segments(evaluation: Evaluation) -> str:
    if not (segments := evaluation.list_segments()):
        return ""
    lines = ["<th>nDCG</th>" + "".join(f"<th>{SEGMENT_TITLES[name]}</th>" for name in segments)]
    for row in evaluation.rows:
        cells = "".join(f"<td>{row[f'ndcg_{name}']:.4f}</td>" for name in segments)
        lines.append(f"<th>{escape(row['model'])}</th>{cells}")
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<h2>Quality by target</h2><div class="scroll"><table>{table}</table></div>'


def _group_by_length(lengths: Array) -> dict[str, Array]:
    """Return masks of about equally many users."""
    quantiles = np.quantile(lengths, (0, 0.2, 0.4, 0.6, 0.8), method="lower")
    edges = np.unique([*quantiles, lengths.max() + 1])
    masks = {(low, high - 1): (lengths >= low) & (lengths < high) for low, high in pairwise(edges)}
    return {
        f"{f'{low:,} to ' * int(low < high)}{high:,} items|{mask.sum():,} users": mask
        for (low, high), mask in masks.items()
    }


def _group_by_popularity(item_count: int) -> dict[str, slice]:
    spans = {}
    for low, high in pairwise(_POPULARITY_QUANTILES):
        start, stop = int(np.ceil(low * item_count)), int(np.ceil(high * item_count))
        if start < stop:
            name = f"{low:.0%} to {high:.0%}" if low else f"top {high:.0%}"
            spans[f"{name}|{stop - start:,} items"] = slice(start, stop)
    return spans


def _compute_shares(counts: Array, spans: dict[str, slice]) -> list[Bar]:
    shares = (float(counts[span].sum() / max(counts.sum(), 1)) for span in spans.values())
    return [(share, share, share) for share in shares]


def _render_chart(groups: list[str], series: list[_Series], number_format: str, title: str) -> str:
    """Draw grouped bars. A `|` in a group's name starts its second line."""
    maximum = max(bar[2] for entry in series for bar in entry.bars) or 1
    unit = 10 ** np.floor(np.log10(maximum / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= maximum)
    ticks, axis_y = np.arange(int(np.ceil(maximum / step)) + 1) * step, _HEIGHT - _BOTTOM_MARGIN
    group_width = (_WIDTH - _LEFT_MARGIN) / len(groups)
    bar_width = min(46, 0.8 * group_width / len(series))

    def to_y(value: float) -> float:
        return round(float(axis_y - value / ticks[-1] * (axis_y - _TOP_MARGIN)), 1)

    shapes = [
        f'<path class="grid" d="M{_LEFT_MARGIN} {to_y(tick)}H{_WIDTH}"/>'
        f'<text x="{_LEFT_MARGIN - 8}" y="{to_y(tick) + 4}" text-anchor="end">'
        f"{tick:{number_format}}</text>"
        for tick in ticks
    ]
    for group_index, group in enumerate(groups):
        center = _LEFT_MARGIN + (group_index + 0.5) * group_width
        for line, text in enumerate(group.split("|")):
            shapes.append(
                f'<text x="{center:.1f}" y="{axis_y + 19 + 16 * line}" text-anchor="middle">'
                f"{escape(text)}</text>"
            )
        for index, (label, color, bars) in enumerate(series):
            height, low, high = bars[group_index]
            left = center + (index - len(series) / 2) * bar_width
            shapes.append(
                f'<rect x="{left + 1:.1f}" y="{to_y(height)}" width="{bar_width - 2:.1f}" '
                f'height="{axis_y - to_y(height):.1f}" rx="2" fill="{color}">'
                f"<title>{escape(label)}: {height:{number_format}}</title></rect>"
                f'<path class="whisker" d="M{left + bar_width / 2:.1f} {to_y(low)}V{to_y(high)}"/>'
            )
    legend = "".join(
        f'<li><i style="background:{color}"></i>{escape(label)}</li>' for label, color, _ in series
    )
    svg = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
    return f'<ul class="keys">{legend}</ul>{svg}{"".join(shapes)}</svg>'
