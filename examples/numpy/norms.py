"""The code under test: norms over the rows of a matrix, computed in float32."""

import numpy as np


def normalise(rows, eps, center):
    mean = rows.mean(1, keepdims=True) if center else 0
    deviation = rows - mean
    variance = (deviation * deviation).mean(1, keepdims=True)
    rstd = 1 / np.sqrt(variance + np.float32(eps))
    return deviation * rstd, rstd


def normalise_backward(g, h, rstd, center):
    mean_g = g.mean(1, keepdims=True) if center else 0
    return rstd * (g - mean_g - h * (g * h).mean(1, keepdims=True))
