"""Keeps a command's keys, tokens and passwords out of what is shown and shared."""

import re

_MASK = "***"

# A name is judged by its last word, so that --tokenizer and --key-dim are left alone.
_SECRET_ENDING = re.compile(
    r"(pass(word|wd|phrase)|secret|credentials?|(api|access|secret)key|(api|access|auth|hf)token"
    r"|\b(key|token|pass|pwd|pat|auth|authorization|signature|sig|cookie))$"
)
# Models have tokens, keys and passes too.
_MODEL_NAME = re.compile(
    r"\b(eos|bos|eot|pad|padding|unk|sep|cls|mask|start|stop|end|special|blank|class|placeholder"
    r"|initializer|image|video|audio|next|first|last|max|min|num|per|text|label|target|input"
    r"|output|prompt|response|caption|content|sort|group|metric|monitor|column|split|cache"
    r"|forward|backward|single|low|high) (token|key|pass)$"
)
# These leave it clear that the name is a switch, or that the secret is elsewhere.
_HARMLESS = re.compile(r"|true|false|none|null|\$\w+|\$\{[^}]*\}|\$\(.*", re.IGNORECASE)

_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|(?:\\.|[^\s"';&|])+)"""
_NAME = r"[\w.+-]+"
_INSIDE_TEXT = [
    re.compile(start + f"(?=(?P<gap>{gap}){value})")
    for start, gap, value in (
        (rf"(?<![\w.+-])(?P<name>{_NAME})", "=", _VALUE),
        (rf"(?<![\w.+-])(?P<name>--?{_NAME})", r"\s+(?!-)", _VALUE),
        (r"""["'](?P<name>[\w.-]+)""", r"""["']\s*:\s*""", r"""(?P<value>"[^"]*"|'[^']*')"""),
    )
]
_SHAPES = re.compile(
    r"(?<=://)[^/\s:@]{20,}(?=@)"
    r"|(?<![A-Za-z0-9_/-])(?:"
    r"hf_[A-Za-z0-9]{20,}|sk-(?=[\w-]*[A-Z0-9][\w-]*[A-Z0-9])[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|wandb_v1_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
_AFTER_LEAD = re.compile(
    r"(://[^/\s:@]*:)[^/\s]+(?=@)|(\b(?:Bearer|Authorization: *(?:Basic|token)|api-key:) +)"
    r"(?!\$)[\w.~+/=-]{8,}",
    re.IGNORECASE,
)


def _is_secret(name: str, value: str) -> bool:
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    is_named = _SECRET_ENDING.search(words) and not _MODEL_NAME.search(words)
    return bool(is_named) and not _HARMLESS.fullmatch(value)


def mask_text(text: str) -> str:
    """For a shell's line, a URL or JSON, where a value ends at a space or a quote."""
    for pattern in _INSIDE_TEXT:
        pieces, done = [], 0
        for found in pattern.finditer(text):
            quoted = found["value"][0] in "\"'"
            start, end = found.start("value") + quoted, found.end("value") - quoted
            if start >= done and _is_secret(found["name"], text[start:end]):
                pieces += [text[done:start], _MASK]
                done = end
        text = "".join(pieces) + text[done:]
    text = _AFTER_LEAD.sub(lambda found: (found[1] or found[2]) + _MASK, text)
    return _SHAPES.sub(_MASK, text)


def _mask_word(word: str, previous: str) -> str:
    is_value = re.fullmatch(rf"--?{_NAME}", previous) and not word.startswith("--")
    if is_value and _is_secret(previous, word):
        return _MASK
    name, _, value = word.partition("=")
    is_shell_line = re.fullmatch(r"-[a-z]*c", previous) and " " in word
    if not is_shell_line and re.fullmatch(_NAME, name) and _is_secret(name, value):
        return f"{name}={_MASK}"
    return mask_text(word)


def mask_command(command: list[str]) -> list[str]:
    """The command with `***` for each value that looks like a secret, by its name or its shape."""
    return list(map(_mask_word, command, ["", *command]))
