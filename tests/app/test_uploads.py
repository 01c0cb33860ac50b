"""Compressed, re-encoded and quoted files."""

import gzip
import io
import lzma
import textwrap

import pytest

from rematviz.inputs.text import read_upload
from rematviz_engine import InputError, analyze
from rematviz_engine.compression import zstd
from tests.support import form, kernel

SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd in two frames": lambda text: (
        zstd.compress(text[:999].encode()) + zstd.compress(text[999:].encode())
    ),
    "pzstd": lambda text: b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(text.encode()),
    "UTF-32": lambda text: text.encode("utf-32"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs for two spaces": lambda text: text.replace("  ", "\t").encode(),
    "tabs for four spaces": lambda text: text.replace("    ", "\t").encode(),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "quoted": lambda text: "".join(
        f"> {line}".rstrip() + "\n" for line in text.splitlines()
    ).encode(),
    "quoted twice, in a reply": lambda text: (
        f"She wrote:\n{textwrap.indent(text, '> > ')}\nThanks".encode()
    ),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "fenced": lambda text: f"See:\n```yaml\n{text}```\nWhy?".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "coloured by grep": lambda text: text.replace(
        "COPY", "\x1b[01;31m\x1b[KCOPY\x1b[m\x1b[K"
    ).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


def gist(source):
    return [
        (
            each["name"],
            each["settings"],
            each["moved"],
            each["occupancy"],
            each["pressure"],
            each["rejections"],
        )
        for each in analyze(source).functions(pressure=True)
    ]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    "source", [form("lit-test"), kernel("poly_f32")], ids=["lit test", "compiled kernel"]
)
def test_a_file_saved_another_way_gives_the_same_result(source, saved_as):
    saved = io.BytesIO(SAVED_AS[saved_as](source))
    assert gist(read_upload(saved)) == gist(source)


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd.compress])
def test_a_cut_off_archive_is_refused(compress):
    archive = compress(form("stop-before").encode())
    with pytest.raises(InputError, match="could not be unpacked"):
        read_upload(io.BytesIO(archive[:-20]))
