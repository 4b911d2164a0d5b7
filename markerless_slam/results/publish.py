"""Writes a result folder and says what is in it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from markerless_slam.core.records import Run
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.files import REPORT, write_files
from markerless_slam.results.metrics import as_text, summarise, table
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.report import write_report


def publish(
    folder: Path,
    title: str,
    outcome: Outcome,
    truth: Truth,
    baseline: Outcome | None = None,
    costs: dict[str, Any] | None = None,
    vertex_id: Callable[[Run, float], int] | None = None,
) -> str:
    """Return the text for the terminal. `baseline` is the same recording without markerless sightings."""
    summary = summarise(outcome, truth, baseline) | (costs or {})
    columns = {"": summary}
    if baseline:
        summary["without_markerless"] = summarise(baseline, truth, outcome)
        columns = {"tags": summary["without_markerless"], "tags + markerless": summary}
    rows = table(columns)
    write_files(folder, outcome, summary, vertex_id)
    write_report(folder / REPORT, title, outcome, truth, summary, rows, baseline)
    lines = [title, as_text(rows), *(f"warning: {warning}" for warning in summary["warnings"])]
    if summary["team_rmse_m"] is not None and not baseline:
        lines.append(f"team RMSE: {summary['team_rmse_m']:.3f} m (alignment: {summary['alignment']})")
    return "\n".join([*lines, f"report: {folder / REPORT}"])
