"""All four operations, forward and backward, on top of norms.py."""

import math

import numpy as np
from norms import normalise, normalise_backward


def widen(array):
    return np.array(array, np.float32, order="C")


def forward(x, wide, cols, along, weight, bias, eps, center):
    """Each run of `cols` elements is normalised. `along` is the shape in which a parameter meets x."""
    h, rstd = normalise(wide.reshape(-1, cols), eps, center)
    y = h.reshape(x.shape)
    if weight is not None:
        y = y * widen(weight).reshape(along)
    if bias is not None:
        y = y + widen(bias).reshape(along)
    return y.astype(x.dtype), (h, rstd, along, weight, bias, center)


def backward(saved, dy):
    h, rstd, along, weight, bias, center = saved
    wide = widen(dy)
    g = wide if weight is None else wide * widen(weight).reshape(along)
    dx = normalise_backward(g.reshape(h.shape), h, rstd, center).reshape(dy.shape)
    others = tuple(axis for axis in range(dy.ndim) if axis != dy.ndim - len(along))
    dweight = None if weight is None else (wide * h.reshape(dy.shape)).sum(others).astype(weight.dtype)
    dbias = None if bias is None else wide.sum(others).astype(bias.dtype)
    return dx, dweight, dbias


def layer_norm(x, weight, bias, eps):
    return forward(x, widen(x), x.shape[-1], (-1,), weight, bias, eps, center=True)


def layer_norm_backward(saved, dy):
    dx, dweight, dbias = backward(saved, dy)
    return dx.astype(dy.dtype), dweight, dbias


def rms_norm(x, weight, eps):
    return forward(x, widen(x), x.shape[-1], (-1,), weight, None, eps, center=False)


def rms_norm_backward(saved, dy):
    return layer_norm_backward(saved, dy)[:2]


def add_rms_norm(x, residual, weight, eps):
    total = widen(x) + widen(residual)
    y, saved = forward(x, total, x.shape[-1], (-1,), weight, None, eps, center=False)
    return (y, total.astype(x.dtype)), saved


def add_rms_norm_backward(saved, dy, dsum):
    dx, dweight, _ = backward(saved, dy)
    return (dx + widen(dsum)).astype(dy.dtype), dweight


def group_norm(x, groups, weight, bias, eps):
    along = (-1,) + (1,) * (x.ndim - 2)
    return forward(x, widen(x), math.prod(x.shape[1:]) // groups, along, weight, bias, eps, center=True)


def group_norm_backward(saved, dy):
    return layer_norm_backward(saved, dy)


def master_gradient(grad, loss_scale):
    return grad.astype(np.float32) / np.float32(loss_scale)
