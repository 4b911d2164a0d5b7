"""report.html: one file that needs no network."""

import base64
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import Array, length, transform
from markerless_slam.core.sightings import MARKERLESS, TAG
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.metrics import score
from markerless_slam.results.outcome import Outcome

ROBOT_COLOURS = ("#0072b2", "#d55e00", "#cc79a7", "#56b4e9", "#7b3294", "#8c564b", "#555555", "#b8a000")
SOURCE_STYLES = {TAG: ("#e69f00", "square"), MARKERLESS: ("#009e73", "circle")}
MAP_PIXELS, MOST_POINTS, MOST_LINES = 1000, 4000, 300


def write_report(
    path: Path,
    title: str,
    outcome: Outcome,
    truth: Truth,
    summary: dict[str, Any],
    table: list[list[str]],
    baseline: Outcome | None = None,
) -> None:
    """`baseline` is the same recording without markerless sightings."""
    colours = dict(zip(outcome.tracks, cycle(ROBOT_COLOURS)))
    start = min((tracks["final"].stamps[0] for tracks in outcome.tracks.values() if len(tracks["final"])), default=0.0)
    figures = {"Tracks on the map": _map(outcome, truth, colours)}
    if truth.tracks:
        figures["Online position error"] = _errors(outcome, baseline, truth, colours, start)
    gallery = [
        {
            "source": _data_url("jpeg", picture.jpeg),
            "caption": f"{each.observer} sees {each.target or 'a ' + each.sighting.type} at "
            f"{length(each.sighting.body_T_target.pose):.1f} m, {each.sighting.stamp - start:.0f} s in: "
            f"{each.sighting.source}{'' if each.accepted else ', not accepted'}",
        }
        for each, picture in sorted(outcome.pictures, key=lambda pair: -length(pair[0].sighting.body_T_target.pose))
    ]
    settings = {"displaylogo": False, "modeBarButtonsToRemove": ["sendChartToCloud"]}
    plots = {
        heading: figure.to_html(full_html=False, include_plotlyjs=False, div_id=f"plot{index}", config=settings)
        for index, (heading, figure) in enumerate(figures.items())
    }
    template = jinja2.Template((Path(__file__).parent / "report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        title=title, summary=summary, table=table, plots=plots, gallery=gallery, plotly=get_plotlyjs()
    )
    path.write_text(page, "utf-8")


def _map(outcome: Outcome, truth: Truth, colours: dict[str, str]) -> go.Figure:
    figure, graph = _figure("x [m]", "y [m]", 700), outcome.graph
    figure.update_yaxes(scaleanchor="x")
    if outcome.clouds:
        figure.add_layout_image(_from_above(outcome.clouds))
    for source, (colour, _) in SOURCE_STYLES.items():
        seen = [each for each in outcome.sightings if each.accepted and each.sighting.source == source]
        poses = [
            (outcome.tracks[each.observer]["final"].at(each.sighting.stamp), each)
            for each in _thinned(seen, MOST_LINES)
        ]
        ends = [(pose.translation(), (pose * each.sighting.body_T_target.pose).translation()) for pose, each in poses]
        _add_segments(figure, ends, f"{source} sightings", {"color": colour, "width": 1}, opacity=0.35)
    links = filter(None, (graph.link(key, None) for key, _, accepted in outcome.loops() if accepted))
    ends = [
        (graph.team_T_body(link.observer).translation(), graph.team_T_body(link.target).translation()) for link in links
    ]
    _add_segments(figure, ends, "loops", {"color": "#e0002a", "width": 2}, opacity=0.9)

    for mission in graph.missions.numbers[:-1]:
        tracks_then = (graph.trajectory(name, mission) for name in graph.missions.team(mission).robots)
        ends = [pair for track in tracks_then for pair in pairwise(_thinned(track.positions, MOST_LINES))]
        _add_segments(figure, ends, f"saved mission {mission + 1}", {"color": "#444444", "width": 1.5}, opacity=0.7)

    team_T_truth = score(outcome, truth, "final")[1].inverse()
    for name, tracks in outcome.tracks.items():
        x, y, _ = _thinned(tracks["final"].positions).T
        figure.add_scatter(x=x, y=y, name=name, mode="lines", line={"color": colours[name], "width": 3})
    for index, name in enumerate(name for name in outcome.tracks if name in truth.tracks):
        x, y, _ = transform(team_T_truth, _thinned(truth.tracks[name].positions)).T
        line = {"color": "black", "width": 1, "dash": "dot"}
        figure.add_scatter(x=x, y=y, name="truth", legendgroup="truth", showlegend=index == 0, mode="lines", line=line)
    if graph.fixed:
        x, y, _ = np.array([graph.team_T_node(node).translation() for node in graph.fixed.values()]).T
        symbols = ["diamond" if name in graph.team.members else "square-open" for name in graph.fixed]
        marker = {"color": "black", "size": 11, "symbol": symbols}
        labels = {"text": list(graph.fixed), "textposition": "top center", "showlegend": False}
        figure.add_scatter(x=x, y=y, mode="markers+text", marker=marker, **labels)
    return figure


def _errors(
    outcome: Outcome, baseline: Outcome | None, truth: Truth, colours: dict[str, str], start: float
) -> go.Figure:
    figure, online = _figure("time [s]", "error [m]", 420), score(outcome, truth, "online")[0]
    figure.update_yaxes(rangemode="tozero")
    arms = [("", "solid", online)] + ([(", tags only", "dot", score(baseline, truth, "online")[0])] if baseline else [])
    for suffix, dash, arm in arms:
        for name, errors in arm.items():
            line = {"color": colours[name], "dash": dash}
            figure.add_scatter(
                x=_thinned(errors.stamps) - start,
                y=_thinned(errors.metres),
                name=name + suffix,
                mode="lines",
                line=line,
            )
    for source, (colour, symbol) in SOURCE_STYLES.items():
        seen = [each for each in outcome.sightings if each.accepted and each.sighting.source == source]
        seen = _thinned(
            [each for each in seen if each.observer in online and len(online[each.observer].stamps)], MOST_LINES
        )
        if seen:
            figure.add_scatter(
                x=[each.sighting.stamp - start for each in seen],
                y=[np.interp(e.sighting.stamp, online[e.observer].stamps, online[e.observer].metres) for e in seen],
                text=[f"{each.observer} sees {each.target}" for each in seen],
                name=f"{source} sighting",
                mode="markers",
                marker={"color": colour, "symbol": symbol, "size": 6},
            )
    return figure


def _from_above(clouds: list[Cloud]) -> dict[str, Any]:
    points, colours = np.vstack([cloud.points for cloud in clouds]), np.vstack([cloud.colours for cloud in clouds])
    corner = points[:, :2].min(0)
    cell = max(float(np.ptp(points[:, :2], axis=0).max()) / MAP_PIXELS, 1.5 * clouds[0].spacing)
    upwards = np.argsort(points[:, 2])
    columns, rows = ((points[upwards, :2] - corner) / cell).astype(int).T
    image = np.zeros((rows.max() + 1, columns.max() + 1, 4), np.uint8)
    image[rows, columns] = np.column_stack([colours[upwards], np.full(len(points), 200)])
    height, width = cell * np.array(image.shape[:2])
    place = {
        "x": corner[0],
        "y": corner[1],
        "sizex": width,
        "sizey": height,
        "xref": "x",
        "yref": "y",
        "yanchor": "bottom",
    }
    return place | {"source": _data_url("png", cv2.imencode(".png", image[::-1])[1].tobytes()), "layer": "below"}


def _figure(x_title: str, y_title: str, height: int) -> go.Figure:
    layout = {"template": "plotly_white", "height": height, "margin": {"t": 20, "b": 50, "l": 60, "r": 10}}
    return go.Figure(layout=layout | {"xaxis_title": x_title, "yaxis_title": y_title})


def _add_segments(
    figure: go.Figure, ends: list[tuple[Array, Array]], name: str, line: dict[str, Any], opacity: float
) -> None:
    if ends:
        x, y, _ = np.array([[*pair, np.full(3, np.nan)] for pair in ends]).reshape(-1, 3).T
        figure.add_scatter(x=x, y=y, name=name, mode="lines", line=line, opacity=opacity, hoverinfo="skip")


def _thinned(items: Any, most: int = MOST_POINTS) -> Any:
    return items[:: len(items) // most + 1]


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
