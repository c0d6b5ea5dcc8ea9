"""Paddle's own norms. A build that has no kernel for a case skips it."""

from typing import Any

import paddle


def layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return _or_skip(paddle.nn.functional.layer_norm, x, x.shape[-1:], weight, bias, eps)


def rms_norm(x: Any, weight: Any, eps: float) -> Any:
    if not hasattr(paddle.nn.functional, "rms_norm"):
        raise NotImplementedError("this release of Paddle has no rms_norm")
    y = _or_skip(paddle.nn.functional.rms_norm, x, x.shape[-1:], weight, eps)
    return y[0] if isinstance(y, tuple | list) else y


def group_norm(x: Any, groups: int, weight: Any, bias: Any, eps: float) -> Any:
    layer = _or_skip(paddle.nn.GroupNorm, groups, x.shape[1], eps, False, False)
    vars(layer).update(weight=weight, bias=bias)
    return _or_skip(layer, x)


def _or_skip(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except RuntimeError as error:
        if "is not registered" in str(error):
            raise NotImplementedError("this build of Paddle has no such kernel for this dtype") from None
        raise
