"""The magics, in a real Jupyter kernel and in IPython's terminal."""

import sys
import textwrap
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from harness import ENVIRONMENT, call

# One worker runs them all, since they share a slow fixture.
pytestmark = pytest.mark.xdist_group(__name__)

FAILING = """
from torch.multiprocessing import reductions; import torch
storages = {}
def track(name, tensor):
    storages[name] = reductions.StorageWeakRef(tensor.untyped_storage())
    return tensor
def step(batch):
    big = track("big", torch.ones(16 << 20))
    other = track("other", torch.ones(12 << 20))
    return torch.nn.Linear(3, 3)(batch)
step(torch.ones(2))
"""


class Notebook:
    def __init__(self, client):
        self.client = client

    def run(self, source):
        cell = nbformat.v4.new_code_cell(textwrap.dedent(source).strip())
        self.client.nb.cells.append(cell)
        self.client.execute_cell(cell, len(self.client.nb.cells) - 1)
        self.number = cell.execution_count
        return cell.outputs

    def shown(self, source):
        (output,) = [one for one in self.run(source) if one.output_type == "display_data"]
        return output.data

    def value(self, expression):
        (output,) = self.run(f"print({expression})")
        return output.text.strip()

    def holding(self, name):
        """What `%whyoom` says of one holder, and the statement that it gives."""
        text = self.shown("%whyoom")["text/plain"]
        (row,) = [row for row in text.split("\n\n")[1:] if name in row.splitlines()[0]]
        words, _, statement = row.partition("to free:")
        return " ".join(words.split()), "\n".join(map(str.strip, statement.splitlines()))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    client = NotebookClient(
        nbformat.v4.new_notebook(), allow_errors=True, timeout=300, coalesce_streams=True
    )
    environment = ENVIRONMENT | {"IPYTHONDIR": str(folder / "ipython")}
    with client.setup_kernel(cwd=folder, env=environment):
        yield Notebook(client)


@pytest.fixture
def notebook(kernel):
    kernel.run("%reset -f\nimport gc; gc.collect();")
    kernel.run(FAILING.rpartition("def step")[0] + "%load_ext whyoom\n%whyoom free")
    return kernel


def test_loaded_after_a_failure_it_names_the_variable_and_frees_it(kernel):
    assert kernel.run(FAILING)[-1].ename == "RuntimeError"
    failed = kernel.number
    kernel.run("%load_ext whyoom")
    shown = kernel.shown("%whyoom")
    assert shown["text/plain"].index("big in") < shown["text/plain"].index("other in")
    assert f"big in step(), In[{failed}]:9" in shown["text/html"]
    words, statement = kernel.holding("big in")
    assert words.startswith(f"64 MiB big in step(), In[{failed}]:9")
    assert "sys.last_traceback" in words
    assert kernel.value("storages['big'].expired()") == "False"
    assert kernel.run(statement) == []
    assert kernel.value("storages['big'].expired(), storages['other'].expired()") == "True True"


def test_an_earlier_error_waits_for_the_collector(notebook):
    notebook.run("gc = __import__('gc'); gc.disable()\n" + FAILING)
    notebook.run("1 / 0")
    words, statement = notebook.holding("the frames of an earlier error")
    assert words.startswith("112 MiB")
    notebook.run(f"{statement}; gc.enable()")
    assert notebook.value("storages['big'].expired()") == "True"


def test_a_cycle_is_named_rather_than_its_storages(notebook):
    notebook.run("""
        gc = __import__("gc"); gc.disable()
        def litter():
            def walk(): return walk, tensor
            tensor = torch.ones(1 << 20)
        litter()
    """)
    words, statement = notebook.holding("a reference cycle: walk")
    notebook.run(f"{statement}; gc.enable()")
    assert words.startswith("4 MiB") and "walk" not in notebook.shown("%whyoom")["text/plain"]


def test_a_cells_result_is_named_and_freed(notebook):
    notebook.run("track('out', torch.ones(1 << 20))")
    number = notebook.number
    words, statement = notebook.holding(f"Out[{number}]")
    assert words.startswith("4 MiB") and f"also as `_{number}` and `_`" in words
    notebook.run(statement)
    assert notebook.value("storages['out'].expired()") == "True"


def test_the_statement_covers_everything_that_keeps_a_model(notebook):
    notebook.run("""
        model = torch.nn.Linear(1024, 1024)
        loss = model(torch.ones(1024)).sum()
        track("weight", model.weight)
        model
    """)
    number = notebook.number
    words, statement = notebook.holding("model")
    assert f"also kept by `loss`, `Out[{number}]`" in words and "earlier run" not in words
    notebook.run(statement)
    assert notebook.value("storages['weight'].expired()") == "True"


def test_a_model_from_an_earlier_run_of_its_cell(notebook):
    notebook.run("model = torch.nn.Linear(1024, 1024)")
    notebook.run("optimizer = torch.optim.SGD(model.parameters(), lr=0.1)")
    notebook.run("track('old', model.weight);")
    notebook.run("model = torch.nn.Linear(1024, 1024)")
    words, statement = notebook.holding("optimizer")
    assert "earlier run of its cell" in words
    assert statement == "del optimizer"
    notebook.run(statement)
    assert "optimizer" not in notebook.shown("%whyoom")["text/plain"]


def test_the_total_counts_holders_that_are_not_listed(notebook):
    notebook.run("globals().update({f't{i}': torch.ones(1 << 18) for i in range(100)})")
    text = notebook.shown("%whyoom")["text/plain"]
    assert "tensors hold 100 MiB on cpu" in text and "another 88 MiB" in text


def test_a_watched_cell_cites_its_own_lines_and_gives_its_value(notebook):
    cell = """
        %%whyoom
        model, kept = torch.nn.Linear(64, 64), {"</b>$x$": []}
        for _ in range(60):
            kept["</b>$x$"].append(model(torch.ones(64, 64)))
        6 * 7
    """
    report, value = notebook.run(cell)
    assert f"In[{notebook.number}]:4\n  4 | kept[" in report.data["text/plain"]
    assert "&lt;/b&gt;$x$" in report.data["text/html"]
    assert value.data["text/plain"] == "42"
    report, _ = notebook.run(cell.replace("%%whyoom", "%%whyoom --allow-growth kept"))
    assert "nothing leaks" in report.data["text/plain"]


def test_a_watched_cell_that_runs_out_of_memory_still_fails(notebook):
    report, error = notebook.run("%%whyoom\nkept = torch.ones(1 << 20)\ntorch.ones(1 << 50)")
    assert error.ename == "RuntimeError"
    text = " ".join(report.data["text/plain"].split())
    assert "out of memory" in text and f"In[{notebook.number}]:3" in text
    assert "4 MiB kept" in text


@pytest.mark.parametrize(
    "source", ["%whyoom fre", "%%whyoom --html\nran = 1", "%%whyoom '\nran = 1"]
)
def test_wrong_arguments_get_one_line_and_run_nothing(notebook, source):
    (output,) = notebook.run(source)
    assert output.text.startswith("UsageError: write `%whyoom`")
    assert notebook.value("'ran' in globals()") == "False"


def test_a_terminal_gets_text(tmp_path):
    lines = ["%load_ext whyoom", "%whyoom", "import torch; x = torch.ones(1 << 20)", "%whyoom"]
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--colors=nocolor"]
    done = call(command, tmp_path, {"IPYTHONDIR": str(tmp_path)}, input="\n".join(lines) + "\n")
    assert "there are no tensors" in done.stdout
    assert "4 MiB  x" in done.stdout and "del x" in done.stdout and "<div" not in done.stdout


def test_fix_says_what_is_wrong_with_its_arguments(notebook):
    notebook.run("await later()")
    for words, cause in [
        ("", "name a script or cells"),
        ("missing.py", "there is no script missing.py"),
        ("--cells 1 train.py", "name a script or cells"),
        ("--cells", "--cells takes numbers"),
        ("--cells 3-1", "--cells takes numbers"),
        ("--cells=999999", "there is no cell In[999999]"),
        ("--apply --cells 1", "cannot edit cells"),
        (f"--cells {notebook.number}", f"In[{notebook.number}] cannot run as a script"),
    ]:
        (output,) = notebook.run(f"%whyoom fix {words}")
        assert cause in output.text


@pytest.mark.slow
def test_cells_are_made_to_fit_in_another_process(notebook):
    notebook.run("open('sizes.py', 'w').write('ROWS = 2048')")
    notebook.run("""
        import torch
        from sizes import ROWS
        !echo ran >> shell.txt
        torch.manual_seed(0)
        layers = [m for _ in range(12) for m in (torch.nn.Linear(256, 256), torch.nn.Tanh())]
        model = torch.nn.Sequential(*layers)
    """)
    first = notebook.number
    notebook.run("""
        %%time
        x = torch.randn(ROWS, 256)
        print(f"{model(x).mean().item():.4f}", file=open("result.txt", "a"))
    """)
    second, before = notebook.number, notebook.value("id(model)")
    progress, shown = notebook.run(f"%whyoom fix --limit 14MiB --cells {first}-{second}")
    text = shown.data["text/plain"]
    assert f"In[{second}]:3" in progress.text
    assert "Proved" in text
    assert "<- patch" in text
    assert "+with torch.no_grad():" in text
    assert f"the magics and commands at In[{first}]:3" in text
    assert f'<div class="wo-file">In[{second}]</div>' in shown.data["text/html"]
    assert "notebook_cells" not in shown.data["text/html"]
    assert notebook.value("id(model)") == before
    lengths = "[len(open(name).readlines()) for name in ('shell.txt', 'result.txt')]"
    assert notebook.value(lengths) == "[1, 1]"


@pytest.mark.slow
def test_a_scripts_leak_gets_its_patch(notebook):
    shown = notebook.shown(f"%whyoom fix {Path(__file__).parents[1] / 'examples' / 'leak.py'}")
    assert "proved: this patch ends the growth" in shown["text/plain"]
    assert "train_loss += loss.item()" in shown["text/html"]


@pytest.mark.slow
def test_an_interrupt_ends_the_trial_run(notebook):
    outputs = notebook.run("""
        import os, psutil, signal, threading, time
        open("waits.py", "w").write("import time; time.sleep(600)")
        trial = []
        def interrupt():
            while not any(each.cmdline()[1:] == ["waits.py"] for each in trial):
                time.sleep(0.5)
                trial[:] = psutil.Process().children(recursive=True)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        %whyoom fix waits.py
    """)
    assert outputs[-1].ename == "KeyboardInterrupt"
    alive = "psutil.wait_procs(trial, 30)[1]"
    assert notebook.value(f"[p for p in {alive} if p.status() != psutil.STATUS_ZOMBIE]") == "[]"
