cmake_minimum_required(VERSION 3.18)
project(kernelkit LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE LTO ${sources})
# The CPU engine and the kernels that it runs share cpu/builtin/abi.h.
target_include_directories(_native PRIVATE native src/kernelkit/include)
target_compile_options(_native PRIVATE -Wall -Wextra $<$<PLATFORM_ID:Linux>:-fno-plt>)
target_link_libraries(_native PRIVATE Threads::Threads)
install(TARGETS _native LIBRARY DESTINATION kernelkit)

# For scripts/test_sanitized.sh. Neither sanitizer can follow frames on stacks that are switched and abandoned.
if(KERNELKIT_SANITIZER)
  target_compile_options(_native PRIVATE -fsanitize=${KERNELKIT_SANITIZER} -g -fno-omit-frame-pointer)
  target_link_options(_native PRIVATE -fsanitize=${KERNELKIT_SANITIZER})
  set_source_files_properties(native/cpu/runner.cpp native/cpu/scheduler.cpp native/cpu/signals.cpp
    native/sanitizer/checker.cpp PROPERTIES
    COMPILE_OPTIONS "--param=tsan-instrument-func-entry-exit=0;--param=asan-stack=0")
endif()
