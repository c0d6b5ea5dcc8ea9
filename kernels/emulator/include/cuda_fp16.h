#pragma once
#include "../half.h"

using __half = nw::Half<nw::Float16>;
using __half2 = nw::Half2<nw::Float16>;
using half = __half;
using half2 = __half2;
NW_HALF_FUNCTIONS(half, __half, __half2)
