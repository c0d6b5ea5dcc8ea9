import pytest

from normwatch.dashboards.units import change, scaled


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (4.2e-6, "s", "4.2 us"),
        (0.9996e-3, "s", "1 ms"),
        (2e-10, "s", "0.2 ns"),
        (0, "s", "0 s"),
        (2.9e12, "B/s", "2.9 TB/s"),
        (-4096, "bytes", "-4.1 kB"),
        (1234567, "registers", "1,234,567 registers"),
        (2500, "GB/s", "2,500 GB/s"),
    ],
)
def test_units_are_scaled_for_people(value, unit, text):
    assert scaled(value, unit) == text


def test_a_change_is_a_percentage_until_it_doubles():
    assert list(map(change, (1, 1.042, 0.5, 2.26, 1e9))) == ["0%", "+4.2%", "-50%", "2.26x", ">999x"]
