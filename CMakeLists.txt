cmake_minimum_required(VERSION 3.25)
project(shardsage VERSION 0.1.0 LANGUAGES CXX)

option(SHARDSAGE_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SHARDSAGE_CUDA "Build the GPU back end, which needs nvcc, NCCL and a LibTorch with CUDA" OFF)
option(SHARDSAGE_FORMATS "Read tables and archives, which needs Arrow, Parquet, libzip and yaml-cpp" ON)
option(SHARDSAGE_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/components.cmake)
if(SHARDSAGE_CUDA)
  include(cmake/cuda.cmake)
endif()

# A component can include only the headers of those that it links.
shardsage_component(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE OpenMP::OpenMP_CXX shardsage_xxhash)
shardsage_component(io PUBLIC shardsage_base
                    PRIVATE ${SHARDSAGE_FORMAT_LIBRARIES} shardsage_utf8proc shardsage_crc32c shardsage_torch
                            OpenMP::OpenMP_CXX)
shardsage_component(store PUBLIC shardsage_base PRIVATE shardsage_torch hwy::hwy_contrib)
shardsage_component(ingest PUBLIC shardsage_io shardsage_store
                    PRIVATE ${SHARDSAGE_YAML_LIBRARY} shardsage_xxhash OpenMP::OpenMP_CXX)
shardsage_component(partition PUBLIC shardsage_store PRIVATE shardsage_metis shardsage_torch)
shardsage_component(tensor PUBLIC shardsage_base shardsage_torch PRIVATE hwy::hwy_contrib)
shardsage_component(graph PUBLIC shardsage_tensor)
shardsage_component(nn PUBLIC shardsage_graph PRIVATE hwy::hwy)
shardsage_component(comm PUBLIC shardsage_tensor PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
shardsage_component(sampler PUBLIC shardsage_graph shardsage_store shardsage_comm PRIVATE hwy::hwy)
shardsage_component(trainer PUBLIC shardsage_sampler shardsage_nn shardsage_ingest shardsage_partition
                    PRIVATE indicators::indicators)
shardsage_component(launch PUBLIC shardsage_trainer CLI11::CLI11)
target_compile_definitions(shardsage_launch PUBLIC CLI11_COMPILE)

include(cmake/versions.cmake)

add_library(shardsage::shardsage ALIAS shardsage_trainer)

add_executable(shardsage launch/main.cpp)
target_link_libraries(shardsage PRIVATE shardsage_launch shardsage_warnings)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
else()
  set_target_properties(shardsage shardsage_launch PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(SHARDSAGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  shardsage_programs(examples)
  shardsage_programs(bench)
  # As one target, since make builds the targets of a command line one after the other.
  add_custom_target(gpu_check_programs)
  add_dependencies(gpu_check_programs shardsage bench_profile_kernels comm_tests nn_tests sampler_tests trainer_tests)
endif()
