"""Tells a file that would be taken for an array's raw bytes from text, and from other formats."""

import codecs
import re

HEAD = 4096  # bytes that are looked at

_SIGNATURES = {
    rb"PK\x03\x04": "a zip archive, as torch.save and np.savez write",
    rb"\x1f\x8b\x08": "gzip's data, whose name must end in .gz",
    rb"BZh\d1AY&SY": "bzip2's data",
    rb"\xfd7zXZ\x00": "xz's data",
    rb"\x28\xb5\x2f\xfd": "zstd's data",
    rb"\x89HDF\r\n": "HDF5",
    rb"MATLAB \d": "MATLAB's data",
    rb"GGUF[\x01-\x09]\x00": "GGUF",
    rb"(?s)\x80[\x04\x05]\x95.{4}\x00{4}[\x28\x5d\x7d\x8c]|\x80[\x02\x03](c(numpy|torch)|\x8a\x0al\xfc)": "a pickle",
    rb'(?s).{4}\x00{4}\{"[ -~]{16}': "safetensors",
}
_NUMBER = re.compile(r"[-+]?(?:0x[0-9a-f]+|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s,;\[\]]+")


def format_of(head: bytes, is_named_raw: bool) -> str | None:
    """What the file is instead, by its first bytes. Bytes can look like text, so a .bin must be plainly numbers."""
    if known := next((name for signature, name in _SIGNATURES.items() if re.match(signature, head)), None):
        return known
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")().decode(head)
    except UnicodeError:
        return None
    *words, last = _SEPARATORS.split(text)  # the last may be cut short
    words = [word for word in words if word]
    if not words or not "".join([*words, last]).isprintable():
        return None
    numbers = [word for word in words if _NUMBER.fullmatch(word)]
    if is_named_raw or is_utf16:
        return "numbers as text" if len(head) > 8 and 2 * len(numbers) > len(words) and len(numbers) > 1 else None
    return "text"
