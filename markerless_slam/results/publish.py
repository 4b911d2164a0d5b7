"""Writes a result folder and says what is in it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from markerless_slam.core.output import printable
from markerless_slam.core.records import Run
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.exports import write_exports
from markerless_slam.results.files import REPORT, SUMMARY, staged
from markerless_slam.results.metrics import summarise
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.report import report_page, verdict
from markerless_slam.results.table import as_text, table


def publish(
    folder: Path,
    title: str,
    outcome: Outcome,
    truth: Truth,
    baseline: Outcome | None = None,
    costs: dict[str, Any] | None = None,
    vertex_id: Callable[[Run, float], int] | None = None,
    warnings: Sequence[str] = (),
    journals: Path | None = None,
) -> str:
    """Return the text for the terminal. `baseline` is the same recording without markerless sightings.

    `warnings` are the input's. `journals` is the run's `journal_folder`, if it was given one.
    """
    summary = summarise(outcome, truth, baseline) | (costs or {})
    summary["warnings"] += dict.fromkeys(warnings)
    columns = {"": summary}
    if baseline:
        summary["without_markerless"] = summarise(baseline, truth, outcome)
        columns = {"tags": summary["without_markerless"], "tags + markerless": summary}
    rows = table(columns)
    page = report_page(title, outcome, truth, summary, rows, baseline)
    with staged(folder, outcome.graph.tracks, journals) as stage:
        write_exports(stage, outcome, vertex_id)
        (stage / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")
        (stage / REPORT).write_text(page, "utf-8", errors="replace")
    loops = f"Loops closed: {sum(summary['loops'].values())}."
    lines = [title, *as_text(rows).split("\n"), f"{verdict(outcome, summary)['text']} {loops}"]
    lines += [f"warning: {warning}" for warning in summary["warnings"]]
    if summary["team_rmse_m"] is not None and not baseline:
        lines.append(f"team RMSE: {summary['team_rmse_m']:.3f} m (alignment: {summary['alignment']})")
    return "\n".join(map(printable, [*lines, f"report: {folder / REPORT}"]))
