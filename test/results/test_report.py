import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import trimesh
from gtsam import Pose3
from helpers import records_of, steps_along

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import BODY_R_OPTICAL, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.records import Record, Run, Sighting, Verdict
from markerless_slam.core.team_file import Team
from markerless_slam.core.true_track import TrueTrack
from markerless_slam.graph.offline import solve
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import JudgedSighting, Outcome
from markerless_slam.results.publish import publish
from markerless_slam.results.sighting_errors import sighting_errors
from markerless_slam.robot.pictures import MOST_KEPT, Album, Photographer

MARKUP = "=1+1;@x</script><img src=x onerror='window.ran=1'><a href='x'>link</a><b>%{x}\x1b[2J"
TEAM = Team.of_robots(["a"])


def sighting(stamp, target="post", source="tag", metres=4.0):
    return Sighting(stamp, source, "post", target, UncertainPose(from_xyz_rpy((metres, 0, 0)), isotropic(0.01, 0.01)))


def pictures(seen, photographer=None):
    image, mount = np.full((120, 160), 90, np.uint8), Pose3(BODY_R_OPTICAL, np.zeros(3))
    frame = StereoFrame(seen.stamp, Camera.centred(160, 120, 100.0), 0.1, mount, lambda: image, lambda: image)
    return (photographer or Photographer({})).pictures(frame, [seen])


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """Return a result folder in which every name that does not come from the team file is markup, and its text."""
    seen = [sighting(stamp, MARKUP, MARKUP) for stamp in (1.0, 2.0)]
    steps = steps_along([from_xyz_rpy((0.1 * n, 0.01 * n * n, 0)) for n in range(5)])
    facts = [*steps, *seen, Verdict(1.0, 5, True, MARKUP), Verdict(2.0, 6, False, MARKUP, MARKUP)]
    outcome = Outcome.of_graph(*solve(TEAM, records_of("a", facts), True))
    outcome = replace(outcome, pictures=[(each, *pictures(each.sighting)) for each in outcome.sightings])
    truth = Truth({"a": TrueTrack(outcome.tracks["a"]["final"].rows, source=MARKUP)})
    folder = tmp_path_factory.mktemp("marked up")
    return folder, publish(folder, f"{MARKUP}\udcff", outcome, truth, warnings=[MARKUP])


@pytest.fixture(scope="module")
def browse():
    """Return a function that opens a folder's report. No page may fail, or ask for anything but itself."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    faults = []

    def page_of(folder):
        page, address = browser.new_page(offline=True), (folder / "report.html").as_uri()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith((address, "data:", "blob:")) or faults.append(asked.url))
        page.goto(address)
        page.wait_for_selector("#map-plot .scatterlayer .trace", state="attached")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield page_of
    assert faults == []


def test_the_report_draws_every_part_offline_and_its_map_zooms(browse, replayed):
    page, summary = browse(replayed), json.loads((replayed / "summary.json").read_text())
    assert page.inner_text("h1 + .verdict.good").startswith("Both robots share one map")
    for plot, labels in {
        "map": {"scout", "porter", "truth", "tag sightings", "markerless sightings"},
        "time": {"scout, online", "porter, final"},
        "range": {"tag", "markerless"},
        "stages": {"scout", "porter"},
    }.items():
        assert labels <= set(page.locator(f"#{plot}-plot .legendtext").all_text_contents())
    assert f"{summary['bytes_sent']['scout'] / 1000:,.1f} kB" in page.text_content("#bytes-plot")
    assert f"{summary['robots']['porter']['online_rmse_m']:.3f}" in page.inner_text("#table")
    assert page.locator("#accepted img").evaluate_all("all => all.filter(each => each.naturalWidth > 0).length") > 5

    def width():
        return np.ptp(page.locator("#map-plot").evaluate("plot => plot.layout.xaxis.range"))

    before = width()
    page.click("#map-plot [data-title='Zoom in']")
    assert width() == pytest.approx(before / 2)


def test_names_stay_text_in_the_report(browse, marked_up):
    page = browse(marked_up[0])
    assert page.evaluate("window.ran") is None
    assert page.locator("a[href=x], a[*|href=x], img[src=x]").count() == 0
    for place in (
        "h1",
        ".warning",
        "#truth",
        "#accepted",
        "#refused .reason",
        "#map-plot .legend",
        "#range-plot .legend",
    ):
        assert MARKUP[:-4] in page.locator(place).last.text_content(), place


def test_names_are_no_formulas_and_do_not_steer_the_terminal(marked_up):
    folder, printed = marked_up
    assert "\x1b" not in printed
    assert "The whole track lies in one map, 0.0 mm from the truth. Loops closed: 0." in printed.splitlines()
    for delimiter in ",;":
        with (folder / "sightings.csv").open() as file:
            rows = list(csv.reader(file, delimiter=delimiter))
        assert len(rows) == 3
        assert not any(cell.startswith(("=", "@", "+")) for row in rows for cell in row)


@pytest.mark.parametrize("name", ["../up", "{}/up", "=a"])
def test_a_robots_name_in_a_record_cannot_lead_out_of_the_folder(tmp_path, name):
    outcome = Outcome.of_graph(*solve(TEAM, records_of(name.format(tmp_path), steps_along([Pose3()] * 2)), True))
    with pytest.raises(InputError, match="is no robot's name"):
        publish(tmp_path / "out", "", outcome, Truth())
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_the_elevation_map_opens_in_gdal_with_the_clouds_heights(replayed):
    points = np.array(trimesh.load(replayed / "map.ply").vertices)
    with rasterio.open(replayed / "elevation.tif") as raster:
        assert '"metre"' in raster.crs.to_wkt()
        heights, cells = raster.read(1, masked=True), rasterio.transform.rowcol(raster.transform, *points[:, :2].T)
    highest = np.full(heights.shape, -np.inf)
    np.maximum.at(highest, tuple(np.clip(cells, 0, np.subtract(heights.shape, 1)[:, None])), points[:, 2])
    assert heights.mask.any()
    assert np.isclose(heights.filled(-np.inf), highest).mean() > 0.99


def test_a_long_runs_album_stays_small_and_keeps_its_few_refusals():
    album, photographer, graph, history, run = Album(), Photographer({}), TeamGraph(TEAM), [], Run("a", "test")
    for n in range(400):
        seen = sighting(float(n), metres=2.0 + n % 15)
        graph.add(Record(run, n, seen))
        history.append((seen, (run, n)))
        album.add(*pictures(seen, photographer), history, graph)
        if n >= 3:  # verdicts come late
            graph.add(Record(run, 1000 + n, Verdict(n - 3.0, n - 3, n - 3 not in (70, 201), "post")))
    stamps = [picture.sighting.stamp for picture in album]
    assert len(stamps) == MOST_KEPT
    assert {70, 201} < set(stamps)


def test_sightings_are_measured_by_what_the_truth_can_tell():
    team, place = Team.of_robots(["a"]), from_xyz_rpy((6, 1, 0))
    poses = [from_xyz_rpy((0.5 * n, 0, 0), (0, 0, 0.4 * n)) for n in range(5)]
    graph, _ = solve(team, records_of("a", steps_along(poses)), False)
    track, seen = graph.trajectory("a"), poses[2].between(place).translation()
    aside = 0.3 * np.cross(seen, [0, 0, 1]) / np.linalg.norm(seen)
    measured = UncertainPose(from_xyz_rpy(seen + aside), isotropic(0.01, 0.01))
    judged = JudgedSighting("a", "post", True, Sighting(2.0, "tag", "post", "post", measured))
    outcome, post = Outcome(graph, {"a": {"final": track}}, [judged]), TrueTrack.of([(0.0, place)])
    fixes = TrueTrack.ordered(track.stamps, track.positions)
    turned = TrueTrack.of((stamp, track.at(stamp) * from_xyz_rpy((0, 0, 0), (0, 0, 1.5))) for stamp in track.stamps)
    for truth, kind, metres in (track, "position", 0.3), (fixes, "distance", 0.009), (turned, "distance", 0.009):
        basis, (error,) = sighting_errors(outcome, Truth({"a": truth, "post": post}))
        assert (basis[:8], error.metres) == (kind, pytest.approx(metres, abs=1e-3))
