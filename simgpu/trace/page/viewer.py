"""A trace as one offline page. Users' text reaches it only as data, which the script writes as text."""

import base64
import hashlib
import json
import zlib
from importlib.resources import files
from string import Template

from simgpu.trace import archive
from simgpu.trace.page import resource
from simgpu.trace.page.contents import contents_of
from simgpu.trace.trace import Opened


def page_of(opened: Opened) -> str:
    packer = archive.Packer()
    description = packer.plain(contents_of(opened)) | {"arrays": packer.table}
    names = sorted(
        each.name for each in (files("simgpu.trace.page") / "scripts").iterdir() if each.name.endswith(".js")
    )
    script = "\n".join(['"use strict";', *(resource(f"scripts/{name}") for name in names), "start();"])
    return Template(resource("page.html")).substitute(
        style=resource("theme.css") + resource("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        description=_base64(zlib.compress(json.dumps(description, separators=(",", ":")).encode())),
        arrays=_base64(zlib.compress(packer.data, 3)),
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
