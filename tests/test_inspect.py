import gzip
import json
import os
import pty
import subprocess
import sys

import pytest
import records
from rows import dicts

COMMAND = [sys.executable, "-m", "penstock", "inspect"]
AWKWARD = 'a"\\\n\x1b[2J'


def inspect(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    first = records.example(ids=list(range(20)), title="né", image=b"\xff\xd8", score=0.1, **{AWKWARD: 1})
    second = records.example(ids=[5], title="x", image=b"", **{AWKWARD: 2})
    records.write(tmp_path / "a", [first])
    (tmp_path / "b").write_bytes(gzip.compress(records.framed(second)))
    return tmp_path


def test_the_report_describes_files_and_features(folder):
    result = inspect(folder / "*", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr, report["ok"], report["rows"]) == (0, "", True, 2)
    described = [(file["format"], file["compression"], file["checksums"]) for file in report["files"]]
    assert described == [("TFRecord", "none", "ok"), ("TFRecord", "GZIP", "ok")]
    assert report["features"]["ids"] == {"type": "int64", "rows": 2, "min_length": 1, "max_length": 20, "text": False}
    assert report["samples"][0]["score"] == [0.1] and report["samples"][0]["image"] == ["<2 bytes>"]
    text = inspect(folder / "*").stdout
    assert "1 to 20" in text and "missing from 1 row" in text and "\x1b" not in text


def test_the_suggested_code_loads_the_files(folder):
    namespace = {}
    exec(json.loads(inspect(folder / "*", "--json").stdout)["code"], namespace)
    rows = sorted(dicts(namespace["dataset"]), key=lambda row: row[AWKWARD])
    assert rows[1] == {AWKWARD: 2, "ids": [5], "image": b"", "score": [], "title": "x"}


def test_damage_is_listed_and_fails_the_command(tmp_path):
    data = bytearray(records.numbered(tmp_path / "a", range(10)).read_bytes())
    data[5 * 34 + 20] ^= 1
    (tmp_path / "a").write_bytes(data[:-3])
    result = inspect(tmp_path / "a")
    assert result.returncode == 1 and "8 rows, checksums failed" in result.stdout
    assert (
        "record 5, offset 170: the checksum" in result.stdout and "record 9, offset 306: the file is" in result.stdout
    )
    missing = inspect(tmp_path / "nothing")
    assert missing.returncode == 2 and "no file matches" in missing.stderr


def test_progress_shows_on_a_terminal(folder):
    terminal, end = pty.openpty()
    subprocess.run([*COMMAND, folder / "a"], stdout=subprocess.DEVNULL, stderr=end, env=os.environ | {"TERM": "xterm"})
    os.write(end, b"done")
    assert b"left" in os.read(terminal, 10_000)
