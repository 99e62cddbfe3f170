"""The intrinsics that are one machine instruction on their operands. That instruction's own meaning runs."""

from collections.abc import Sequence

from simgpu.errors import InputError
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import lanes
from simgpu.ir.core import Op
from simgpu.machine.encodings import encodings_of
from simgpu.machine.targets import all_targets, who_has
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I1, Type, width_of
from simgpu.program.values import Datum

# By intrinsic, the mnemonics that targets have for it. `{}` is the width of its result.
_VECTOR = {
    "ashr.pk.i8.i32": "v_ashr_pk_i8_i32",
    "ashr.pk.u8.i32": "v_ashr_pk_u8_i32",
    "cubeid": "v_cubeid_f32",
    "cubema": "v_cubema_f32",
    "cubesc": "v_cubesc_f32",
    "cubetc": "v_cubetc_f32",
    "cvt.off.f32.i4": "v_cvt_off_f32_i4",
    "cvt.pk.i16": "v_cvt_pk_i16_i32",
    "cvt.pk.u16": "v_cvt_pk_u16_u32",
    "cvt.pk.u8.f32": "v_cvt_pk_u8_f32",
    "cvt.pknorm.i16": "v_cvt_pknorm_i16_f32 v_cvt_pk_norm_i16_f32",
    "cvt.pknorm.u16": "v_cvt_pknorm_u16_f32 v_cvt_pk_norm_u16_f32",
    "div.fixup": "v_div_fixup_f{}",
    "fma.legacy": "v_fma_dx9_zero_f32",
    "fmad.ftz": "v_mad_f{}",
    "fmul.legacy": "v_mul_legacy_f32 v_mul_dx9_zero_f32",
    "lerp": "v_lerp_u8",
    "mqsad.pk.u16.u8": "v_mqsad_pk_u16_u8",
    "mqsad.u32.u8": "v_mqsad_u32_u8",
    "prng.b32": "v_prng_b32",
    "qsad.pk.u16.u8": "v_qsad_pk_u16_u8",
    "sffbh": "v_ffbh_i{} v_cls_i{}",
}
_SCALAR = {"s.bitreplicate": "s_bitreplicate_b64_b32", "s.quadmask": "s_quadmask_b{}", "s.wqm": "s_wqm_b{}"}
_CACHE_CONTROLS = (
    "buffer.wbinvl1", "buffer.wbinvl1.vol", "s.dcache.inv", "s.dcache.inv.vol", "s.dcache.wb", "s.dcache.wb.vol",
)  # fmt: skip
_HINTS = (
    "s.incperflevel", "s.decperflevel", "s.ttracedata", "s.ttracedata.imm", "s.sleep.var", "s.prefetch.data",
    "s.buffer.prefetch.data",
)  # fmt: skip


def _in_rocdl(names: Sequence[str] | dict[str, str]) -> list[str]:
    return [f"rocdl.{name}" for name in names]


@operation(*_in_rocdl(_VECTOR))
def vector_instruction(op: Op, build: Translator, *operands: Value) -> Value:
    return _on_registers(op, build, _VECTOR[_name(op)], "v", operands)


@operation(*_in_rocdl(_SCALAR))
def scalar_instruction(op: Op, build: Translator, operand: Value) -> Value:
    return _on_registers(op, build, _SCALAR[_name(op)], "s", [lanes.uniform(build, operand)])


@operation("rocdl.bitop3")
def truth_table(op: Op, build: Translator, a: Value, b: Value, c: Value, table: Value) -> Value:
    (bits,) = immediates(op, [table], "truth table")
    return _on_registers(op, build, "v_bitop3_b{}", "v", (a, b, c), f"bitop3:{bits & 0xFF}")


@operation("rocdl.div.scale")
def scale_for_division(op: Op, build: Translator, numerator: Value, denominator: Value, which: Value) -> Datum:
    scaled = numerator if immediates(op, [which], "choice")[0] else denominator
    text = f"{_mnemonic(build, f'v_div_scale_{scaled.type}')} $0, $1, $2, $3, $4"
    return tuple(_run(build, text, "=v,=s,v,v,v", [scaled, denominator, numerator], [scaled.type, I1]))


@operation("rocdl.div.fmas")
def finish_division(op: Op, build: Translator, a: Value, b: Value, c: Value, was_scaled: Value) -> Value:
    text, vcc = f"{_mnemonic(build, f'v_div_fmas_{a.type}')} $0, $1, $2, $3", "vcc" if build.wave == 64 else "vcc_lo"
    return _run(build, text, f"=v,v,v,v,{{{vcc}}}", [a, b, c, was_scaled], [a.type])[0]


@operation("rocdl.s.getreg")
def read_hardware_register(op: Op, build: Translator, field: Value) -> Value:
    (bits,) = immediates(op, [field], "field")
    return _run(build, f"s_getreg_b32 $0, {bits & 0xFFFF}", "=s", [], [op.result.type])[0]


@operation(*_in_rocdl(_CACHE_CONTROLS))
def control_cache(op: Op, build: Translator) -> None:
    _run(build, _mnemonic(build, _name(op).replace(".", "_")), "", [], [])


@operation(*_in_rocdl(_HINTS))
def hint(op: Op, build: Translator, *_: Datum) -> None:
    """For a profiler or a cache. It changes no result."""
    _mnemonic(build, _name(op).replace(".", "_"))


def _name(op: Op) -> str:
    return op.name.removeprefix("rocdl.")


def _mnemonic(build: Translator, spellings: str) -> str:
    """The first that the target has."""
    for mnemonic in spellings.split():
        if mnemonic in encodings_of(build.target).mnemonics:
            return mnemonic
    others = [each for each in all_targets() if set(spellings.split()) & set(encodings_of(each).mnemonics)]
    raise InputError(f"{build.target} does not have {mnemonic}; {who_has(others) if others else 'no target does'}")


def _on_registers(
    op: Op, build: Translator, spellings: str, file: str, operands: Sequence[Value], modifiers: str = ""
) -> Value:
    mnemonic = _mnemonic(build, spellings.replace("{}", str(width_of(op.result.type))))
    text = f"{mnemonic} {', '.join(f'${number}' for number in range(len(operands) + 1))} {modifiers}"
    return _run(build, text, f"={file}{f',{file}' * len(operands)},~{{scc}}", operands, [op.result.type])[0]


def _run(build: Translator, text: str, constraints: str, operands: Sequence[Value], types: list[Type]) -> list[Value]:
    from simgpu.frontends.amdgcn.inline.running import run_assembly  # few kernels need the assembler

    return run_assembly(build, text, constraints, operands, types)
