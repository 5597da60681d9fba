"""No option that writes a file costs the user one."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import WHYOOM, record, start, whyoom, write_script

RECORDING = Path(__file__).with_name("recordings") / "format-1"
MESSAGE = (
    "CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 4.00 GiB total capacity; "
    "3.00 GiB already allocated; 0 bytes free; 3.50 GiB reserved in total by PyTorch)"
)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --json train.py config.yaml", "train.py: it exists, and is not a whyoom report"),
        ("run --html config.json train.py", "not a whyoom report"),
        ("run --trace link.json train.py", "the command itself uses it"),
        ("run --json link.json config.yaml", "not a whyoom report"),
        ("run --json absent.py config.yaml", "a .py file is not a report"),
        ("run --json config.json train.py --config=./config.json", "the command itself uses it"),
        ("run --json out.json -m train --results out.json", "the command itself uses it"),
        ("run --json out.json --trace ./out.json train.py", "cannot both write"),
        ("run --json - --html - train.py", "cannot both write"),
        ("fix --json train.py config.yaml", "not a whyoom report"),
        ("fit --gpu 8GiB --json train.py config.yaml", "not a whyoom report"),
        ("explain --json job.log", "not a whyoom report"),
        ("explain --json config.json config.json", "the command itself uses it"),
        ("report --json run/a.whyoom run", "a .whyoom file is not a report"),
    ],
)
def test_an_output_that_is_not_ours_is_refused(tmp_path, line, words):
    for name in ("train.py", "config.yaml"):
        write_script(tmp_path, "print('ran')", name)
    write_script(tmp_path, '{"format": 1, "lr": 3}', "config.json")
    write_script(tmp_path, '{"format": 1, "fit": {}}\nepoch 1\n', "job.log")
    (tmp_path / "link.json").symlink_to("train.py")
    (tmp_path / "run").mkdir()
    before = contents(tmp_path)
    done = whyoom(tmp_path, *line.split(), input=MESSAGE)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
    assert contents(tmp_path) == before


def test_empty_files_earlier_reports_and_the_formats_suffix_are_replaced(tmp_path):
    (tmp_path / "a").touch(0o600)
    os.link(tmp_path / "a", tmp_path / "twin")
    (tmp_path / "b.html").write_text("old " * 100_000)
    assert whyoom(tmp_path, "explain", "--json", "c", input=MESSAGE).returncode == 0
    for report, page, trace in (
        ("a", "b.html", "c"),
        ("c", "a", "b.html"),
        ("a", "/dev/null", "c"),
    ):
        done = whyoom(
            tmp_path, "report", "--json", report, "--html", page, "--trace", trace, RECORDING
        )
        assert done.returncode == 0 and done.stdout.lstrip().startswith("whyoom: "), done.stderr
        assert json.loads((tmp_path / report).read_text())["findings"]
        assert json.loads((tmp_path / trace).read_text())["traceEvents"]
    assert (tmp_path / "a").samefile(tmp_path / "twin")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_dash_leaves_standard_output_to_the_document(tmp_path):
    for arguments in (("report", "--follow", RECORDING), ("explain",)):
        done = whyoom(tmp_path, *arguments, "--json", "-", input=MESSAGE)
        assert json.loads(done.stdout)["format"] == 1 and "whyoom: " in done.stderr
    assert not contents(tmp_path)

    write_script(tmp_path, "print('ran')")
    with (tmp_path / "log").open("w") as log:
        subprocess.run([*WHYOOM, "run", "--json", "-", "train.py"], cwd=tmp_path, stdout=log)
    assert (tmp_path / "log").read_text().startswith('ran\n{\n  "format": 1')


def test_a_file_that_the_program_writes_meanwhile_is_kept(tmp_path):
    run = record(tmp_path, "open('report.json', 'w').write('[0.93]')", "--html", "page.html")
    assert (run.status, run.report) == (0, [0.93])
    assert "will not write report.json" in run.text
    assert (tmp_path / "page.html").exists()


def test_a_failed_write_leaves_the_earlier_report(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    (tmp_path / "old.json").write_text('{"format": 1, "peak": {}}')
    before = contents(tmp_path)
    flags = ("--json", "old.json", "--trace", "new.json")
    environment = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = whyoom(tmp_path, "report", *flags, RECORDING, env=environment, preexec_fn=limit_files)
    assert done.returncode == 2 and done.stderr.count("File too large") == 2
    assert contents(tmp_path) == before


def test_the_users_files_in_our_folders_are_kept(tmp_path):
    write_script(tmp_path / "whyoom-runs", "!best\n", ".gitignore")
    write_script(tmp_path / "run", "notes", "now")
    job = start(tmp_path, "print(flush=True); input()")
    job.stdout.readline()
    while not any(tmp_path.glob("run/*.launch")):
        assert job.poll() is None
    assert "move that file away" in whyoom(tmp_path, "report", "--now", "run").stderr
    job.communicate("\n")
    assert whyoom(tmp_path, "run", "train.py", input="\n").returncode == 0
    assert (tmp_path / "run/now").read_text() == "notes"
    assert (tmp_path / "whyoom-runs/.gitignore").read_text() == "!best\n"


def test_a_damaged_or_foreign_file_costs_only_itself(tmp_path):
    folder = Path(shutil.copytree(RECORDING, tmp_path / "run"))
    good = {path.name for path in folder.iterdir()}
    launch = json.loads(next(folder.glob("*.launch")).read_text())

    def report():
        done = whyoom(tmp_path, "report", "--json", "-", "run")
        report = json.loads(done.stdout)
        assert report["findings"] and report["end"]["status"] == 0
        skipped = {file["file"] for file in report["skipped"]}
        assert skipped == {path.name for path in folder.iterdir()} - good
        assert all(f"skipped {name}" in done.stderr for name in skipped)
        return report

    (folder / "._vm-1-1.whyoom").write_bytes(b"\0\5\26\7")
    (folder / "folder.whyoom").mkdir()
    (folder / "link.whyoom").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.whyoom")
    os.mkfifo(folder / "pipe.launch")
    changes = [{"pid": "1"}, {"status": 2**70}, {"command": [1]}, {"command": "a"}, {"host": None}]
    texts = ["", "[]", "7", "{}", "<launch/>", *(json.dumps(launch | one) for one in changes)]
    for number, text in enumerate(texts):
        (folder / f"a-{number}.launch").write_text(text)
    assert not report()["unwatched"]

    (folder / "a-1-1.whyoom").touch()
    (folder / "z-2-1.whyoom").write_bytes(next(RECORDING.glob("*.whyoom")).read_bytes()[:-40])
    first, second = report()["unwatched"]
    assert "a-1-1.whyoom" in first and "z-2-1.whyoom" in second

    for name in good:
        (folder / name).unlink()
    for source in ("run", "run/z-2-1.whyoom"):
        done = whyoom(tmp_path, "report", source)
        assert done.returncode == 2 and done.stderr.startswith("whyoom: cannot read run/")
