# shellcheck shell=bash
# Source this to build the `cuda` feature on a Linux machine without a GPU or a toolkit.
# On first use it installs CUDA 13 from conda-forge into CUDA_PREFIX, with micromamba.
CUDA_PREFIX=${CUDA_PREFIX:-$HOME/.cache/batchlin-cuda}
if [ ! -x "$CUDA_PREFIX/bin/nvcc" ]; then
  micromamba create -q -y -p "$CUDA_PREFIX" -c conda-forge cuda-version=13.0 \
    cuda-nvcc-impl cuda-nvcc-tools cuda-cudart-dev cuda-driver-dev cuda-nvrtc-dev \
    libcublas-dev libcurand-dev libcusparse-dev
fi

# Most of candle-kernels' build goes to quantized models, which nothing here runs. This compiler
# leaves their device code out.
cat >"$CUDA_PREFIX/bin/nvcc-no-quantized" <<'WRAPPER'
#!/bin/sh
case "$*" in *mmq_*|*mmvq_*|*moe_*) case " $* " in *" -c "*) set -- -fdevice-syntax-only "$@" ;; esac ;; esac
exec "$(dirname "$0")/nvcc" "$@"
WRAPPER
chmod +x "$CUDA_PREFIX/bin/nvcc-no-quantized"

export NVCC=$CUDA_PREFIX/bin/nvcc-no-quantized
export CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90}
export CUDA_ROOT=$CUDA_PREFIX/targets/x86_64-linux
export CUDA_PATH=$CUDA_ROOT
export PATH=$CUDA_PREFIX/bin:$PATH
export LIBRARY_PATH=$CUDA_ROOT/lib:$CUDA_ROOT/lib/stubs
export LD_LIBRARY_PATH=$CUDA_ROOT/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
