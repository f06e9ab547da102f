# What `./dev build cuda` adds to environment.yml. LibTorch must be the same version there, since both builds
# compile against its headers.
name: shardsage-cuda
channels:
  - conda-forge
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - nccl
