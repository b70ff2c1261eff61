# Builds for UNSPOOL_TARGET, a Debian triplet, with the libraries that scripts/setup fetches.
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${UNSPOOL_TARGET})
string(REPLACE i686 i386 multiarch ${UNSPOOL_TARGET})

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${UNSPOOL_TARGET}-gcc)
set(CMAKE_CXX_COMPILER ${UNSPOOL_TARGET}-g++)
set(CMAKE_LIBRARY_ARCHITECTURE ${multiarch})
# An x86-64 host runs x86 itself, which is as well: qemu 7.2 does not return from its signals soundly.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "i686")
  # With qemu's -L, "/" would be the target's folder, and paths are followed from there step by step.
  file(GLOB loader /usr/${UNSPOOL_TARGET}/lib/ld-linux*)
  set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--dynamic-linker=${loader})
  # The host may have a C library for the target too, which hangs with the target's loader.
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR} -E
                                    LD_LIBRARY_PATH=/usr/${UNSPOOL_TARGET}/lib)
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES UNSPOOL_TARGET)

get_filename_component(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR}/../build/tools/${multiarch}
                       ABSOLUTE)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(UNSPOOL_WITH_TRACEEVENT OFF CACHE BOOL "")
