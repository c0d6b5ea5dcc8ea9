import runpy

from support.commands import ROOT


def test_the_commands_routes_and_python_api_are_those_on_record():
    script = runpy.run_path(str(ROOT / "scripts/record_surface.py"))
    recorded, present = set(script["RECORD"].read_text().splitlines()), script["surface"]()
    # What was required may become optional.
    lost = {line for line in recorded - present if line.removesuffix(" (required)") not in present}
    assert sorted(lost) == [], "programs that use these would break"
    assert sorted(present - recorded) == [], "run scripts/record_surface.py, and check that no old call now fails"
