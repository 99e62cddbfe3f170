"""The releases that the driver fits. It relies on interfaces that Triton and torch do not promise to keep."""

import re
from types import ModuleType

TRITON = "3.8", "3.9"
TORCH = "2.13", "2.14"


def triton_misfit(triton: ModuleType) -> str | None:
    if _release(triton.__version__) in TRITON:
        return None
    return f"simgpu fits Triton {' and '.join(TRITON)}, not {triton.__version__}: pip install 'triton=={TRITON[-1]}.*'"


def torch_misfit(torch: ModuleType) -> str | None:
    is_for_others = torch.version.hip or getattr(torch.version, "xpu", None)
    if _release(torch.__version__) in TORCH and not is_for_others:
        return None
    return (
        f"simgpu fits CPU and CUDA builds of torch {' and '.join(TORCH)}, not {torch.__version__}: "
        f"pip install --force-reinstall 'torch=={TORCH[-1]}.*'"
    )


def _release(version: str) -> str:
    return ".".join(re.findall(r"\d+", version)[:2])
