from normwatch.kernels import host
from support.commands import check, copy_example, edit, flags, rms_norm_with, write_target
from support.mutants import RETURN_GRADIENTS

LARGE = '[matrix]\nshapes = ["1220x4096"]\nonly = [{ shape = "1220x4096" }]'


def test_a_large_healthy_case_passes_in_both_passes(tmp_path):
    edit(copy_example("numpy", tmp_path), "[targets.mine]", LARGE + "\n[targets.mine]")
    results = check(tmp_path, "--select", "name=layer_norm,add_rms_norm", status=0)
    assert len(results) == 12
    assert all(0 <= output["score"] <= 1 for result in results for output in result["outputs"].values())


def test_a_fault_in_the_last_rows_is_found_and_located(tmp_path):
    lines = ("out = np.empty_like(y)", "out[:-3] = y[:-3]", "out[700, 9] += 1", "y = out")
    found = flags(check(write_target(tmp_path, rms_norm_with(*lines), bottom=LARGE), status=1))
    assert {(flag["kind"], flag["count"], tuple(flag["index"])) for _, flag in found} == {
        ("uninitialized", 3 * 4096, (1217, 0)),
        ("mismatch", 1, (700, 9)),
    }


def test_a_parameter_gradient_that_misses_rows_is_found(tmp_path):
    edit(copy_example("numpy", tmp_path), "[targets.mine]", LARGE + "\n[targets.mine]")
    edit(tmp_path, RETURN_GRADIENTS, "    dbias = wide[:1024].sum(0).astype(bias.dtype)\n" + RETURN_GRADIENTS)
    found = flags(check(tmp_path, "--select", "name=layer_norm,pass=backward", status=1))
    assert [(flag["kind"], flag["tensor"]) for _, flag in found] == [("mismatch", "dbias")] * 3


def test_a_case_that_does_not_fit_is_skipped_with_the_reason(tmp_path):
    rows = host.free_bytes() // 4096
    matrix = f'[matrix]\nshapes = ["{rows}x4096"]\nonly = [{{ rows = {rows} }}]'
    [result] = check(write_target(tmp_path, rms_norm_with(), bottom=matrix), status=3)
    assert "GiB of memory, more than is free" in result["skipped"]
