"""report.html: one file that needs no network."""

import re
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from markerless_slam import __version__
from markerless_slam.recordings.recording import Truth
from markerless_slam.results import charts
from markerless_slam.results.gallery import gallery
from markerless_slam.results.map_plot import map_plot
from markerless_slam.results.outcome import Outcome, reason_against
from markerless_slam.results.plotting import ROBOT_COLOURS
from markerless_slam.results.sighting_errors import sighting_errors

MOST_REASONS = 12
PLOT_SETTINGS = {"displaylogo": False, "modeBarButtonsToRemove": ["sendChartToCloud", "select2d", "lasso2d"]}


def report_page(
    title: str,
    outcome: Outcome,
    truth: Truth,
    summary: dict[str, Any],
    table: list[list[str]],
    baseline: Outcome | None = None,
) -> str:
    """`baseline` is the same recording without markerless sightings."""
    colours = dict(zip(outcome.tracks, cycle(ROBOT_COLOURS)))
    spans = [tracks["final"].stamps[[0, -1]] for tracks in outcome.tracks.values() if len(tracks["final"])]
    start = min((first for first, _ in spans), default=0.0)
    basis, errors = sighting_errors(outcome, truth)
    figures = {"map": map_plot(outcome, truth, colours, start)}
    if summary["team_rmse_m"] is not None:
        figures["time"] = charts.error_over_time(outcome, baseline, truth, colours, start)
    if errors:
        figures["range"] = charts.error_against_range(errors)
    if "seconds_per_stage" in summary:
        figures["stages"] = charts.time_per_stage(summary["seconds_per_stage"], colours)
    if "bytes_sent" in summary:
        figures["bytes"] = charts.bytes_per_robot(summary["bytes_sent"], colours)
    plots = {
        name: figure.to_html(
            full_html=False,
            include_plotlyjs=False,
            div_id=f"{name}-plot",
            config=PLOT_SETTINGS | {"scrollZoom": name == "map"},
        )
        for name, figure in figures.items()
    }
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["distance"] = _distance
    return environment.from_string((Path(__file__).parent / "report.html").read_text("utf-8")).render(
        title=title,
        verdict=verdict(outcome, summary),
        summary=summary,
        table=table,
        plots=plots,
        basis=basis,
        seconds=max((last for _, last in spans), default=0.0) - start,
        accepted=gallery(outcome, True, start),
        refused=gallery(outcome, False, start),
        reasons=_reasons(outcome),
        version=__version__,
        plotly=get_plotlyjs(),
    )


def verdict(outcome: Outcome, summary: dict[str, Any]) -> dict[str, str]:
    """The level says whether the run held together. How small an error must be is for the reader to say."""
    robots = outcome.graph.team.robots
    if apart := [name for name in robots if not summary["robots"].get(name, {}).get("in_team_frame")]:
        return {"level": "bad", "text": f"The map is not whole: {', '.join(apart)} could not be placed throughout."}
    everyone = "Both robots" if len(robots) == 2 else f"All {len(robots)} robots"
    text = "The whole track lies in one map" if len(robots) == 1 else f"{everyone} share one map"
    if summary["team_rmse_m"] is None:
        text += ". It is not scored against any truth."
    else:
        text += f", {_distance(summary['team_rmse_m'])} from the truth."
    return {"level": "doubtful" if summary["warnings"] else "good", "text": text}


def _reasons(outcome: Outcome) -> list[tuple[tuple[str, str], int]]:
    """Count what was not accepted. Reasons that differ only in their figures are one."""
    found = [(f"{each.sighting.source} sightings", each.reason) for each in outcome.sightings if not each.accepted]
    found += [("loops", reason_against(outcome.graph, key)) for key, _, accepted in outcome.loops() if not accepted]
    alike = Counter((what, re.sub(r"(?<![\w-])\d+(\.\d+)?", "…", reason)) for what, reason in found)
    return alike.most_common(MOST_REASONS)


def _distance(metres: float) -> str:
    if metres < 1:
        return f"{100 * metres:.1f} cm" if metres >= 0.01 else f"{1000 * metres:.1f} mm"
    return f"{metres:.2f} m" if metres < 10 else f"{metres:,.0f} m"
