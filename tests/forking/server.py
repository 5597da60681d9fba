"""Imports some modules once, and then forks a Python process for each client.

The child takes the client's streams, folder, environment and arguments, and runs whichever
`sitecustomize` its PYTHONPATH names. So the probe starts in the way that it always does.
"""

import atexit
import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import marshal
import os
import pkgutil
import select
import signal
import socket
import sys


def preload(name):
    """`package.*` stands for its public modules, less those that need IPython or pytest."""
    module = importlib.import_module(name.removesuffix(".*"))
    for found in pkgutil.iter_modules(module.__path__) if name.endswith(".*") else ():
        if not found.name.startswith(("_", "notebook", "pytest")):
            preload(f"{module.__name__}.{found.name}{'.*' * found.ispkg}")


def serve():
    """Returns only in a child, with the code that is to run as `__main__`."""
    listener = socket.socket(fileno=int(sys.argv[1]))
    for name in sys.argv[2:]:
        preload(name)
    gc.collect()
    print("ready", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if not (pid := os.fork()):
                listener.close()
                return start(take_over(connection))
            with contextlib.suppress(OSError):
                connection.sendall(b"%d" % wait(pid, connection))
    os._exit(0)


def wait(pid, connection):
    """The child's status. It is killed if its client goes first."""
    hangup = select.poll()
    hangup.register(connection, select.POLLHUP)
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if hangup.poll(10):
            os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(ended[1])


def take_over(connection):
    for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    with connection, connection.makefile("rb") as request:
        arguments, folder, environment = marshal.load(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return arguments


def start(arguments):
    sys.orig_argv = [sys.executable, *arguments]
    if arguments[0] == "-m":
        return start_module(*arguments[1:])
    sys.argv = arguments
    path = os.path.abspath(arguments[0])
    del sys.path[0]
    # The collections at exit would copy every page that is shared with the server.
    atexit.register(gc.freeze)
    if "WHYOOM_TRIAL" in os.environ:
        # A trial run would start Python again in this way, and lose all that is imported.
        sys.argv = ["-c", *arguments]
        customize_site()
        sys.path.insert(0, "")
        return "__import__('_whyoom_trial').run_script()"
    customize_site()
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(sys.modules["__main__"]).update(__file__=path, __cached__=None, __loader__=loader)
    return loader.source_to_code(loader.get_data(path), path)


def start_module(name, *arguments):
    """FORKING_PYTHON is the Python that the module then starts its own programs with."""
    sys.executable = os.environ.pop("FORKING_PYTHON", sys.executable)
    spec = importlib.util.find_spec(f"{name}.__main__")
    sys.argv = [spec.origin, *arguments]
    atexit.register(gc.freeze)
    return spec.loader.get_code(spec.name)


def customize_site():
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:0] = [folder for folder in folders if folder and folder not in sys.path]
    sys.modules.pop("sitecustomize", None)
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("sitecustomize")
    # The import hooks hear of one more module, as they do all through the import of torch.
    importlib.util.find_spec("this")
