"""Seeded damage to files."""

import io
import json
import zipfile

_SCRAPS = [
    *(b",", b";", b"\t", b'"', b"'", b"\n", b"\r", b"\n\n", b" ", b"\0", b"\xff", b"\xc3", b"\xef\xbb\xbf"),
    *(b"NA", b"inf", b"1e999", b"1e200", b"-", b"%", b"$", b"(", b".", b"0", b"Total", b"31/02/2024", b"*"),
    *(b"9" * 25, "٣".encode(), "²".encode(), b"<", b"/>", b"#REF!", b"true"),
]
_ODD_VALUES = [None, True, -1, 0, 10**12, 1e300, "", "x", [], [[]], [0], {}, {"type": "array", "file": "x"}]


def damaged(content, rng):
    """With a few bytes changed, dropped, repeated or put in, or with its end cut off."""
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(len(content) + 1) * rng.choice([1, 1, 0.1]))
        before, after, size = content[:at], content[at:], rng.integers(1, 30)
        scrap = _SCRAPS[rng.integers(len(_SCRAPS))]
        changes = [scrap + after, scrap + after[len(scrap) :], rng.bytes(1) + after[1:], after[size:]]
        content = before + [*changes, *changes, after[:size] + after, b""][rng.integers(10)]
    return content


def with_member_changed(content, ending, change):
    """A sound zip archive, so that the damage gets past its checksums."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(ending) else old.read(name))
    return stream.getvalue()


def with_odd_value(text, rng):
    """Valid JSON in which one value is replaced or removed."""
    document = json.loads(text)
    slots = [(document, key) for key in document]
    for holder, key in slots:
        if isinstance(value := holder[key], dict | list):
            slots += [(value, k) for k in (value if isinstance(value, dict) else range(len(value)))]
    holder, key = slots[rng.integers(len(slots))]
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = _ODD_VALUES[rng.integers(len(_ODD_VALUES))]
    return json.dumps(document)
