"""Runs in a Python that the probe cannot be loaded into. If the process goes on to import torch,
it leaves a file that tells the report so. Python 2.7 has to be able to run this.
"""

import os
import sys


class _TorchObserver:
    """A finder that finds nothing."""

    def __init__(self, folder, reason):
        # type: (str, str) -> None
        self.folder = folder
        self.reason = reason

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        if name == "torch._C":
            try:
                self.leave_note()
            except Exception:
                return

    find_module = find_spec

    def leave_note(self):
        # type: () -> None
        """All the processes of one interpreter write the same bytes to the same file."""
        from binascii import crc32

        text = "\n".join([sys.executable, sys.version.split()[0], self.reason])
        note = text if isinstance(text, bytes) else os.fsencode(text)
        name = "python-" + str(crc32(note) & 0xFFFFFFFF) + ".unrecorded"
        file = os.open(os.path.join(self.folder, name), os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(file, note)
        finally:
            os.close(file)


def install(reason):
    # type: (str) -> None
    sys.meta_path.insert(0, _TorchObserver(os.environ.get("WHYOOM_FOLDER", os.devnull), reason))
