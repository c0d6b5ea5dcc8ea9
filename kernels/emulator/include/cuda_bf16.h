#pragma once
// CUDA's own header brings float16 with it.
#include "cuda_fp16.h"

using __nv_bfloat16 = nw::Half<nw::BFloat16>;
using __nv_bfloat162 = nw::Half2<nw::BFloat16>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
NW_HALF_FUNCTIONS(bfloat16, __nv_bfloat16, __nv_bfloat162)
