"""Bugs that show only on rare values, wide integers or unequal sizes are found, and nothing right is accused."""

import numpy as np
import pytest

from simgpu.frontends.source import Source
from simgpu.ir.mlir import read_mlir
from simgpu.machine.targets import find_target
from simgpu.verify.bisection import bisect
from simgpu.verify.cases import Case, verify_case
from simgpu.verify.judge import confirmed
from simgpu.verify.reference import Tolerance
from simgpu.verify.report import Report, Row, Verdict
from simgpu.verify.sizes import source_of
from simgpu.verify.trials import all_trials
from tests.lowering import sources
from tests.support import simgpu_command
from tests.verify.logs import bisected, dumps_of, joined, log_of, planted, thinned
from tests.verify.rewrites import FF, RIGHT, WRONG, ZERO, F, looped, scalar


def report_on(before, after):
    return Report("log", *bisect(Source(None, log_of(first=before, rewrite=after)), "gfx942", None))


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rewrite_is_named(name):
    report = report_on(*WRONG[name])
    assert report.first_bad_pass == "rewrite", report.summary


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rewrite_passes(name):
    report = report_on(*RIGHT[name])
    verdict, _, gap = report.summary.partition("; ")
    assert verdict == "right in all 2 distinct stages", report.histories[0].rows[-1].evidence
    assert bool(gap) != report.histories[0].has_source


@pytest.mark.parametrize(
    ("programs", "reason"),
    [
        (scalar(FF, "%r = maximumf %x0, %x1 fastmath<nnan,nsz>", "%r = maxnumf %x0, %x1"), "the source's fast-math"),
        (scalar(FF, "%r = maximumf %x0, %x1", "%r = maxnumf %x0, %x1 fastmath<nnan,nsz>"), "flags (nnan, nsz)"),
        (scalar(F, ZERO + "%r = mulf %x0, %c fastmath<fast>", "%r = constant 0.0"), "the source's fast-math"),
        (
            looped(F, ZERO + "%r = maximumf %x0, %c fastmath<nnan>", ZERO + "%r = maxnumf %x0, %c"),
            "the source's fast-math",
        ),
    ],
)
def test_what_fast_math_allows_is_reported_apart(programs, reason):
    report = report_on(*programs)
    assert report.verdict == "right", report.summary
    assert reason in report.histories[0].rows[-1].allowed[0]
    assert "1 allowed difference" in report.summary


def test_a_flag_allows_only_what_it_names():
    programs = scalar(FF, "%r = maximumf %x0, %x1 fastmath<ninf>", "%r = maxnumf %x0, %x1 fastmath<ninf>")
    assert report_on(*programs).first_bad_pass == "rewrite"


def test_irees_maxnum_is_its_stated_choice_only_where_it_lowers_to_rocdl(tmp_path):
    (relu,) = scalar(F, ZERO + "%r = maximumf %x0, %c", size=512)
    passes = "MaterializeInterfacesPass", "IREEComprehensiveBufferizePass", "ConvertToROCDLPass"
    dumps = thinned(dumps_of(relu, "gfx942"), *passes)
    (tmp_path / "log").write_text(joined(dumps))
    outcome = simgpu_command("bisect", tmp_path / "log", "--grid=8")
    assert outcome.status == 0
    assert "After ConvertToROCDLPass, main_dispatch_0_elementwise_512_f32 differs from its source" in outcome.out
    assert "IREE drops NaNs" in outcome.out
    status, report = bisected(tmp_path, planted(dumps, passes[1], "maximumf", "maxnumf"), "--grid=8")
    assert (status, report["first_bad_pass"]) == (1, passes[1])


def rare_inputs(text):
    module = read_mlir(text)
    trials = all_trials(source_of(module.body.ops[0], module), Tolerance(find_target("gfx942")), seed=0)
    return [trial for trial in trials if trial.kind == "rare"]


@pytest.mark.parametrize(("element", "size", "count"), [("f8E5M2", 8, 256), ("i8", 40, 256), ("bf16", 70_000, 65_536)])
def test_every_value_of_a_narrow_type_is_tried(element, size, count):
    (copy,) = scalar(f"{element}->{element}", "%t = constant 1 : i1; %r = select %t, %x0, %x0", size=size)
    values = np.concatenate([values for trial in rare_inputs(copy) for values in trial.inputs.values()])
    assert len(np.unique(values.view(f"u{values.itemsize}"))) == count


def test_rare_values_leave_most_long_sums_to_be_checked():
    (trial,) = rare_inputs(sources.matmul(128, 128, 256))
    (result,) = trial.expected.values()
    assert np.isnan(result.low).any()
    assert (result.high == -np.inf).any()
    assert (np.isfinite(result.low) & np.isfinite(result.high)).mean() > 0.5


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (sources.matmul(16, 16, 32, "bf16"), "gfx90a"),
        (sources.matmul(16, 16, 32, "f16", c="f16"), "gfx1100"),
        (sources.matmul(16, 16, 32, "f8E4M3FNUZ"), "gfx942"),
        (sources.scaled_matmul(16, 16, 4), "gfx950"),
    ],
    ids=["flushing cores", "a narrow accumulator", "fp8", "scales"],
)
def test_matrix_cores_are_not_accused(source, target):
    report = verify_case(Case("", source, target))
    assert report.verdict == "right", [row.evidence for row in report.histories[0].rows]


def test_a_stage_that_was_spared_a_trial_is_judged_in_full_where_the_blame_depends_on_it():
    right, spared, wrong = Row(Verdict.RIGHT), Row(Verdict.RIGHT, spared=True), Row(Verdict.WRONG)
    in_full = [right, right, right, wrong, wrong].__getitem__
    assert confirmed([right, spared, spared, spared, spared], in_full) == [right, spared, right, wrong, wrong]
    assert confirmed([right, spared, spared, spared, wrong], in_full) == [right, spared, right, wrong, wrong]


def test_a_kernel_that_one_nan_spoils_gets_small_rare_values_too():
    trials = rare_inputs(sources.reduction("mk->", (256, 256)))
    finite = [np.isfinite(result.high).all() for trial in trials for result in trial.expected.values()]
    assert finite == [False, True]
