"""Random file operations in the working directory. Prints each one's outcome, and then the tree.

python file_operations.py SEED COUNT
"""

import ctypes
import errno
import mmap
import os
import random
import shutil
import stat
import sys

NAMES = ["a", "b", "c", "é d"]
TOP = os.getcwd()
libc = ctypes.CDLL(None, use_errno=True)
chance = random.Random(sys.argv[1])


def pick():
    words = "/".join(chance.choices(NAMES, k=chance.choice([1, 1, 2, 2, 2, 3])))
    return chance.choice(["{}"] * 6 + ["./{}", "{}/", "{}/../a", TOP + "/{}"]).format(words)


def inside(path):
    return (os.path.realpath(path) + "/").startswith(TOP + "/")


def using(path, flags, action, **options):
    descriptor = os.open(path, flags, 0o644, **options)
    try:
        return action(descriptor)
    finally:
        os.close(descriptor)


def write(path, other):
    flags = chance.choice([os.O_WRONLY, os.O_RDWR])
    for flag in (os.O_CREAT, os.O_TRUNC, os.O_APPEND, os.O_EXCL, os.O_NOFOLLOW):
        flags |= flag * (chance.random() < (0.7 if flag == os.O_CREAT else 0.2))
    return using(path, flags, lambda file: os.write(file, chance.randbytes(chance.randrange(9))))


def write_mapped(path, other):
    using(path, os.O_RDWR, lambda file: mmap.mmap(file, 0).write(b"M"))


def write_nameless(path, other):
    def name(file):
        os.write(file, b"nameless")
        os.link(f"/proc/self/fd/{file}", other, src_dir_fd=file, follow_symlinks=True)

    using(path, os.O_TMPFILE | os.O_WRONLY, name)


def reopen(path, other):
    def append(file):
        return using(f"/dev/fd/{file}", os.O_WRONLY | os.O_APPEND, lambda to: os.write(to, b"R"))

    return using(path, os.O_RDONLY, append)


def rename_with_flag(path, other):
    if libc.renameat2(-100, os.fsencode(path), -100, os.fsencode(other), chance.choice([1, 2])):
        raise OSError(ctypes.get_errno(), "")


def move_while_open(path, other):
    def move(folder):
        os.rename(path, other)
        using("b", os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, int, dir_fd=folder)
        return os.readlink(f"/proc/self/fd/{folder}"), sorted(os.listdir(folder))

    return using(path, os.O_DIRECTORY, move)


def visit(path, other):
    os.chdir(path)
    try:
        return os.getcwd(), sorted(os.listdir(".")), sorted(os.listdir("../" * inside("..") + "."))
    finally:
        os.chdir(TOP)


def set_time(path, other):
    os.utime(path, (5, 7))
    return os.stat(path).st_mtime


def set_attribute(path, other):
    using(path, os.O_RDONLY, lambda file: os.setxattr(file, "user.x", other[-1].encode()))
    return os.getxattr(path, "user.x")


def describe(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, sorted(
            (entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(path)
        )
    return status.st_mode, using(path, os.O_RDONLY, lambda file: os.read(file, 999))


MODES = [0o755, 0o700, 0o775, 0o744]
OPERATIONS = {
    **{f.__name__: f for f in (write, write_mapped, write_nameless, reopen, rename_with_flag)},
    **{f.__name__: f for f in (move_while_open, visit, set_time, set_attribute)},
    "write_again": write,
    "rename": os.rename,
    "link": lambda path, other: os.link(path, other, follow_symlinks=False),
    "symlink": lambda path, other: os.symlink(chance.choice([*NAMES, TOP + "/a/b"]), path),
    "mkdir": lambda path, other: os.mkdir(path),
    "makedirs": lambda path, other: os.makedirs(path, exist_ok=True),
    "mknod": lambda path, other: os.mknod(path),
    "rmdir": lambda path, other: os.rmdir(path),
    "unlink": lambda path, other: os.unlink(path),
    "rmtree": lambda path, other: chance.random() < 0.2 and shutil.rmtree(path.rstrip("/")),
    "truncate": lambda path, other: os.truncate(path, chance.randrange(5)),
    "chmod": lambda path, other: os.chmod(path, chance.choice(MODES)),
    "fchmod": lambda path, other: using(path, 0, lambda f: os.fchmod(f, chance.choice(MODES))),
    "describe": lambda path, other: describe(path),
}

for _ in range(int(sys.argv[2])):
    name, path, other = chance.choice(list(OPERATIONS)), pick(), pick()
    if inside(path) and inside(other):
        try:
            outcome = OPERATIONS[name](path, other)
        except (OSError, ValueError) as error:
            # Kernels differ in which of two faults they find first.
            vague = not getattr(error, "errno", 0) or "/" in (path[-1], other[-1])
            outcome = "refused" if vague else errno.errorcode[error.errno]
        print(ascii((name, path, other, outcome)).replace(TOP, "TOP"))
for folder, folders, files in sorted(os.walk(".")):
    for name in sorted(folders + files):
        print(ascii((folder, name, describe(f"{folder}/{name}"))).replace(TOP, "TOP"))
