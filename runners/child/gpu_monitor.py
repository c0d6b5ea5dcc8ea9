"""Watches a GPU's clocks, throttling and other processes through NVML while it is being timed."""

import statistics
from typing import Any

from ...kernels import driver

# Idle and application-clock reasons are not throttling, and the power cap is normal under load.
_THROTTLING = {
    0x8: "hardware slowdown",
    0x20: "software thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
}
_POWER_CAP = {0x4: "power cap"}
# A sample taken below this share of the top clock is set aside.
_SLOWEST_CLOCK = 0.75


class GpuMonitor:
    """Any query may be unsupported by the driver, and then says nothing."""

    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle
        self._top_clock = self._ask("nvmlDeviceGetMaxClockInfo", nvml.NVML_CLOCK_SM)
        self._clocks: list[int] = []
        self._reasons = self._others = 0

    @classmethod
    def open(cls) -> "GpuMonitor | None":
        try:
            import pynvml
        except ImportError:
            return None
        try:
            pynvml.nvmlInit()
            bus = driver.pci_bus_id()
            return cls(pynvml, pynvml.nvmlDeviceGetHandleByPciBusId(bus)) if bus else None
        except pynvml.NVMLError:
            return None

    def disturbed(self) -> bool:
        """Call it straight after a sample, before the clock can drop to idle."""
        clock = self._ask("nvmlDeviceGetClockInfo", self._nvml.NVML_CLOCK_SM)
        reasons = self._ask("nvmlDeviceGetCurrentClocksEventReasons")
        if reasons is None:
            reasons = self._ask("nvmlDeviceGetCurrentClocksThrottleReasons") or 0
        # Counted, since in a container the process ids may be the host's. One of them is this process.
        others = max(len(self._ask("nvmlDeviceGetComputeRunningProcesses") or ()) - 1, 0)
        self._clocks += [clock] if clock else []
        self._reasons |= reasons
        self._others = max(self._others, others)
        # A clock that is low for no stated reason was locked there on purpose.
        slowed = clock and self._top_clock and clock < _SLOWEST_CLOCK * self._top_clock and reasons & sum(_POWER_CAP)
        return bool(others or slowed or reasons & sum(_THROTTLING))

    def conditions(self) -> dict[str, str]:
        found = {
            "sm_clock_mhz": statistics.median_low(self._clocks or [0]),
            "memory_clock_mhz": self._ask("nvmlDeviceGetClockInfo", self._nvml.NVML_CLOCK_MEM),
            "throttling": ", ".join(name for bit, name in (_POWER_CAP | _THROTTLING).items() if self._reasons & bit),
            "other_processes": self._others,
        }
        return {name: str(value) for name, value in found.items() if value}

    def _ask(self, query: str, *arguments: int) -> Any:
        try:
            return getattr(self._nvml, query)(self._handle, *arguments) if hasattr(self._nvml, query) else None
        except self._nvml.NVMLError:
            return None
