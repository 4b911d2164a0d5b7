"""The report's charts of error and cost."""

from collections import defaultdict

import numpy as np
import plotly.graph_objects as go

from markerless_slam.core.true_track import TrueTrack
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.plotting import (
    MOST_LINES,
    MOST_POINTS,
    REFUSED_COLOUR,
    new_figure,
    plain,
    source_style,
    thinned,
)
from markerless_slam.results.scoring import Errors, score
from markerless_slam.results.sighting_errors import SightingError

LEAST_ERROR = 1e-4  # of a logarithmic axis


def error_over_time(
    outcome: Outcome, baseline: Outcome | None, truth: Truth, colours: dict[str, str], start: float
) -> go.Figure:
    figure, online = new_figure("time [s]", "position error [m]", 440), score(outcome, truth, "online")
    figure.update_yaxes(rangemode="tozero")
    arms = [("online", "solid", 2, online), ("final", "solid", 0.8, score(outcome, truth, "final"))]
    arms += [("tags only", "dot", 2, score(baseline, truth, "online"))] if baseline else []
    for label, dash, width, arm in arms:
        for name, errors in arm.items():
            shown, line = _peaks(errors), {"color": colours[name], "dash": dash, "width": width}
            x, y = errors.stamps[shown] - start, errors.metres[shown]
            figure.add_scatter(x=x, y=y, name=f"{plain(name)}, {label}", mode="lines", line=line)
    _add_fix_sigmas(figure, online, truth, start)
    spans = {name: errors.stamps[[0, -1]] for name, errors in online.items() if len(errors.stamps)}
    marked = [
        each
        for each in outcome.sightings
        if each.accepted
        and (span := spans.get(each.observer)) is not None
        and span[0] <= each.sighting.stamp <= span[1]
    ]
    for source in sorted({each.sighting.source for each in marked}):
        seen = thinned([each for each in marked if each.sighting.source == source], MOST_LINES)
        colour, symbol = source_style(source)
        figure.add_scatter(
            x=[each.sighting.stamp - start for each in seen],
            y=[np.interp(e.sighting.stamp, online[e.observer].stamps, online[e.observer].metres) for e in seen],
            text=[plain(f"{each.observer} sees {each.target}") for each in seen],
            name=f"{plain(source)} sighting",
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 5},
        )
    return figure


def _add_fix_sigmas(figure: go.Figure, scored: dict[str, Errors], truth: Truth, start: float) -> None:
    """Shade how sure the fixes were, so that a poor spell is not taken for the robot's error."""
    is_first = True
    for name, errors in scored.items():
        if (track := TrueTrack.like(truth.tracks[name])).sigmas is not None:
            stamps = thinned(errors.stamps)
            shade = {"mode": "none", "fill": "tozeroy", "fillcolor": "rgba(107, 119, 133, 0.15)", "hoverinfo": "skip"}
            label = {"name": "the fixes' own sigma", "legendgroup": "-", "showlegend": is_first}
            figure.add_scatter(x=stamps - start, y=np.interp(stamps, track.stamps, track.sigmas), **shade, **label)
            is_first = False


def _peaks(errors: Errors) -> list[int]:
    """Thin a long series to the worst of each stretch, so that no spike is hidden."""
    step = len(errors.metres) // MOST_POINTS + 1
    return [at + int(errors.metres[at : at + step].argmax()) for at in range(0, len(errors.metres), step)]


def error_against_range(errors: list[SightingError]) -> go.Figure:
    figure = new_figure("range [m]", "error [m]", 420)
    figure.update_layout(
        xaxis_rangemode="tozero",
        yaxis_type="log",
        yaxis_dtick=1,
        yaxis_exponentformat="none",
        yaxis_minor={"showgrid": True, "gridcolor": "#f3f5f8"},
    )
    groups = defaultdict(list)
    for each in errors:
        sighting = each.judged.sighting
        note = ", not accepted" if not each.judged.accepted else "" if sighting.oriented else ", position only"
        groups[sighting.source, note].append(each)
    for (source, note), own in sorted(groups.items()):
        colour, symbol = source_style(source)
        marker = {
            "color": colour if own[0].judged.accepted else REFUSED_COLOUR,
            "symbol": symbol + "-open" * bool(note),
        }
        figure.add_scatter(
            x=[each.range for each in own],
            y=[max(each.metres, LEAST_ERROR) for each in own],
            text=[plain(f"{each.judged.observer} sees {each.judged.target}") for each in own],
            name=plain(source) + note,
            mode="markers",
            marker={"size": 6, "opacity": 0.7, **marker},
        )
    return figure


def time_per_stage(seconds: dict[str, dict[str, float]], colours: dict[str, str]) -> go.Figure:
    figure = new_figure("", "time at work [s]", 340)
    for name, stages in seconds.items():
        figure.add_bar(x=list(map(plain, stages)), y=[*stages.values()], name=plain(name), marker_color=colours[name])
    return figure


def bytes_per_robot(sent: dict[str, int], colours: dict[str, str]) -> go.Figure:
    figure = new_figure("", "sent [kB]", 340).update_layout(showlegend=False, xaxis_type="category")
    kilobytes = [count / 1000 for count in sent.values()]
    labels = {"text": [f"{each:,.1f} kB" for each in kilobytes], "marker_color": [colours[name] for name in sent]}
    return figure.add_bar(x=list(map(plain, sent)), y=kilobytes, **labels)
