cmake_minimum_required(VERSION 3.21)
project(unspool VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Exact call stacks, with names and lines")

include(GNUInstallDirs)

option(UNSPOOL_BUILD_PROGRAM "Build the unspool program" ON)
option(UNSPOOL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(UNSPOOL_BUILD_TESTS "Build the tests, which need cmocka" OFF)
option(UNSPOOL_WERROR "Treat warnings as errors" OFF)

# Each of these becomes the option and the macro UNSPOOL_WITH_<NAME>.
set(unspool_features
    ELF MACHO PE WASM
    X86_64 AARCH64 X86 ARM
    ZLIB ZSTD XZ TRACEEVENT
    SELF SAMPLER)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wundef -Wvla $<$<BOOL:${UNSPOOL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

add_subdirectory(src)
if(UNSPOOL_BUILD_PROGRAM)
  add_subdirectory(cli)
endif()
if(UNSPOOL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(UNSPOOL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
