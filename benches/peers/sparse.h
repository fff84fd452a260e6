// What the peers that use cuSPARSE share.
#pragma once
#include <cusparse.h>

#include "serve.h"

// Calls the routine of cuSPARSE for T.
#define SPARSE(name, ...)             \
  if constexpr (sizeof(T) == 4) {     \
    OK(cusparseS##name(__VA_ARGS__)); \
  } else {                            \
    OK(cusparseD##name(__VA_ARGS__)); \
  }
