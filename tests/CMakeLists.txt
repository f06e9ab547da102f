find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Optimising the tests themselves takes far longer than it saves.
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC shardsage_store GTest::gmock rapidcheck shardsage_warnings)

# The GoogleTest program COMPONENT_tests, run alone or, with RANKS, under mpirun at each of those counts.
function(shardsage_suite component)
  cmake_parse_arguments(suite "" "" "RANKS;LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${component}/*.cpp)
  add_executable(${component}_tests ${sources})
  set_target_properties(${component}_tests PROPERTIES UNITY_BUILD ON
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)
  target_link_libraries(${component}_tests PRIVATE shardsage_${component} test_support ${suite_LINK})
  if(NOT suite_RANKS)
    target_link_libraries(${component}_tests PRIVATE GTest::gtest_main)
    add_test(NAME ${component} COMMAND ${component}_tests)
    set_tests_properties(${component} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
    return()
  endif()
  target_link_libraries(${component}_tests PRIVATE test_mpi_main)
  foreach(ranks IN LISTS suite_RANKS)
    add_test(NAME ${component}_on_${ranks}_ranks
             COMMAND ${MPIEXEC_EXECUTABLE} -np ${ranks} --allow-run-as-root --oversubscribe
                     --mca pml ob1 --mca btl sm,self $<TARGET_FILE:${component}_tests>)
    set_tests_properties(${component}_on_${ranks}_ranks PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 TIMEOUT 600)
  endforeach()
endfunction()

add_library(test_mpi_main OBJECT mpi_main.cpp)
target_link_libraries(test_mpi_main PUBLIC shardsage_comm test_support)

file(GLOB simulated CONFIGURE_DEPENDS simulated/*.cpp)
add_library(test_devices OBJECT devices.cpp ${simulated})
set_target_properties(test_devices PROPERTIES UNITY_BUILD ON)
target_link_libraries(test_devices PUBLIC shardsage_comm test_support)

shardsage_suite(base)
shardsage_suite(store)
shardsage_suite(graph)
shardsage_suite(ingest)
shardsage_suite(partition)
shardsage_suite(comm RANKS 1 2 3 4 LINK test_devices)
shardsage_suite(sampler RANKS 1 2 3 4 LINK shardsage_partition shardsage_nn hwy::hwy test_devices)
shardsage_suite(nn LINK hwy::hwy test_devices)
shardsage_suite(trainer RANKS 1 2 3 4 LINK test_devices)
shardsage_suite(launch)

add_executable(rank_probe cli/rank_probe.cpp)
target_link_libraries(rank_probe PRIVATE shardsage_launch test_devices shardsage_warnings)
set_target_properties(rank_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/tests)

# All headers in one file, which fails to compile if two of them define the same name.
set(headers base io store ingest partition tensor graph nn comm sampler trainer launch)
list(TRANSFORM headers REPLACE ".+" "../\\0/*.h")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${headers})
list(FILTER headers EXCLUDE REGEX "-inl\\.h$|^io/arrow/")
list(TRANSFORM headers REPLACE ".+" "#include <shardsage/\\0>\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "${includes}")
add_library(all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_link_libraries(all_headers PRIVATE shardsage_launch MPI::MPI_CXX hwy::hwy)

# Compiled but not linked, so that CI checks them. fuzz/run.py links the first with libFuzzer.
add_library(fuzz_readers OBJECT fuzz/readers.cpp ../io/no_formats.cpp ../ingest/schema/no_yaml.cpp)
target_link_libraries(fuzz_readers PRIVATE shardsage_ingest test_support)
