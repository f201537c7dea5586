"""Decodes a response's bytes into text."""

import json

from contracts.findings import Finding, finding

# No code page is guessed, but curly quotes and the no-break space are the same bytes in all of Windows' 8-bit ones.
# Any other stray byte becomes U+FFFD, which is valid in no ticker, number or keyword, so it cannot become an order.
_STRAY_BYTES = {
    0xDC00 + byte: bytes([byte]).decode("cp1252") if byte in b"\x91\x92\x93\x94\xa0" else "\ufffd"
    for byte in range(0x80, 0x100)
}


def decode(body: bytes) -> str:
    """The raw response as text, without its byte order mark. Spans index into this."""
    return decode_with_notes(body)[0]


def decode_with_notes(body: bytes) -> tuple[str, list[Finding]]:
    encoding: str = json.detect_encoding(body)
    repairs = []
    if encoding == "utf-8-sig":
        name, repairs = "UTF-8", ["dropped a byte order mark"]
    elif encoding in ("utf-16", "utf-32"):
        name = encoding.upper() + ("LE" if body[0] == 0xFF else "BE")
    else:
        name = encoding = _without_mark(body)
    if name != "UTF-8":
        repairs.append(f"read the response as {name}")
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError:
        text = body.decode(encoding, "surrogateescape" if name == "UTF-8" else "replace").translate(_STRAY_BYTES)
        repairs.append(f"replaced bytes that are not {name}")
    return text, [finding("encoding_repaired", detail=repair) for repair in repairs]


def _without_mark(body: bytes) -> str:
    """UTF-16 if many alternate bytes are zero, or else UTF-8.

    `json.detect_encoding` expects ASCII first, so it would lose UTF-16 that opens with Chinese prose.
    """
    if 0 not in body:
        return "UTF-8"
    even, odd = body[::2].count(0), body[1::2].count(0)
    if abs(even - odd) * 16 < len(body):
        return "UTF-8"
    return "UTF-16BE" if even > odd else "UTF-16LE"
