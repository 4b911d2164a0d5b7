"""The paper's Table III."""

from typing import Any

TABLE_ROWS = (
    ("sightings", "sightings", "{:.0f}"),
    ("longest range [m]", "longest_range_m", "{:.2f}"),
    ("longest range to a rover [m]", "longest_robot_range_m", "{:.2f}"),
    ("longest time without one [s]", "longest_gap_s", "{:.1f}"),
    ("online RMSE [m]", "online_rmse_m", "{:.3f}"),
    ("final RMSE [m]", "final_rmse_m", "{:.3f}"),
)


def table(summaries: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Return a header and rows, with a column for each summary; two are also compared."""
    compared = len(summaries) == 2
    rows = [["robot", "", *summaries, *["change"] * compared]]
    for robot in next(iter(summaries.values()))["robots"]:
        named = [robot]
        for label, key, layout in TABLE_ROWS:
            values = [summary["robots"][robot][key] for summary in summaries.values()]
            cells = ["-" if value is None else layout.format(value) for value in values]
            if compared:
                cells.append(f"{values[1] / values[0] - 1:+.0%}" if values[0] and values[1] is not None else "-")
            if any(value is not None for value in values):
                rows.append([named.pop() if named else "", label, *cells])
    return rows


def as_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = (
        [cell.ljust(widths[i]) if i < 2 else cell.rjust(widths[i]) for i, cell in enumerate(row)] for row in rows
    )
    return "\n".join("  ".join(cells) for cells in aligned)
