// The limits of the type of the arithmetic.
#pragma once
#include "tile/scalar.cuh"

constexpr T EPSILON = SINGLE ? 0x1p-23 : 0x1p-52, LEAST_NORMAL = SINGLE ? 0x1p-126 : 0x1p-1022;
