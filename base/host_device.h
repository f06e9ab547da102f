// Qualifiers for functions that nvcc also compiles for the GPU. They expand to nothing under other compilers.
#pragma once

#ifdef __CUDACC__
#define SHARDSAGE_HOST_DEVICE __host__ __device__
#define SHARDSAGE_DEVICE __device__
#else
#define SHARDSAGE_HOST_DEVICE
#define SHARDSAGE_DEVICE
#endif
