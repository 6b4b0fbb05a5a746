"""Scoring predictions. `rsbench.evaluate` is the entry point."""

from rsbench.scoring.result import ImageScores, MeanScores, Result

__all__ = ["ImageScores", "MeanScores", "Result"]
