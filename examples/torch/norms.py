"""The code under test: RMSNorm with a backward pass of its own, as a Triton or CUDA extension has."""

import torch


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        wide = x.float()
        rstd = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
        ctx.save_for_backward(x, weight, rstd)
        y = wide * rstd
        return (y if weight is None else y * weight.float()).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        x, weight, rstd = ctx.saved_tensors
        h, wide = x.float() * rstd, dy.float()
        g = wide if weight is None else wide * weight.float()
        dx = rstd * (g - h * (g * h).mean(-1, keepdim=True))
        dweight = (wide * h).flatten(0, -2).sum(0).to(weight.dtype) if ctx.needs_input_grad[1] else None
        return dx.to(x.dtype), dweight, None
