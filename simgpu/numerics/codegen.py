"""Compiles routines that are written in `simd` for this CPU, and keeps their machine code on disk."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core.codegen import get_host_cpu_features

from simgpu.errors import InputError
from simgpu.files import replacing
from simgpu.numerics.simd import I32, I64, Value

SIGNATURE = ir.FunctionType(I32, [I64] * 3)  # of every routine, so that one can end by jumping to another

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3)  # a call releases the GIL
_PACKAGE = Path(__file__).parent.parent
_FOUNDATIONS = ("machine", "numerics")
_DIGEST_BYTES = 32

_addresses: dict["Routine", int] = {}
_lock = Lock()


class Routine(NamedTuple):
    """`emit(arguments, *parameters)` writes its code. Parameters are functions, or data that `repr` spells out."""

    emit: Callable[..., None]
    parameters: tuple[Any, ...]
    packages: tuple[str, ...] = ()  # of simgpu's, that it takes code or constants from, besides `_FOUNDATIONS`


def address_of(routine: Routine) -> int:
    if routine not in _addresses:
        with _lock:
            _addresses[routine] = _addresses.get(routine) or _load(routine)
    return _addresses[routine]


@cache
def compiled(routine: Routine) -> Callable[[int, int, int], int]:
    return _PROTOTYPE(address_of(routine))


def is_compiled(routine: Routine) -> bool:
    return routine in _addresses or os.path.exists(_path(routine) or "")


@cache
def host_converts_f16() -> bool:
    """Whether the CPU has instructions for it, which treat NaNs as the GPU's do. If not, LLVM cannot link them."""
    triple, _, features = _host()
    return triple.startswith(("aarch64", "arm64")) or {"+f16c", "+avx"} <= set(features.split(","))


def _load(routine: Routine) -> int:
    name, path = _name(routine), _path(routine)
    code = path and _read(path)
    if not code:
        code = _compile(routine, name)
        if path:
            _write(path, code)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(name)


def _read(path: Path) -> bytes | None:
    """None if the file is missing, damaged, or another user's, whose code we must not run."""
    with suppress(OSError):
        if path.is_file() and (not hasattr(os, "getuid") or path.stat().st_uid == os.getuid()):
            contents = path.read_bytes()
            seal, code = contents[:_DIGEST_BYTES], contents[_DIGEST_BYTES:]
            return code if seal == _seal(path, code) else None
    return None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError, InputError):  # a cache that cannot be written costs only time
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(_seal(path, code) + code)


def _seal(path: Path, code: bytes) -> bytes:
    return sha256(path.name.encode() + code).digest()


def _compile(routine: Routine, name: str) -> bytes:
    module = ir.Module()
    module.triple, module.data_layout = _host()[0], str(_machine().target_data)
    function = ir.Function(module, SIGNATURE, name)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    routine.emit([Value(builder, argument) for argument in function.args], *routine.parameters)
    if not builder.block.is_terminated:
        builder.ret(I32(0))
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(_machine(), options)
    passes.getModulePassManager().run(parsed, passes)
    return _machine().emit_object(parsed)


def _name(routine: Routine) -> str:
    digests = list(map(_digest, (*_FOUNDATIONS, *routine.packages)))
    key = f"{_host()} {llvm.llvm_version_info} {digests} {_spelled(routine)}"
    return f"simgpu_{sha256(key.encode()).hexdigest()[:32]}"


def _path(routine: Routine) -> Path | None:
    """None if the user has no home, as in some containers."""
    from platformdirs import user_cache_path  # most commands compile nothing

    try:
        return Path(os.environ.get("SIMGPU_CACHE_DIR") or user_cache_path("simgpu"), f"{_name(routine)}.o")
    except RuntimeError:
        return None


def _spelled(datum: Any) -> str:
    if isinstance(datum, tuple):
        return f"({', '.join(map(_spelled, datum))})"
    if not callable(datum):
        return repr(datum)
    assert "<" not in datum.__qualname__, "the name of a lambda or a closure does not tell what it does"
    return f"{datum.__module__}.{datum.__qualname__}"


@cache
def _digest(package: str) -> str:
    """Stands for simgpu's version, whose number does not change with every commit."""
    files = sorted((_PACKAGE / package).rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _host() -> tuple[str, str, str]:
    """The triple, the CPU and its features. Numba's settings can turn the vector extensions off."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name() if name is None else name,
        get_host_cpu_features() if features is None else features,
    )


def _new_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(name, features, opt=3, jit=True)


_machine = cache(_new_machine)


@cache
def _engine() -> Any:
    """It takes its machine over."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())
