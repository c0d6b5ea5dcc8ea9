import math

import pytest

from normwatch.core.errors import InputError
from support.histories import sha
from support.result_files import (
    FILES,
    asv,
    google,
    google_row,
    imported,
    metrics,
    nvbench,
    nvbench_state,
    pytest_benchmark,
    read,
)


def test_nvbench_keeps_cold_and_batch_apart_and_an_exception_is_a_flag():
    assert read(FILES["nvbench"]) == {
        "A100 rms/Cols=256": {"latency": 0.004, "batch_latency": 0.002, "bandwidth": 8e10},
        "A100 rms/Cols=512": {"skipped": "Too wide."},
        "H100 rms/Cols=256": {"latency": 0.002, "batch_latency": 0.001, "bandwidth": 8e10},
        "H100 rms/Cols=512": {"flags": ["error"]},
    }
    runs = imported(FILES["nvbench"]).runs
    assert [run.commit.sha for run in runs] == [sha("here")] * 2
    bandwidth = runs[0].results[0].metrics["bandwidth"]
    assert (bandwidth.better, bandwidth.judged) == ("higher", False)


def test_nvbench_pools_gpus_of_one_model():
    file = nvbench(nvbench_state(0, 8, 0.25), nvbench_state(1, 8, 0.75), devices=("H100", "H100"))
    [run] = imported(file).runs
    latency = run.results[0].metrics["latency"]
    assert (latency.value, latency.samples) == (0.5, [0.25, 0.75])


def test_nvbench_reads_a_state_with_no_gpu_and_no_axes():
    summary = {"tag": "nv/cpu_only/time/cpu/mean", "data": [{"name": "value", "value": "0.5"}]}
    assert read(nvbench({"device": None, "axis_values": None, "summaries": [summary]})) == {"rms": {"latency": 0.5}}


def test_google_benchmark_takes_the_median_of_repetitions_and_an_error_is_no_time_of_zero():
    assert read(FILES["google-benchmark"]) == {
        "rms/64": {"latency": 11e-6, "bytes_per_second": 1e9, "rows": 64},
        "slow": {"latency": 2e-3},
        "broken": {"flags": ["error"]},
        "absent": {"skipped": "needs AVX"},
        "wrong": {"latency": 5e-6, "flags": ["nan"]},
    }


def test_google_benchmark_judges_a_counter_only_when_it_is_named():
    assert metrics(FILES["google-benchmark"])["rows"] == ("", None)
    assert metrics(FILES["google-benchmark"], better=["rows=higher"])["rows"] == ("", "higher")


def test_google_benchmark_reads_files_of_aggregates_alone_and_files_from_before_run_types():
    rows = [google_row("a", time, "s", name) for name, time in (("mean", 3.0), ("median", 2.0), ("stddev", 1.0))]
    assert read(google(*rows)) == {"a": {"latency": 2.0}}
    times = {"a": 4.0, "a_mean": 9.0, "a_stddev": 1.0, "running_mean": 5.0}
    old = [{"name": name, "real_time": time, "time_unit": "s"} for name, time in times.items()]
    assert read(google(*old)) == {"a": {"latency": 4.0}, "running_mean": {"latency": 5.0}}


def test_a_time_that_is_not_finite_is_an_error_and_an_infinite_rate_is_none():
    file = google(google_row("a", math.nan), google_row("b", 1.0, "s", items_per_second=math.inf))
    assert read(file) == {"a": {"flags": ["error"]}, "b": {"latency": 1.0}}


@pytest.mark.parametrize(
    ("data", "kept"), [((1e-3, 2e-3, 4e-3), 3), ((1e-3, 4e-3), 0), ((1e-3, 4e-3, "... omitted"), 0)]
)
def test_pytest_benchmark_takes_the_stated_median_and_only_complete_samples(data, kept):
    [result] = imported(pytest_benchmark(data=data)).runs[0].results
    latency = result.metrics["latency"]
    assert (result.name, latency.value, len(latency.samples)) == ("t/norms.py::Rms::test_rms[a/b]", 2e-3, kept)


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (("unversioned", "(unknown)"), (sha("here"), None)),
        ((sha(1), "(detached head)"), (sha(1), None)),
        ((sha(1), "trunk"), (sha(1), "trunk")),
    ],
)
def test_pytest_benchmark_names_its_commit_where_it_has_one(given, found):
    commit = imported(pytest_benchmark(*given)).runs[0].commit
    assert (commit.sha, commit.branch) == found


def test_github_action_benchmark_knows_the_direction_of_times_and_rates_alone():
    file = FILES["github-action-benchmark"]
    assert read(file) == {"rms": {"latency": 1.5e-6}, "served": {"req/s": 70}}
    assert metrics(file) == {"latency": ("s", "lower"), "req/s": ("req/s", "higher")}
    memory = [{"name": "free", "unit": "Megabytes", "value": 150}]
    with pytest.raises(InputError, match=r'"free" \(Megabytes\); pass --better lower\|higher'):
        read(memory)
    assert metrics(memory, better=["HIGHER"]) == {"Megabytes": ("Megabytes", "higher")}


def test_a_direction_for_everything_never_turns_a_time_upside_down():
    file = [*FILES["github-action-benchmark"], {"name": "free memory", "unit": "MB", "value": 1}]
    with pytest.raises(InputError, match=r'lower is better for "rms".*--better NAME=higher'):
        read(file, better=["higher"])
    assert [better for _, better in metrics(file, better=["free*=higher"]).values()] == ["lower", "higher", "higher"]


def test_bencher_knows_its_built_in_measures_and_asks_about_others():
    assert read(FILES["bencher"]) == {"rms": {"latency": 3e-6, "throughput": 0}}
    assert metrics(FILES["bencher"])["throughput"] == ("ops/s", "higher")
    file = {"results": {"Latency": {"value": 1e9}, "Max Bytes": {"value": 0}}}
    with pytest.raises(InputError, match=r'unit of "Max Bytes"; pass --unit.*--better'):
        read(file)
    assert metrics(file, unit=["B"], better=["lower"]) == {"latency": ("s", "lower"), "Max Bytes": ("B", "lower")}


def test_asv_pairs_results_with_parameters_and_tells_skipped_from_failed():
    assert read(FILES["asv"]) == {
        "box norms.time_rms/param1=8/param2=f32": {"latency": 0.5},
        "box norms.time_rms/param1=8/param2=f16": {"skipped": "asv skipped it"},
        "box norms.time_rms/param1=16/param2=f32": {"flags": ["error"]},
        "box norms.time_rms/param1=16/param2=f16": {"latency": 0.25},
        "box norms.time_gone/param1=1": {"flags": ["error"]},
        "box norms.time_gone/param1=2": {"flags": ["error"]},
        "box norms.peakmem_rms": {"peak_memory": 4096},
        "box norms.track_error": {"value": 1e-6},
    }
    assert metrics(FILES["asv"]) == {"latency": ("s", "lower"), "peak_memory": ("B", "lower"), "value": ("", None)}
    assert "--better NAME=" in imported(FILES["asv"]).notes[0]
    assert metrics(FILES["asv"], better=["*track_error=lower"])["value"] == ("", "lower")


def test_asv_follows_result_columns_and_a_new_version_starts_a_new_series():
    file = asv(time_a=["v1", [["1", "'1'"]], [1.0, 2.0]]) | {"result_columns": ["version", "params", "result"]}
    assert read(file) == {"box time_a/param1=1": {"latency": 1.0}, "box time_a/param1='1'": {"latency": 2.0}}
    old, new = (imported(asv(time_a=[[1.0], [], version])).runs[0].results[0] for version in ("v1", "v2"))
    assert old.metrics["latency"].method != new.metrics["latency"].method


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (google(google_row("a", "fast")), r"benchmarks\[0\].real_time: input should be a valid number"),
        (google(google_row("a", True)), r"benchmarks\[0\].real_time: must be a number"),
        (google(google_row("a", 1.0, "days")), r'benchmarks\[0\]: time_unit: unknown "days"'),
        (google(google_row("a", -1.0)), "a time cannot be negative"),
        (google(google_row("a" * 501, 1.0)), "name: is over the limit of 500 characters"),
        (google(7), r"benchmarks\[0\]: must be an object"),
        (google(), "no results in it, read as google-benchmark"),
        (nvbench(nvbench_state(5, 8, 1.0)), r"benchmarks\[0\].states\[0\]: device: 5"),
        (nvbench(nvbench_state(0, 8)), "nv/cold/time/gpu/mean is not a number"),
        (asv(time_a=[[1.0], [["1", "2"]]]), "results.time_a: result: has 1 values for 2 combinations"),
        ({"commit_hash": sha(1), "results": {}, "version": 1}, "asv update"),
        ({"a": {"latency": {"value": 1}}, "b": {"latency": {}}}, "b.latency.value: is required"),
        ([{"name": "a", "value": 1}], r'\[0\]: the file does not give the unit of "a"'),
        (FILES["normwatch"] | {"results": [{"name": "a", "flag": []}]}, r"results\[0\].flag: is not a known key"),
        ({"hello": 1}, "no known format.*--format"),
        ('{"benchmarks": [', "not valid JSON: EOF"),
        ('Running...\n{"benchmarks": []}', "other text before the JSON or XML that starts at line 2"),
    ],
)
def test_a_malformed_file_is_refused_with_its_name_and_field(content, message):
    with pytest.raises(InputError, match=f"^bench.csv: .*{message}"):
        read(content)
