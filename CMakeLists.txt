cmake_minimum_required(VERSION 3.21)
project(unspool VERSION 1.1.0 LANGUAGES C
        DESCRIPTION "Exact call stacks, with names and lines")

include(CMakeDependentOption)
include(GNUInstallDirs)

option(UNSPOOL_BUILD_TESTS "Build the tests, which need cmocka" OFF)
option(UNSPOOL_BUILD_FUZZER "Build the fuzz targets, which need clang" OFF)
option(UNSPOOL_WERROR "Treat warnings as errors" OFF)

include(cmake/features.cmake)
cmake_dependent_option(UNSPOOL_BUILD_PROGRAM "Build the unspool program" ${PROJECT_IS_TOP_LEVEL}
                       "UNSPOOL_WITH_RECORDING;on_linux" OFF)
cmake_dependent_option(UNSPOOL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL}
                       on_linux OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    -Wundef -Wvla $<$<BOOL:${UNSPOOL_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# On x86, gcc notes at each 64-bit atomic that its alignment once changed. None is in the API.
add_compile_options(-Wno-psabi)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 $<$<PLATFORM_ID:Windows>:WIN32_LEAN_AND_MEAN>)

add_subdirectory(src)
if(UNSPOOL_WITH_SAMPLER AND UNSPOOL_WITH_SELF)
  include(cmake/preload.cmake)
endif()
if(UNSPOOL_WITH_SELF AND on_linux)
  include(cmake/crash_preload.cmake)
endif()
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
if(UNSPOOL_BUILD_FUZZER)
  add_subdirectory(fuzz)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
