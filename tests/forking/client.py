"""`client.py SOCKET ARGS`: has the server run `python ARGS` here, and ends as that does."""

import _signal
import _socket
import marshal
import os
import sys

address, *arguments = sys.argv[1:]
if arguments[0].startswith("-") and arguments[:2] != ["-m", "whyoom"]:
    os.execv(sys.executable, [sys.executable, *arguments])

# The modules `socket` and `signal` would double the time that this takes.
connection = _socket.socket(_socket.AF_UNIX)
connection.connect(address)
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ))))
status = int(connection.recv(16))
if status < 0:
    if -status != _signal.SIGKILL:
        _signal.signal(-status, _signal.SIG_DFL)
    os.kill(os.getpid(), -status)
os._exit(status)
