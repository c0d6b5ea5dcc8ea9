"""Slowdown statistics: pure functions over arrays. docs/detection.md explains the method."""

from .gating import WINDOW, gate
from .pairing import paired
from .records import Change, Gate, Table
from .segmenting import history

__all__ = ["WINDOW", "Change", "Gate", "Table", "gate", "history", "paired"]
