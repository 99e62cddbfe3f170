"""HIP's functions, grouped as its documentation groups them. Importing this declares them all."""

from simgpu.drivers.hip.functions import copies, devices, errors, graphs, launches, memory, modules, own, pools, streams

__all__ = ["copies", "devices", "errors", "graphs", "launches", "memory", "modules", "own", "pools", "streams"]
