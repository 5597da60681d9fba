"""Whose fault it is: a library's, or the user's own, wherever that is installed."""

import json
import subprocess
import sys
import textwrap
import zipfile

import pytest

from harness import call, record, whyoom, write_script
from shapes import assert_shape
from whyoom import libraries
from whyoom.render.page import render_page
from whyoom.report.model import ReportData

TOOLBOX = """
    import functools
    import inspect
    import torch

    class Average:
        def __init__(self):
            self.value = 0
        def add(self, value):
            self.value = self.value + value  # average

    class Trainer:
        def fit(self, model):
            average = Average()
            for _ in range(120):
                loss = model(torch.randn(64, 64)).pow(2).mean()
                loss.backward()
                average.add(loss)

    class Spy:
        def __init__(self, layer):
            self.seen = torch.zeros(64, 256)
            layer.register_forward_hook(self.look)  # hook
        def look(self, *_):
            pass

    class Node:
        def __init__(self):
            self.callback = None
            self.data = torch.zeros(64, 256)
        def attach(self):
            self.callback = self.attach  # method

    def measure():
        volume = torch.zeros(64, 256)
        stack = inspect.stack(0)[:1]  # frame
        for entry in stack:
            entry.frame.f_locals.get("self")
        return len(volume)

    @functools.cache  # cache
    def mask(size):
        return torch.zeros(64, 256)

    class Cell:
        everyone = []
        def __init__(self):
            self.state = torch.zeros(64, 256)
            Cell.everyone.append(self)  # registry

    class Table:
        def __init__(self):
            self.rows = {}
        def __setitem__(self, key, value):
            self.rows[key] = value
"""
LOOP = """
    import torch

    def train():
        model, total = torch.nn.Linear(64, 64), 0
        for _ in range(120):
            loss = model(torch.randn(64, 64)).pow(2).mean()
            loss.backward()
            total += loss
"""
# Stands for PyTorch, where only the verdict at its import is wanted.
REPORTER = """
    import json, sys
    from whyoom import libraries
    libraries.find_own_code(sys._getframe(1))
    print(json.dumps([path.rpartition("-packages/")[2] for path in libraries.own_paths]))
"""
MAIN = "def main():\n    {}\nif __name__ == '__main__':\n    main()\n"
# Each has its files, and its commands.
DISTRIBUTIONS = {
    "Handy_Tools-2.5.1": ({"toolbox/__init__.py": TOOLBOX}, {}),
    "my_app-0.1": (
        {
            "app/__init__.py": "",
            "app/loop.py": LOOP,
            "app_cli.py": MAIN.format("from app.loop import train; train()"),
            "app/ask.py": MAIN.format("import reporter"),
        },
        {"my-train": "app_cli:main", "my-ask": "app.ask:main"},
    ),
    "runner-1.0": (
        {"runner.py": MAIN.format("import importlib; importlib.import_module('reporter')")},
        {"runner": "runner:main"},
    ),
    "reporter-1.0": ({"reporter.py": REPORTER}, {}),
}


def build_wheel(folder, release, files, commands):
    name, version = release.split("-")
    info = f"{release}.dist-info"
    scripts = "".join(f"{command} = {target}\n" for command, target in commands.items())
    files = {name: textwrap.dedent(text) for name, text in files.items()} | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(folder / f"{release}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return wheel.filename


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("données")
    wheels = [build_wheel(prefix, name, *parts) for name, parts in DISTRIBUTIONS.items()]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-compile"]
    subprocess.run([*pip, "--prefix", prefix, *wheels], check=True)
    (folder,) = prefix.rglob("*-packages")
    return folder


def command(packages, name):
    return packages.parents[2] / "bin" / name


def using_toolbox(folder, packages, body):
    head = f"import gc, sys, torch\nsys.path.append({str(packages)!r})\nimport toolbox\n"
    run = record(folder, f"{head}model = torch.nn.Linear(64, 64)\n{textwrap.dedent(body)}")
    assert run.status == 0, run.err
    return run


def in_a_loop(statement):
    step = "loss = model(torch.randn(64, 64)).sum()\n    loss.backward()"
    return f"gc.disable()\nfor step in range(60):\n    {step}\n    {statement}  # call\n"


@pytest.mark.parametrize(
    ("mark", "body"),
    [
        ("average", "toolbox.Trainer().fit(model)  # call"),
        ("hook", in_a_loop("toolbox.Spy(model)")),
        ("method", in_a_loop("toolbox.Node().attach()")),
        ("cache", in_a_loop("toolbox.mask(step)")),
        # Under another trace function no line can be watched.
        ("registry", "sys.settrace(lambda *_: None)\n" + in_a_loop("toolbox.Cell()")),
        ("frame", in_a_loop("toolbox.measure()")),
    ],
)
def test_a_librarys_own_line_is_named_and_the_users_gets_no_patch(tmp_path, packages, mark, body):
    run = using_toolbox(tmp_path, packages, body)
    (finding,) = run.findings
    library, lines = finding["library"], textwrap.dedent(TOOLBOX).splitlines()
    assert (library["name"], library["version"], library["keeps"]) == ("handy-tools", "2.5.1", True)
    assert library["file"] == str(packages / "toolbox" / "__init__.py")
    assert library["source"] == lines[library["line"] - 1]
    assert library["source"].endswith(f"# {mark}")
    assert finding["summary"].startswith("the library handy-tools 2.5.1 keeps memory")
    assert finding["blame"]["line"] == run.line("# call")
    assert finding["likely_patch"] is None
    assert f"{library['line']} | {' '.join(library['source'].split())} |" in run.text
    assert f"toolbox/__init__.py:{library['line']}</code> " in render_page(run.report)
    assert_shape(run.report, ReportData)


def test_a_librarys_container_is_the_fault_of_the_line_that_assigns(tmp_path, packages):
    body = "table = toolbox.Table()\n" + in_a_loop("table[step] = loss")
    (finding,) = using_toolbox(tmp_path, packages, body).findings
    assert (finding["library"]["name"], finding["library"]["keeps"]) == ("handy-tools", False)
    assert finding["summary"].startswith("memory grows")
    assert "table[step] = loss.item()" in finding["likely_patch"]["lines"][0]["source"]


def test_the_users_cycle_through_a_librarys_object_is_the_users(tmp_path, packages):
    run = using_toolbox(
        tmp_path, packages, in_a_loop("node = toolbox.Node(); node.callback = node")
    )
    (finding,) = run.findings
    assert finding["blame"]["line"] == run.line("# call")
    assert not (finding["library"] and finding["library"]["keeps"])


def test_a_console_script_is_the_users_own_program(tmp_path, packages):
    program = ["--", command(packages, "my-train")]
    run = record(tmp_path, "", program=program, env={"PYTHONPATH": str(packages)})
    (finding,) = run.findings
    assert finding["blame"]["file"] == str(packages / "app" / "loop.py")
    assert finding["library"] is None
    assert [line["source"] for line in finding["likely_patch"]["lines"]] == ["total += loss.item()"]


@pytest.mark.slow
def test_mine_makes_a_library_the_users_but_fix_never_writes_an_installed_file(tmp_path, packages):
    write_script(tmp_path, "from app.loop import train\ntrain()\n")
    before = (packages / "app" / "loop.py").read_bytes()
    words = ["fix", "--mine", "My-App", "--apply", "--json", "report.json", "train.py"]
    done = whyoom(tmp_path, *words, env={"PYTHONPATH": str(packages)})
    fix = json.loads((tmp_path / "report.json").read_text())["fix"]
    assert (fix["proved"], fix["installed"], fix["applied"]) == (True, True, False)
    assert "+        total += loss.item()" in done.stdout
    assert "is an installed copy" in " ".join(done.stderr.split()) and done.returncode
    assert (packages / "app" / "loop.py").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "mine", "own"),
    [
        (["my-ask"], "", ["app/", "app_cli.py"]),
        (["-m", "app.ask"], "", ["app/", "app_cli.py"]),
        (["runner"], "", []),
        (["-m", "runner"], "", []),
        (["train.py"], "", []),
        (["train.py"], "app", ["app/", "app_cli.py"]),
        (["runner"], "handy.tools", ["toolbox/"]),
    ],
)
def test_what_counts_as_the_users(tmp_path, packages, words, mine, own):
    write_script(tmp_path, "from app.ask import main\nmain()\n")
    words = [command(packages, words[0])] if words[0] in ("my-ask", "runner") else words
    variables = {"PYTHONPATH": str(packages), "WHYOOM_MINE": mine}
    done = call([sys.executable, *words], tmp_path, variables)
    assert json.loads(done.stdout) == own, done.stderr


@pytest.mark.parametrize(
    ("name", "said"), [("no-such-thing", "has no package no-such-thing"), ("a b", "not 'a b'")]
)
def test_mine_refuses_what_is_no_package(tmp_path, name, said):
    write_script(tmp_path, "")
    done = whyoom(tmp_path, "run", "--mine", name, "train.py")
    assert said in done.stderr and done.returncode


@pytest.mark.parametrize(
    ("file", "inner"),
    [
        ("/env/lib/python3.12/site-packages/torch/nn/linear.py", "torch/nn/linear.py"),
        ("/usr/lib/python3/dist-packages/six.py", "six.py"),
        ("/opt/conda/lib/python3.10/json/decoder.py", "json/decoder.py"),
        ("/home/me/my-site-packages/train.py", None),
    ],
)
def test_a_librarys_file_is_cited_from_its_package(file, inner):
    assert libraries.within_library(file) == inner
