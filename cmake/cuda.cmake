# Machine code for Ampere and Hopper, and PTX that later GPUs compile as they load it.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "")
set(CMAKE_CUDA_STANDARD 20)
# dependencies.cmake links the one that LibTorch uses.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# CMake knows these flags from 3.25.2 on, and Debian 12 has 3.25.1.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

find_path(torch_cuda_INCLUDE_DIR c10/cuda/impl/cuda_cmake_macros.h REQUIRED)
find_path(nccl_INCLUDE_DIR nccl.h REQUIRED)
# Only the files that need these get them, so all others compile as in a CPU build, and ccache has them.
foreach(directory IN ITEMS ${torch_cuda_INCLUDE_DIR} ${nccl_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  if(NOT directory IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    list(APPEND SHARDSAGE_CUDA_INCLUDES -isystem ${directory})
  endif()
endforeach()

file(GLOB callers CONFIGURE_DEPENDS comm/cuda/*.cpp)
set_property(SOURCE ${SHARDSAGE_GPU_KERNELS} ${callers} PROPERTY COMPILE_OPTIONS ${SHARDSAGE_CUDA_INCLUDES})
set_property(SOURCE ${SHARDSAGE_GPU_KERNELS} APPEND PROPERTY COMPILE_OPTIONS --extended-lambda
             $<$<BOOL:${SHARDSAGE_WERROR}>:-Werror=all-warnings>)
