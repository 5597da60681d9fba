"""Finding a message in text that was wrapped, cut or damaged. The figures are made up."""

import io
import random
import re

import pytest

from whyoom.explain.logs import BLOCK_SIZE, explain_log
from whyoom.explain.wordings import WORDINGS, Role

MIB = 2**20
SAMPLES = [
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 148.00 MiB. GPU 1 has a total "
    "capacity of 12.00 GiB of which 101.25 MiB is free. Process 77 has 512.00 MiB memory in use. "
    "Including non-PyTorch memory, this process has 11.25 GiB memory in use. 11.50 GiB allowed; Of "
    "the allocated memory 10.50 GiB is allocated by PyTorch, with 64.00 MiB allocated in private "
    "pools (e.g., CUDA Graphs), and 256.00 MiB is reserved by PyTorch but unallocated.",
    "RuntimeError: CUDA out of memory. Tried to allocate 148.00 MiB (GPU 1; 12.00 GiB total "
    "capacity; 10.50 GiB already allocated; 101.25 MiB free; 11.50 GiB allowed; 10.75 GiB reserved "
    "in total by PyTorch)",
]
FIGURES = {
    "device": 1,
    "requested": 148 * MIB,
    "capacity": 12288 * MIB,
    "free": 405 * MIB // 4,
    "allocated": 10752 * MIB,
    "reserved": 11008 * MIB,
    "allowed": 11776 * MIB,
}
BREAKS = [
    *("\n", "\r\n", "\\n", "<br>", "\n\n", "\n# ", "\n[rank3]: ", "\n[rank3]:\n[rank3]: "),
    *("\nE       ", "\n2031-04-05T06:07:08.1234567Z ", " │\n│ ", "\x1b[0m\n\x1b[31m"),
]


def find(text, encoding="utf-8"):
    return explain_log(b"", io.BytesIO(text.encode(encoding)))


def check(report):
    assert report["message"] == FIGURES
    assert (report["source"]["backend"], report["source"]["messages"]) == ("cuda", 1)


@pytest.mark.parametrize("line_break", BREAKS, ids=ascii)
def test_a_message_may_be_wrapped_at_any_column(line_break):
    for sample in SAMPLES:
        for width in range(20, 140):
            check(find(line_break.join(re.findall(f".{{1,{width}}}", sample))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_decoration_and_encoding_make_no_difference(encoding):
    for sample in SAMPLES:
        check(find(sample.replace(" ", "&nbsp;"), encoding))
        check(find(sample.replace(" ", "\N{NO-BREAK SPACE}"), encoding))
        check(find(re.sub(r"[\d.]+", "\x1b[1;36m\\g<0>\x1b[0m", sample), encoding))
        check(find(re.sub(r"(?<=\d)\.(?=\d)", ",", sample), encoding))


def test_every_telling_phrase_is_found_alone():
    for wording in WORDINGS:
        text = wording.text.replace("$", "1.50 GiB").replace("#", "1").replace("?", "")
        # PyTorch follows this word with one of two others.
        text = text.replace("GiB reserved", "GiB reserved in total")
        found = find(text) is not None
        assert found == (wording.role not in {Role.DETAIL, Role.OLD_ADVICE}), text


def test_a_wrapped_driver_error_is_not_taken_for_the_allocators():
    assert find("RuntimeError: CUDA\nerror: out of memory")["causes"] == ["outside-allocator"]


def test_a_cut_message_loses_figures_but_never_changes_them():
    for sample in SAMPLES:
        parts = [part for at in range(len(sample)) for part in (sample[:at], sample[at:])]
        reports = [report for report in map(find, parts) if report]
        assert len(reports) > len(sample)
        for report in reports:
            assert all(size in {None, FIGURES[name]} for name, size in report["message"].items())


@pytest.mark.parametrize("blocks", [1, 3])
def test_the_edge_of_a_block_makes_no_difference(blocks):
    wrapped = "\n[rank0]: ".join(re.findall(".{1,50}", SAMPLES[0]))
    for before in range(blocks * BLOCK_SIZE - 700, blocks * BLOCK_SIZE + 20, 7):
        report = find("\n" * before + wrapped + "\n" * 3 * BLOCK_SIZE)
        check(report)
        assert report["source"]["line"] == before + 1


def test_every_message_of_a_long_log_is_counted_once():
    source = find("\n".join(SAMPLES * 200))["source"]
    assert (source["messages"], source["line"]) == (400, 400)


def test_a_message_may_follow_a_progress_bar_that_never_ends_its_line():
    check(find("\r 57%|#####     | 4/7" * 40_000 + SAMPLES[0]))


def test_figures_far_from_a_message_are_not_its_own():
    text = "CUDA out of memory. Tried to allocate 1.00 GiB.\n{}which 2.00 GiB is free"
    assert find(text.format(""))["message"]["free"] == 2048 * MIB
    for lines in (100, 10_000):
        assert find(text.format("step done\n" * lines))["message"]["free"] is None


@pytest.mark.parametrize("line", ["1 \n", "1 │\n", "1\n", " \n", ":\n", "1:1:1\n", "G\n", " "])
def test_text_with_many_readings_is_searched_to_its_end(line):
    """A search that tried every reading would never return."""
    check(find(f"tried to allocate {line * 2000}x\n{'filler ' * 200}\n{SAMPLES[1]}"))


def test_damaged_text_still_gets_a_consistent_verdict():
    draw = random.Random(2)
    for round in range(1500):
        text = list(SAMPLES[round % 2])
        for at in draw.sample(range(len(text)), 40):
            text[at] = str(draw.randrange(10)) if text[at].isdigit() else text[at]
        text[draw.randrange(len(text))] = chr(draw.randrange(256))
        report = find("".join(text), "latin-1")
        assert 1 <= len(report["causes"]) <= 5
        if report["parts"]["overhead"] is not None:
            total = sum(size or 0 for size in report["parts"].values())
            assert 0 <= total - report["message"]["capacity"] <= 16 * MIB


def test_any_jumble_of_phrases_and_bytes_is_read():
    draw = random.Random(3)
    values = ["0 bytes", "1.5 GiB", "9" * 25 + " TB", "1024.00 TiB", "1048575.99 TiB", "3,25 kb"]
    found = 0
    for _ in range(1000):
        pieces = [wording.text.replace("?", "") for wording in draw.choices(WORDINGS, k=8)]
        pieces += [*draw.choices(BREAKS, k=2), draw.randbytes(4).decode("latin-1")]
        draw.shuffle(pieces)
        text = re.sub(r"\$", lambda _: draw.choice(values), " ".join(pieces)).replace("#", "7")
        if report := find(text):
            found += 1
            assert report["causes"]
            assert all(size is None or size >= 0 for size in report["parts"].values())
    assert found > 900
