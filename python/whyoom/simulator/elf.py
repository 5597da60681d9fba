"""Reading the symbols of a shared library, and writing a small one without a compiler."""

import mmap
import platform
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QQq")
_MAGIC = b"\x7fELF\x02\x01\x01"
_SHT_DYNSYM = 11
_GLOBAL_FUNCTION = 0x12
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_DT_NEEDED, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_RELAENT = 1, 5, 6, 7, 8, 9
_DT_STRSZ, _DT_SYMENT, _DT_SONAME, _DT_GNU_HASH = 10, 11, 14, 0x6FFFFEF5
_LARGEST_PAGE = 2**16
_JUMP_SIZE = 24
_BLOOM_SHIFT = 16


def symbols(library: Path, *, defined: bool) -> set[str]:
    """The functions that a library exports, or else every name that it imports."""
    with library.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            return set()
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            header = _HEADER.unpack_from(data)
            start, count = header[6], header[12]
            sections = list(_SECTION.iter_unpack(data[start : start + count * _SECTION.size]))
            found: set[str] = set()
            for _, kind, _, _, offset, size, link, *_ in sections:
                if kind != _SHT_DYNSYM:
                    continue
                strings = sections[link][4]
                found.update(
                    data[strings + name : data.find(b"\0", strings + name)].decode()
                    for name, info, _, section, _, _ in _SYMBOL.iter_unpack(
                        data[offset : offset + size]
                    )
                    if (section and info & 0xF == 2 if defined else not section)
                )
            return found


@dataclass(frozen=True)
class Jump:
    """A function that goes on to another library's `target`.

    With a `status` it calls `target(its own name, status)`, and otherwise passes its arguments on.
    """

    target: str
    status: int | None = None


def _x86_64(at: int, slot: int, name: int, status: int | None) -> bytes:
    code = b""
    if status is not None:
        code += struct.pack("<3si", b"\x48\x8d\x3d", name - at - 7)  # lea rdi, [name]
        code += struct.pack("<Bi", 0xBE, status)  # mov esi, status
    return code + struct.pack("<2si", b"\xff\x25", slot - at - len(code) - 6)  # jmp [slot]


def _aarch64(at: int, slot: int, name: int, status: int | None) -> bytes:
    def page_of(register: int, address: int, here: int) -> int:
        pages = (address >> 12) - (here >> 12)
        return 0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5 | register  # adrp

    code = []
    if status is not None:
        code.append(page_of(0, name, at))
        code.append(0x91000000 | (name & 0xFFF) << 10)  # add x0, x0, name's offset in the page
        code.append(0x52800001 | status << 5)  # mov w1, status
    code.append(page_of(16, slot, at + 4 * len(code)))
    code.append(0xF9400210 | (slot & 0xFFF) // 8 << 10)  # ldr x16, [x16, slot's offset]
    code.append(0xD61F0200)  # br x16
    return struct.pack(f"<{len(code)}I", *code)


# The machine's number, the relocation that fills a slot with an address, and the assembler.
_MACHINES = {"x86_64": (62, 6, _x86_64), "aarch64": (183, 1025, _aarch64)}


def _hash(name: str) -> int:
    value = 5381
    for byte in name.encode():
        value = value * 33 + byte
    return value & 0xFFFFFFFF


def _hash_table(names: Sequence[str], first: int) -> tuple[list[str], bytes]:
    """The order in which the names must stand, from symbol number `first`, and their GNU table."""
    size = 1 << (len(names) // 4).bit_length()
    entries = sorted((value % size, value, name) for name in names for value in [_hash(name)])
    bloom, buckets, chains = [0] * size, [0] * size, []
    for index, (bucket, value, _) in enumerate(entries):
        bloom[value // 64 % size] |= 1 << value % 64 | 1 << (value >> _BLOOM_SHIFT) % 64
        buckets[bucket] = buckets[bucket] or first + index
        is_last = index + 1 == len(entries) or entries[index + 1][0] != bucket
        chains.append(value & ~1 | is_last)
    layout = f"<4I{size}Q{size + len(chains)}I"
    table = struct.pack(layout, size, first, size, _BLOOM_SHIFT, *bloom, *buckets, *chains)
    return [name for _, _, name in entries], table


def library(
    soname: str, needed: str, jumps: Mapping[str, Jump], machine: str = platform.machine()
) -> bytes:
    """A shared library for the loader. It has no sections, so a linker cannot read it."""
    number, fill_slot, assemble = _MACHINES[machine]
    targets = sorted({jump.target for jump in jumps.values()})
    names, hash_table = _hash_table(list(jumps), 1 + len(targets))
    image = bytearray(_HEADER.size + 4 * _SEGMENT.size)

    def place(data: bytes, alignment: int = 8) -> int:
        image.extend(bytes(-len(image) % alignment) + data)
        return len(image) - len(data)

    strings_at = place(b"\0")
    text_at = {text: place(text.encode() + b"\0", 1) for text in [soname, needed, *targets, *names]}
    strings_size = len(image) - strings_at
    hash_at = place(hash_table)
    symbols_at = place(bytes(_SYMBOL.size * (1 + len(targets) + len(names))))
    relocations_at = place(bytes(_RELOCATION.size * len(targets)))
    code_at = place(bytes(_JUMP_SIZE * len(names)))
    code_end = len(image)

    # The writable part follows in the file, and lies a page further on in memory.
    writable = place(bytes(8 * len(targets)))
    slots = {target: writable + _LARGEST_PAGE + 8 * index for index, target in enumerate(targets)}
    dynamic = {
        _DT_NEEDED: text_at[needed] - strings_at,
        _DT_SONAME: text_at[soname] - strings_at,
        _DT_GNU_HASH: hash_at,
        _DT_STRTAB: strings_at,
        _DT_STRSZ: strings_size,
        _DT_SYMTAB: symbols_at,
        _DT_SYMENT: _SYMBOL.size,
        _DT_RELA: relocations_at,
        _DT_RELASZ: _RELOCATION.size * len(targets),
        _DT_RELAENT: _RELOCATION.size,
        0: 0,
    }
    dynamic_at = place(b"".join(struct.pack("<qQ", *entry) for entry in dynamic.items()))

    def define(index: int, name: str, address: int) -> None:
        fields = (text_at[name] - strings_at, _GLOBAL_FUNCTION, 0, bool(address), address, 0)
        _SYMBOL.pack_into(image, symbols_at + _SYMBOL.size * (1 + index), *fields)

    for index, target in enumerate(targets):
        define(index, target, 0)
        at = relocations_at + _RELOCATION.size * index
        _RELOCATION.pack_into(image, at, slots[target], (1 + index) << 32 | fill_slot, 0)
    for index, name in enumerate(names):
        at = code_at + _JUMP_SIZE * index
        define(len(targets) + index, name, at)
        code = assemble(at, slots[jumps[name].target], text_at[name], jumps[name].status)
        image[at : at + len(code)] = code

    segments = [
        (_PT_LOAD, _READ_EXECUTE, 0, 0, code_end, _LARGEST_PAGE),
        (_PT_LOAD, _READ_WRITE, writable, _LARGEST_PAGE, len(image) - writable, _LARGEST_PAGE),
        (_PT_DYNAMIC, _READ_WRITE, dynamic_at, _LARGEST_PAGE, len(image) - dynamic_at, 8),
        (_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 16),
    ]
    for index, (kind, flags, offset, shift, size, alignment) in enumerate(segments):
        fields = (kind, flags, offset, offset + shift, offset + shift, size, size, alignment)
        _SEGMENT.pack_into(image, _HEADER.size + _SEGMENT.size * index, *fields)
    shared_object, sizes = 3, (_HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, 0, 0)
    _HEADER.pack_into(image, 0, _MAGIC, shared_object, number, 1, 0, _HEADER.size, 0, 0, *sizes)
    return bytes(image)
