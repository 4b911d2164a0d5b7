"""Reference tracks in text files: TUM, and RTKLIB's solutions."""

import re
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pymap3d

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array
from markerless_slam.core.true_track import EARTH, TrueTrack

Line = tuple[int, str]

TUM_COLUMNS = "timestamp tx ty tz qx qy qz qw"
# What a spreadsheet puts in a broken cell starts like a comment.
COMMENT = re.compile(r"%|#(?!N/A|[A-Z/0]+[!?][\s,;])")
LATEST_STAMP = 1e11  # later ones are in smaller units than seconds
GPS_EPOCH, WEEK = 315964800, 604800
# GPS time was 13 s ahead of UTC from 1999, and gained a second at each of these Unix times.
LEAP_SECONDS = (1136073600, 1230768000, 1341100800, 1435708800, 1483228800)
# By RTKLIB's Q (fix, float, SBAS, DGPS, single, PPP). Its own deviations are too hopeful to go below these.
LEAST_SIGMAS = {1: 0.02, 2: 0.3, 3: 1.0, 4: 0.5, 5: 3.0, 6: 0.1}
POS_HEADER = re.compile(
    r"""%\W*(GPST|UTC|JST)\W+(latitude\(deg\)|latitude\(d'"+\)|x-ecef\(m\)|e-baseline\(m\))""", re.IGNORECASE
)


def read_truth_file(path: Path) -> TrueTrack:
    lines = _lines(path)
    is_pos = path.suffix.lower() == ".pos" or any(POS_HEADER.search(text) for _, text in lines[:100])
    return _solutions(path, lines) if is_pos else _poses(path, lines)


def read_tum(path: Path) -> TrueTrack:
    return _poses(path, _lines(path))


def _poses(path: Path, lines: list[Line]) -> TrueTrack:
    lines = [line for line in lines if not COMMENT.match(line[1])]
    if lines and re.fullmatch(r"[a-z_ ]+", " ".join(names := _cells(lines[0][1].lower()))):
        if [name[-1] for name in names[1:]] != list("xyzxyzw") or any(name[0] != "q" for name in names[4:]):
            raise InputError(f"{path}: line {lines[0][0]} must name the columns {TUM_COLUMNS}, in that order")
        del lines[0]
    rows = _parsed(path, lines, _pose_row)
    return TrueTrack.ordered(rows[:, 0], rows[:, 1:])


def _pose_row(cells: list[str]) -> list[float]:
    if len(cells) != 8:
        raise ValueError(f"has {len(cells)} values, not the 8 of {TUM_COLUMNS}, with decimal points")
    row = _numbers(cells)
    if abs(row[0]) > LATEST_STAMP:
        raise ValueError(f"the stamp {cells[0]} is not in seconds")
    if (square := sum(value * value for value in row[4:])) and abs(square - 1) > 0.05:
        raise ValueError(f"its last four values are no unit quaternion; the columns must be {TUM_COLUMNS}")
    return row


def _solutions(path: Path, lines: list[Line]) -> TrueTrack:
    comments = [text for _, text in lines if text.startswith("%")]
    headers = {(found[1].upper(), found[2].lower()) for text in comments if (found := POS_HEADER.match(text))}
    if len(headers) != 1:
        raise InputError(
            f"{path}: needs one kind of column header, such as '%  GPST  latitude(deg) longitude(deg) height(m) Q', "
            "to tell its clock and coordinates"
        )
    ((clock, form),) = headers
    angles = 3 if "'" in form else 1 if form.startswith("latitude") else 0
    rows = _parsed(
        path, [line for line in lines if not COMMENT.match(line[1])], lambda cells: _fix(cells, clock, angles)
    )
    if not len(rows := rows[np.isfinite(rows[:, 4])]):
        raise InputError(f"{path}: holds no solution with a Q from 1 to 6")
    positions, frame = rows[:, 1:4], EARTH
    if angles:
        positions = np.column_stack(pymap3d.geodetic2ecef(*positions.T))
    elif form.startswith("e-"):
        base = next((_cells(text.partition(":")[2]) for text in comments if "ref pos" in text), [])
        if len(base) in (3, 7):
            with reading(f"{path}: ref pos"):
                positions = np.column_stack(pymap3d.enu2ecef(*positions.T, *_position(_numbers(base), len(base) // 2)))
        else:
            frame = "base station"
    return TrueTrack.ordered(rows[:, 0], positions, frame, rows[:, 4])


def _fix(cells: list[str], clock: str, angles: int) -> list[float]:
    """Return the Unix time, the position and its sigma. A latitude takes `angles` cells."""
    width = 7 if angles == 3 else 3
    if len(cells) < width + 3:
        raise ValueError(f"has {len(cells)} values, too few for a time, a position and Q")
    values = _numbers(cells[2 : width + 7])
    quality, deviations = values[width], values[width + 2 :]
    if quality not in range(8):
        raise ValueError(f"Q is {quality:g}, not a whole number from 0 to 7; the columns must be as RTKLIB writes them")
    sigma = max(LEAST_SIGMAS.get(int(quality), np.inf), (sum(value * value for value in deviations) / 3) ** 0.5)
    return [_unix_time(cells[0], cells[1], clock), *(_position(values, angles) if angles else values[:3]), sigma]


def _position(values: list[float], angles: int) -> list[float]:
    """The sign of -0 degrees counts."""
    latitude, longitude = (
        float(np.copysign(sum(abs(part) / 60**index for index, part in enumerate(parts)), parts[0]))
        for parts in (values[:angles], values[angles : 2 * angles])
    )
    if abs(latitude) > 90 or abs(longitude) > 360:
        raise ValueError(f"{latitude:g}, {longitude:g} is no latitude and longitude")
    return [latitude, longitude, values[2 * angles]]


def _unix_time(day: str, time: str, clock: str) -> float:
    if date := re.fullmatch(r"(\d{4})[/-](\d\d?)[/-](\d\d?) (\d\d?):(\d\d):(\d\d(?:\.\d*)?)", f"{day} {time}"):
        year, month, date_in_month, hour, minute = map(int, date.groups()[:5])
        seconds = datetime(year, month, date_in_month, hour, minute, tzinfo=timezone.utc).timestamp() + float(date[6])
    elif re.fullmatch(r"\d{3,4}(\.0*)? \d+(\.\d*)?", f"{day} {time}") and float(time) <= WEEK:
        seconds = GPS_EPOCH + WEEK * float(day) + float(time)
    else:
        raise ValueError(f"'{day} {time}' is neither YYYY/MM/DD HH:MM:SS nor a GPS week and second")
    if clock == "GPST":
        return seconds - 13 - sum(seconds - 14 - index >= leap for index, leap in enumerate(LEAP_SECONDS))
    return seconds - 9 * 3600 * (clock == "JST")


def _lines(path: Path) -> list[Line]:
    """Comments may be in any code page; a byte that is not UTF-8 spoils only a number that it stands in."""
    with reading(path):
        text = path.read_text("utf-8-sig", errors="replace")
    if not text.strip():
        raise InputError(f"{path}: holds no data")
    if "\0" in text[:1000]:
        raise InputError(f"{path}: is not UTF-8 text; save it as that")
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip(" \t,;\xa0")]


def _cells(text: str) -> list[str]:
    """Where semicolons part the cells, a comma can only be a decimal one."""
    text = re.sub(r'\s#.*|"', "", text)
    return (text.replace(",", ".").replace(";", " ") if ";" in text else text.replace(",", " ")).split()


def _numbers(cells: list[str]) -> list[float]:
    try:
        values = [float(cell) for cell in cells]
    except ValueError as error:
        raise ValueError(f"{str(error).rpartition(': ')[2]} is not a plain number") from error
    if not all(abs(value) < 1e300 for value in values):
        raise ValueError("holds a number that is not finite")
    return values


def _parsed(path: Path, lines: list[Line], parse: Callable[[list[str]], list[float]]) -> Array:
    rows = []
    for number, text in lines:
        try:
            rows.append(parse(_cells(text)))
        except ValueError as error:
            raise InputError(f"{path}: line {number} ({text[:40]!r}): {error}") from error
    if not rows:
        raise InputError(f"{path}: holds no data")
    return np.array(rows)
