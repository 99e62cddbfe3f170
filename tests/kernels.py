"""Small kernels, written in a line or two."""

import simgpu
from simgpu.frontends.source import Source
from simgpu.runtime.executable import Settings
from simgpu.runtime.loading import executable_of

LDS = "#gpu.address_space<workgroup>"
_CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 5, 7, 8, 16, 32, 64, 128))
_IDS = "%tid = gpu.thread_id x  %wg = gpu.block_id x  %gid = gpu.global_id x"


def kernel_text(parameters, body):
    """The body starts on line 2, and may use %tid, %wg, %gid and small index constants such as %c4."""
    return f"func.func @kernel({parameters}) {{ {_CONSTANTS} {_IDS}\n{body.strip()}\n  return\n}}"


def launch(parameters, body, *arguments, target="gfx942", grid=1, block=1, **options):
    return simgpu.parse(kernel_text(parameters, body), target=target).launch(
        *arguments, grid=grid, block=block, **options
    )


def execute(text, arguments, target="gfx942", **settings):
    """With the settings that the public interface lacks, such as `batch_size`."""
    return executable_of(Source(None, text), target, None, None).execute(arguments, Settings(**settings))


def evaluate(parameters, body, returned, *arguments, **options):
    """Calls a function that returns `%r`, of that type, and gives its value in each thread."""
    text = f"func.func @f({parameters}) -> {returned} {{ {_CONSTANTS}\n{body}\n  return %r : {returned}\n}}"
    return simgpu.parse(text, target="gfx942").launch(*arguments, **options).results[0]
