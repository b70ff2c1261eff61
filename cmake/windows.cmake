# Builds for Windows on x86-64 with MinGW-w64, which has none of the outside libraries.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc)
foreach(feature ZLIB ZSTD XZ)
  set(UNSPOOL_WITH_${feature} OFF CACHE BOOL "")
endforeach()
