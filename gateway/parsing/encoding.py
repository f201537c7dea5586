"""From bytes to text."""

import codecs

from contracts.findings import Finding, finding

# UTF-32 LE comes first, since its mark starts with that of UTF-16 LE.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32LE"),
    (codecs.BOM_UTF32_BE, "UTF-32BE"),
    (codecs.BOM_UTF16_LE, "UTF-16LE"),
    (codecs.BOM_UTF16_BE, "UTF-16BE"),
    (codecs.BOM_UTF8, "UTF-8"),
)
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
    mark, encoding = next((entry for entry in _MARKS if body.startswith(entry[0])), None) or (b"", _unmarked(body))
    repairs = []
    if encoding != "UTF-8":
        repairs.append(f"read the response as {encoding}")
    elif mark:
        repairs.append("dropped a byte order mark")
    try:
        text = body[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        errors = "surrogateescape" if encoding == "UTF-8" else "replace"
        text = body[len(mark) :].decode(encoding, errors).translate(_STRAY_BYTES)
        repairs.append(f"replaced bytes that are not {encoding}")
    return text, [finding("encoding_repaired", detail=repair) for repair in repairs]


def _unmarked(body: bytes) -> str:
    """In UTF-16, every other byte of JSON's punctuation is zero."""
    if 0 not in body:
        return "UTF-8"
    even, odd = body[::2].count(0), body[1::2].count(0)
    if abs(even - odd) * 16 < len(body):
        return "UTF-8"
    return "UTF-16BE" if even > odd else "UTF-16LE"
