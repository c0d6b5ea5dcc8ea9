import gzip

import pytest

from normwatch.core import config
from normwatch.core.errors import InputError

CLEAN = 'project = "mine"\n[targets.mine]\nadapter = "adapter.py"\narrays = "numpy"\n'


def load(tmp_path, content):
    (tmp_path / config.FILE_NAME).write_bytes(content)
    return config.load(tmp_path / config.FILE_NAME)


def test_a_configuration_reads_alike_however_it_is_saved(tmp_path):
    clean, windows = load(tmp_path, CLEAN.encode()), CLEAN.replace("\n", "\r\n\r\n")
    for saved in (windows.encode("utf-8-sig"), windows.encode("utf-16"), gzip.compress(CLEAN.encode())):
        assert load(tmp_path, saved) == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('build =\u00a0"make"', "no-break"),
        ("build = \u201cmake\u201d", "curly quotes"),
        ('build = "C:\\Users\\make"', "single quotes"),
        ("build = make", "needs quotes"),
        ("timeout = 2,5", "decimal point"),
        ("My kernels", "a comment that starts with #"),
        ("timeout = " + "9" * 5000, "not valid TOML"),
        ('Build = "make"', "Build: is not a known key"),
    ],
    ids=lambda each: each[:20],
)
def test_a_slip_is_refused_with_its_cause(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, f"{line}\n{CLEAN}".encode())
