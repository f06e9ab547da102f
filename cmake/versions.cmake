# What the program knows of its own build.
set_property(SOURCE comm/runtime/environment.cpp PROPERTY COMPILE_DEFINITIONS
             SHARDSAGE_VERSION="${PROJECT_VERSION}" SHARDSAGE_MPIRUN="${MPIEXEC_EXECUTABLE}")

file(STRINGS ${metis_INCLUDE_DIR}/metis.h metis_VERSION REGEX "define METIS_VER_")
string(REGEX MATCHALL "[0-9]+" metis_VERSION "${metis_VERSION}")
list(JOIN metis_VERSION . metis_VERSION)
set_property(SOURCE launch/version.cpp PROPERTY COMPILE_DEFINITIONS
             SHARDSAGE_METIS="${metis_VERSION}" SHARDSAGE_ARROW="${Arrow_VERSION}"
             SHARDSAGE_HIGHWAY="${hwy_VERSION}"
             SHARDSAGE_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
