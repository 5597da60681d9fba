"""The two ways to make a running Python start whyoom's thread."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from whyoom import _engine
from whyoom.attach.permissions import why_not_permitted
from whyoom.attach.targets import Target
from whyoom.errors import WhyoomError
from whyoom.inject import environment

AGENT = Path(environment.__file__).resolve().with_name("boot") / "_whyoom_attached.py"
_INJECTOR = Path(_engine.__file__).with_name("whyoom-inject")
_NOT_PERMITTED = 3

remote_exec: Callable[[int, str], None] | None = getattr(sys, "remote_exec", None)

# Whatever fails, the program is to see nothing of it.
_RUN_AGENT = """
try:
    with open({path!a}, "rb") as file:
        names = {{"__name__": "_whyoom", "__file__": file.name}}
        exec(compile(file.read(), file.name, "exec"), names)
    names["main"](*{arguments!a})
except BaseException:
    pass
"""
# This runs in __main__, where it must bind no name and can rely on none.
_IN_MAIN = "(lambda: 0).__builtins__['exec']({source!a}, {{}})"
# This runs on the main thread. gevent's replacement would start no thread.
_ON_A_THREAD = """
import _thread
if isinstance(_thread.start_new_thread, type(len)):
    try:
        _thread.start_new_thread(exec, ({source!a}, {{}}))
    except RuntimeError:
        pass
"""


def agent_source(target: Target, folder: Path, answer: Path) -> str:
    arguments = environment.probe_file(), str(folder), str(answer), target.helper, target.forked
    return _RUN_AGENT.format(path=str(AGENT), arguments=arguments)


def remote_script(source: str) -> str:
    return _ON_A_THREAD.format(source=source)


def ask_python(target: Target, script: Path) -> None:
    """Its main thread runs the script at its next bytecode, which an idle one never comes to."""
    try:
        assert remote_exec
        remote_exec(target.process.pid, str(script))
    except PermissionError as error:
        raise WhyoomError(why_not_permitted(target.process)) from error
    except (OSError, RuntimeError) as error:
        raise WhyoomError(f"Python's sys.remote_exec() says: {error}") from error


def withdraw(target: Target) -> None:
    """Python would complain of a script that is gone by the time it looks. It keeps only one."""
    with contextlib.suppress(WhyoomError):
        ask_python(target, Path(os.devnull))


def can_inject() -> bool:
    return _INJECTOR.exists()


def inject(target: Target, source: str) -> None:
    """In a session of its own, so that Ctrl-Z cannot stop it while it holds the thread."""
    if not can_inject():
        raise WhyoomError("on this processor, whyoom can attach only to Python 3.14")
    command = [str(_INJECTOR), str(target.process.pid), _IN_MAIN.format(source=source)]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    if done.returncode == _NOT_PERMITTED:
        raise WhyoomError(why_not_permitted(target.process))
    if done.returncode:
        raise WhyoomError(done.stdout.strip() or "its main thread is stuck in the kernel")
