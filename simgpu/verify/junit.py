"""Reports as JUnit XML, for a CI's test view."""

from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from simgpu.verify.report import Report, Verdict


def junit(reports: Sequence[Report], describe: Callable[[Report], str]) -> bytes:
    """A test case for each source and target. `describe` gives its report as text."""
    verdicts = [report.verdict for report in reports]
    counts = {
        "tests": len(reports),
        "failures": verdicts.count(Verdict.WRONG),
        "errors": verdicts.count(Verdict.NOT_RUN) + verdicts.count(Verdict.CRASHED),
    }
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="simgpu verify")
    for report in reports:
        names = {"classname": _legal(report.file), "name": _legal(report.target or "")}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{report.seconds:.3f}")
        if report.verdict is not Verdict.RIGHT:
            tag = "failure" if report.verdict is Verdict.WRONG else "error"
            ElementTree.SubElement(case, tag, message=_legal(report.summary)).text = _legal(describe(report))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)
