"""Scores, as `evaluate` metrics that are defined here because `evaluate.load` needs the Hub."""

import datasets
import evaluate
import numpy as np
from scipy.stats import rankdata


class Correlations(evaluate.Metric):
    """Pearson's and Spearman's. Both are 0 where either side is constant."""

    def _info(self) -> evaluate.MetricInfo:
        number = datasets.Value("float64")
        features = datasets.Features({"predictions": number, "references": number})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, float]:
        pairs = np.array([predictions, references], dtype=float)
        if (np.ptp(pairs, axis=1) == 0).any():
            return {"pearson": 0.0, "spearman": 0.0}
        return {
            "pearson": float(np.corrcoef(pairs)[0, 1]),
            "spearman": float(np.corrcoef(rankdata(pairs, axis=1))[0, 1]),
        }
