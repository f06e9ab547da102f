#!/usr/bin/env bash
# Runs the tests on a build with sanitizers, and fails if any process of any job made a report.
# usage: sanitize.sh address|thread PREFIX BUILD
set -euo pipefail
reports=$3/reports
rm -rf "$reports"
mkdir "$reports"

# Open MPI and LibTorch keep memory to the end on purpose.
export ASAN_OPTIONS="log_path=$reports/address detect_leaks=0 allocator_may_return_null=1"
export UBSAN_OPTIONS="log_path=$reports/undefined print_stacktrace=1"
export TSAN_OPTIONS="log_path=$reports/thread ignore_noninstrumented_modules=1 allocator_may_return_null=1"
# Archer tells ThreadSanitizer how OpenMP orders its threads. conda-forge gives it this name.
[[ $1 == thread ]] && export OMP_TOOL_LIBRARIES=$2/lib/libarcher.so.bak
# Open MPI would write over the sanitizers' own mmap and munmap.
export OMPI_MCA_memory=^patcher
# PMIx would share memory at an address that ThreadSanitizer has taken.
export PMIX_MCA_gds=hash
export SHARDSAGE_BUILD=$3

status=0
ctest --test-dir "$3" --output-on-failure || status=1
pytest || status=1
if grep -rE '^SUMMARY|runtime error' "$reports"; then status=1; fi
exit $status
