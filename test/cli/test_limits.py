import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import trimesh
from helpers import ROOT

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import Team

# The cap comes after the imports, and leaves 500 MB.
CAPPED = """
import json, resource, sys
from pathlib import Path
from markerless_slam.cli.main import guarded

def cap():
    global Cad, Model, Team, read_image
    from markerless_slam.core.team_file import Team
    from markerless_slam.markerless.model import Model
    from markerless_slam.recordings.images import read_image
    from markerless_slam.sim.cad import Cad
    most = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 500_000_000
    resource.setrlimit(resource.RLIMIT_AS, (most, most))

guarded(cap)
for reader, path in json.loads(sys.argv[1]):
    assert guarded(lambda: eval(reader)(Path(path)) and None) == 2
"""


def png_of(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b"")


def test_input_beyond_the_limits_is_refused_under_a_memory_cap(tmp_path):
    texts = {
        "aliases.yaml": "a0: &a0 {x: 1}\n"
        + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
        "endless.yaml": "members: &a {b: *a}",
        "deep.yaml": "[" * 100_000,
        "long.yaml": "#" * 600_000,
        "crowd.yaml": "types: {t: }\nmembers:\n" + "".join(f"  r{n}: {{type: t}}\n" for n in range(101)),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "huge.png").write_bytes(png_of(30_000, 30_000))
    with open(tmp_path / "huge.stl", "wb") as file:
        file.truncate(1 << 31)
    scene = trimesh.Scene({"ball": trimesh.creation.icosphere(5)})
    for index in range(200):
        scene.graph.update(f"copy{index}", matrix=np.eye(4), geometry="ball")
    scene.export(tmp_path / "copies.glb")
    (model := tmp_path / "model").mkdir()
    (model / "card.json").write_bytes((ROOT / "models" / "rover" / "card.json").read_bytes())
    with zipfile.ZipFile(model / "mesh.npz", "w") as archive:
        archive.writestr("triangles.npy", b"")
        archive.filelist[0].file_size = 1 << 30
    cases = [
        *zip(["Team.load"] * 5, texts, ("aliases", "aliases", "32 deep", "512 KiB", "limit is 100"), strict=True),
        ("read_image", "huge.png", "8192x8192"),
        ("Cad", "huge.stl", "256 MiB"),
        ("Cad", "copies.glb", "4,000,000 faces"),
        ("Model.load", "model", "4,000,000 faces"),
    ]
    listed = json.dumps([(reader, str(tmp_path / name)) for reader, name, _ in cases])
    result = subprocess.run([sys.executable, "-c", CAPPED, listed], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for line, (_, name, limit) in zip(result.stderr.splitlines(), cases, strict=True):
        assert name in line
        assert limit in line


@pytest.mark.parametrize("name", ["../up", "/etc", "a/b", "=1+1", "<b>", ".", "a\n"])
def test_a_name_that_is_no_plain_word_is_refused(name, tmp_path):
    (tmp_path / "team.yaml").write_text(json.dumps({"types": {"t": {}}, "members": {name: {"type": "t"}}}))
    with pytest.raises(InputError, match="a name is a letter"):
        Team.load(tmp_path / "team.yaml")


@pytest.mark.parametrize(
    ("member", "advice"),
    [
        ("tag_id: [1]", "`tag_id`; did you mean `tag_ids`"),
        ("topics: {left_img: a}", "`left_img`; did you mean `left_image`"),
        ("calibration: {links: [{parent: a, chlid: b}]}", "`chlid`; did you mean `child`"),
    ],
)
def test_a_misspelt_key_is_given_its_nearest(member, advice, tmp_path):
    (tmp_path / "team.yaml").write_text(f"types: {{t: }}\nmembers: {{r: {{type: t, {member}}}}}")
    with pytest.raises(InputError, match=f"r: unknown key {advice}"):
        Team.load(tmp_path / "team.yaml")


@pytest.mark.parametrize(("text", "cause"), [("a:\xa0b\nc: d", "1 has a no-break"), ("a:\n\tb: c", "2 has a tab")])
def test_what_pasting_leaves_is_named(text, cause, tmp_path):
    (tmp_path / "team.yaml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=f"line {cause}"):
        Team.load(tmp_path / "team.yaml")


def test_ids_and_names_are_read_as_people_mean_them(tmp_path):
    (tmp_path / "team.yaml").write_text(
        "types: {t: }\nmembers: {no: {type: t}}\nloose_tags: [{ids: [08, 010], size: .2}]"
    )
    team = Team.load(tmp_path / "team.yaml")
    assert (team.robots, team.loose_tags[0].ids) == (["no"], (8, 10))
