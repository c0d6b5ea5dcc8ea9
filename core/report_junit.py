"""A report as JUnit XML: a suite for each environment, with a test for its verdict and for each failing case."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .report import EnvironmentReport, Reason, Report
from .report_text import environment_facts, finding_text
from .words import Verdict

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(report: Report) -> str:
    root = Element("testsuites", name=f"normwatch {report.project} {report.commit}")
    for each in report.environments:
        _add_suite(root, report, each)
    if not report.environments:
        suite = SubElement(root, "testsuite", name="normwatch")
        SubElement(
            SubElement(suite, "testcase", classname="normwatch", name="verdict"), "skipped", message=report.summary
        )
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_IN_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"


def _add_suite(root: Element, report: Report, judged: EnvironmentReport) -> None:
    title = judged.environment.title
    suite = SubElement(root, "testsuite", name=title)
    verdict = SubElement(suite, "testcase", classname=title, name="verdict")
    if judged.verdict is Verdict.FAIL:
        SubElement(verdict, "failure", message=report.summary)
    elif judged.reason is Reason.NOT_BUILT:
        error = SubElement(verdict, "error", message="This commit does not build.")
        error.text = judged.build.log if judged.build else None
    elif judged.verdict is Verdict.INCONCLUSIVE:
        SubElement(verdict, "skipped", message=f"inconclusive: {judged.reason}")
    SubElement(verdict, "system-out").text = environment_facts(judged)

    by_case = defaultdict(list)
    for finding in report.findings:
        if finding.environment == title:
            by_case[finding.target, finding.case].append(finding)
    for (target, case), findings in by_case.items():
        test = SubElement(suite, "testcase", classname=".".join(filter(None, (title, target))), name=case)
        kinds = ", ".join(dict.fromkeys(each.kind for each in findings))
        failure = SubElement(test, "failure", type=findings[0].kind, message=kinds)
        failure.text = "\n".join(f"{each.kind}: {finding_text(each)}" for each in findings)
