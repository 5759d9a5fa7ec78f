"""What is a secret: a value under a secret's name, or one in the form of a provider's key.

A masked setting tells no configs apart, so a doubtful name needs a value that looks like a key.
The patterns are our own: detect-secrets takes 0.3 s to load, and has none for Hugging Face or W&B.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from .dotted_keys import words

MASK = "***"

_SERVICES = {
    *("api", "auth", "access", "secret", "private", "client", "app", "bearer", "refresh", "oauth"),
    *("hf", "hub", "huggingface", "wandb", "comet", "neptune", "mlflow", "kaggle", "openai", "aws"),
    *("anthropic", "gemini", "azure", "github", "gh", "gitlab", "slack", "license", "signing"),
}
# Words after which a token or a key names something, as nuScenes' `scene_token` does.
_THINGS = {
    *("scene", "scenario", "sample", "log", "instance", "annotation", "frame", "pose", "map"),
    *("data", "dataset", "split", "cache", "model", "checkpoint", "run", "task", "public", "rng"),
    *("pad", "eos", "bos", "unk", "sep", "cls", "mask", "start", "end", "stop", "special"),
    *("image", "video", "audio", "action", "placeholder"),
}
_ANY = re.compile(r".+", re.S)
_LONG = re.compile(r"\S{8,}")
_TOKEN = re.compile(r"(?=.*\d|.*[a-z][A-Z])[\w+/=.:~-]{12,}", re.A)
_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z0-9]{16})[\w+=-]+", re.A)
_KEY_BUT_NO_DIGEST = re.compile(rf"(?=.*[A-Z]){_KEY.pattern}", re.A)
# What stands in a secret's place: a mask, a blank to fill in, a variable's name, a file.
_STAND_IN = re.compile(
    r".*(\*\*\*|\.\.\.)|\?+|<.*>|\$[{(].*|\$([A-Za-z_]+|\d)|(\w+ )?\{[^\"]*\}|%\(?\w*\)?s"
    r"|(?i:none|null|true|false|x+|your[_ -].*)|[A-Z_]*(KEY|TOKEN|SECRET|PASSWORD)"
    r"|(~|\.\.?|/[a-z]+)/.*|.*\.(json|pem|txt|ya?ml)"
)

# Each begins with fixed text, which is many times quicker to search for than any one of them is.
_SHAPES = [
    re.compile(rf"{start}(?<![A-Za-z0-9]{start}){rest}", re.A)
    for start, rest in (
        ("hf_", r"[A-Za-z0-9]{30,}"),
        ("wandb_v1_", r"\w{30,}"),
        ("sk-", r"(?=[\w-]{0,200}?[A-Za-z0-9]{20})[\w-]+"),
        ("gh[pousr]_", r"[A-Za-z0-9]{30,}"),
        ("github_pat_", r"\w{30,}"),
        ("glpat-", r"[\w-]{20,}"),
        ("xox[abprs]-", r"\d[\w-]{20,}"),
        ("AKIA", r"[A-Z0-9]{16}(?![\w+/])"),
        ("AIza", r"[\w-]{35}(?![\w+/])"),
        ("eyJ", r"[\w-]{10,500}\.eyJ[\w-]{10,}\.[\w-]{10,}"),
    )
]
_AFTER = [
    re.compile(r"://[^\s:/@]*:([^\s/@'\"]+)@"),
    re.compile(r"Bearer (?=[\w.~+/=-]*\d)([\w.~+/=-]{16,})"),
    re.compile(r"""login\(\s*key\s*=\s*["']([\w-]{20,})"""),
    re.compile(r"hooks\.slack\.com/services/([\w/]{20,})"),
]
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(.{0,8000}?)(?:-----END|\Z)", re.S)
_BASE64 = re.compile(r"[A-Za-z0-9/][A-Za-z0-9+/=]{30,}")

_NAME_END = re.compile(r"key|token|secret|pass(?:word|wd|phrase)?|credentials?|auth(?:orization)?")
_NAME_START = re.compile(r"[\w.-]*\Z")
_GIVEN = re.compile(
    r"""(?P<sign>(?:\\?["']\]?)?[ \t]*[=:][ \t]*|[ \t]+)"""
    r"""(?:\\?(?P<quote>["'])(?P<quoted>[^\n]{1,4000}?)\\?(?P=quote)|"""
    r"""(?P<bare>[^\s"'=][^\s"']{0,2000}))"""
)
_CODE = re.compile(
    r"[A-Za-z_]\w*(\.[A-Za-z_]\w{0,19})+|[A-Za-z_]+|[a-z]+\d?(_[a-z]+\d?)+|[\w.]*[(\[{].*"
)


def is_secret(name: str, value: object) -> bool:
    """Whether the value of a setting, a flag or a variable is secret, going by its name."""
    form = _form(name)
    if form is None or not isinstance(value, str) or _STAND_IN.fullmatch(value):
        return False
    return bool(form.fullmatch(value))


def is_for_a_secret(name: str) -> bool:
    """Whether a name can mean nothing else, as `hub_token` cannot, whatever it holds."""
    return _form(name) is _ANY


def is_distinctive(secret: str) -> bool:
    """Whether it could not turn up by chance, as the password `postgres` or `1234` could."""
    ordinary = secret.isalpha() or secret.replace(".", "").isdigit()
    return len(secret) >= (12 if ordinary else 6)


def is_surely_one(text: str, start: int, end: int) -> bool:
    """Whether one of a text's `spans` is more than an example, such as "my_secret_key"."""
    value = text[start:end]
    is_variable = text[start - 2 : start].isupper() and text[start - 1] == "="
    is_random = bool(re.search(r"\d|[a-z][A-Z]", value))
    return is_distinctive(value) and " " not in value and (is_variable or is_random)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where a text has secrets that show by their form, or by the name in front of them."""
    for shape in _SHAPES:
        yield from (found.span() for found in shape.finditer(text))
    for pattern in _AFTER:
        yield from (f.span(1) for f in pattern.finditer(text) if not _STAND_IN.fullmatch(f[1]))
    for block in _PRIVATE_KEY.finditer(text):
        yield from (line.span() for line in _BASE64.finditer(text, *block.span(1)))
    # Not `lower`, which may change the length.
    for end in _NAME_END.finditer(text.encode("ascii", "replace").lower().decode()):
        if (given := _GIVEN.match(text, end.end())) and (span := _named(text, given)):
            yield span


def _named(text: str, given: re.Match[str]) -> tuple[int, int] | None:
    """The value in `NAME=value`, `--name value` or `"name": "value"`, if it is a secret."""
    before = _NAME_START.search(text, max(given.start() - 80, 0), given.start())
    assert before
    name, sign = before[0], given["sign"]
    if sign.isspace() and not name.startswith("--"):
        return None
    if given["quote"]:
        return given.span("quoted") if is_secret(name, given["quoted"]) else None
    value = given["bare"].rstrip(",;)]}`\\")
    # Elsewhere than on a command line or in a .env file, a plain word is prose or a variable.
    is_command = text.startswith("python ") or (before.start(), given.end()) == (0, len(text))
    as_in_a_shell = is_command or name.startswith("--") or name.isupper()
    if as_in_a_shell and sign in ("=", " ") and given["bare"] == value:
        likely = not re.match(r"--|-\w$|[\w.]*[(\[]|(self|args|cfg|config)\.", value)
    else:
        likely = is_distinctive(value) and not _CODE.fullmatch(value)
    start = given.start("bare")
    return (start, start + len(value)) if likely and is_secret(name, value) else None


@lru_cache(maxsize=20_000)
def _form(name: str) -> re.Pattern[str] | None:
    """What a value under this name must look like to be a secret; None if none is."""
    before, last = ["", "", *words(name)][-2:]
    if last.endswith(("password", "passwd", "passphrase", "apikey")) or last == "authorization":
        return _ANY
    if last in ("key", "token", "secret") and before in _SERVICES:
        return _ANY
    if last in ("secret", "credential", "credentials") or (before, last) == ("api", "keys"):
        return _LONG
    if last in ("token", "auth", "pass") and before not in _THINGS:
        return _TOKEN
    if last == "key" and before not in _THINGS:
        return _KEY if name.isupper() else _KEY_BUT_NO_DIGEST
    within = name.lower().rpartition(".")[0].endswith(("secrets", "credentials", "api_keys"))
    return _TOKEN if within else None
