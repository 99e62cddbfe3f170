"""Offload bundles, which hold a code object for each target. A HIP executable has one for each of its source files."""

import hashlib
import re
import struct
import zlib
from collections.abc import Iterator

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.binary.elf import damaged

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED = b"CCOB"
MAX_BYTES = 2**32  # of a file or a bundle, once decompressed

_CHUNK = 2**24
# After the magic, the version and the method: the compressed size with this header, the plain size, and its hash.
_HEADERS = {2: struct.Struct("<8xII8s"), 3: struct.Struct("<8xQQ8s")}
_ZLIB, _ZSTD = 0, 1
_NOT_ZERO = re.compile(rb"[^\0]")

Bundle = dict[str, memoryview]  # by target, such as `gfx90a:xnack-`


def bundles_in(data: bytes) -> Iterator[Bundle]:
    """They follow one another, with zeros between them."""
    view, at = memoryview(data), 0
    while at < len(data):
        if data.startswith(COMPRESSED, at):
            plain, size = _decompressed(view[at:])
            bundle, _ = _entries(memoryview(plain))
        else:
            bundle, size = _entries(view[at:])
        yield bundle
        following = _NOT_ZERO.search(data, at + size)
        at = following.start() if following else len(data)


def _entries(data: memoryview) -> tuple[Bundle, int]:
    if data[: len(MAGIC)] != MAGIC:
        raise damaged("an offload bundle does not start with its mark")
    (count,), at = _unpack(struct.Struct("<Q"), data, len(MAGIC)), len(MAGIC) + 8
    bundle, end, entry = {}, at, struct.Struct("<QQQ")
    for _ in range(count):
        offset, size, name_size = _unpack(entry, data, at)
        at += entry.size + name_size
        if not name_size or max(at, offset + size) > len(data):
            raise damaged("an entry of an offload bundle has no name, or runs past its end")
        # `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`; the host's entry names no GPU
        _, gfx, target = bytes(data[at - name_size : at]).decode(errors="replace").partition("-gfx")
        if gfx and size:
            bundle[f"gfx{target}"] = data[offset : offset + size]
        end = max(end, at, offset + size)
    return bundle, end


def _decompressed(data: memoryview) -> tuple[bytes, int]:
    version, method = _unpack(struct.Struct("<4xHH"), data, 0)
    if version not in _HEADERS or method not in (_ZLIB, _ZSTD):
        raise InputError(
            f"a compressed offload bundle has version {version} and method {method}; "
            "versions 2 and 3 are read, with zlib (0) or zstd (1)"
        )
    header = _HEADERS[version]
    size, plain_size, digest = _unpack(header, data, 0)
    if not header.size < size <= len(data):
        raise damaged(f"a compressed offload bundle claims {size:,} bytes, and there are {len(data):,}")
    if plain_size > MAX_BYTES:
        raise InputError(f"an offload bundle claims to hold more than {MAX_BYTES >> 30} GiB, which is the limit")
    plain = (_inflate if method == _ZLIB else _unzstd)(data[header.size : size], plain_size + 1)
    if len(plain) != plain_size or hashlib.md5(plain, usedforsecurity=False).digest()[:8] != digest:
        raise damaged("a compressed offload bundle does not match its size and hash")
    return plain, size


def _inflate(data: memoryview, limit: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, limit)
    except zlib.error as error:
        raise damaged(f"an offload bundle cannot be decompressed ({error})") from None


def _unzstd(data: memoryview, limit: int) -> bytes:
    import zstandard

    chunks = []
    try:
        with zstandard.ZstdDecompressor(max_window_size=2**31).stream_reader(data) as stream:
            while limit and (chunk := stream.read(min(limit, _CHUNK))):
                chunks.append(chunk)
                limit -= len(chunk)
    except zstandard.ZstdError as error:
        raise damaged(f"an offload bundle cannot be decompressed ({error})") from None
    return b"".join(chunks)


def _unpack(layout: struct.Struct, data: memoryview, at: int) -> tuple:
    if at + layout.size > len(data):
        raise damaged("an offload bundle ends within its header")
    return layout.unpack_from(data, at)
