# The library that `record --alloc` preloads. It is loaded into others' programs, so it has its own
# copy of the in-process backtrace: with no sanitizer, no other library, and only what it calls.
file(GLOB_RECURSE preload_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     ${PROJECT_SOURCE_DIR}/src/*.c)
list(FILTER preload_sources INCLUDE REGEX
     "^(base|procfs|object|locate|unwind|jit|self|sampler/alloc/preload)/|/python/(versions|tracer)")
list(FILTER preload_sources EXCLUDE REGEX "/(windows|macho|compact|pe|pdata|pdb|wasm)/|^self/names")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)")
  set(preload_features AARCH64 ARM)
  list(FILTER preload_sources EXCLUDE REGEX "^unwind/arch/x86/")
else()
  set(preload_features X86_64 X86)
  list(FILTER preload_sources EXCLUDE REGEX "^unwind/arch/(aarch64|arm)/")
endif()
foreach(pattern IN LISTS unspool_left_out)
  list(FILTER preload_sources EXCLUDE REGEX ${pattern})
endforeach()
list(TRANSFORM preload_sources PREPEND ${PROJECT_SOURCE_DIR}/src/)

add_library(unspool_alloc MODULE ${preload_sources})
if(NOT UNSPOOL_BUILD_PROGRAM AND NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(unspool_alloc PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
set_target_properties(unspool_alloc PROPERTIES OUTPUT_NAME unspool-alloc
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Most of its sources are the library's too, and clang-tidy errs on a file that it is given twice.
set_target_properties(unspool_alloc PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(unspool_alloc PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                 ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(unspool_alloc PRIVATE UNSPOOL_VERSION="${PROJECT_VERSION}")
list(APPEND preload_features ELF SELF)
foreach(feature IN LISTS unspool_features)
  set(is_on 0)
  if(UNSPOOL_WITH_${feature} AND feature IN_LIST preload_features)
    set(is_on 1)
  endif()
  target_compile_definitions(unspool_alloc PRIVATE UNSPOOL_WITH_${feature}=${is_on})
endforeach()
target_compile_options(unspool_alloc PRIVATE -O2 -fno-sanitize=all -fasynchronous-unwind-tables
                       -fno-plt -ffunction-sections -fdata-sections)
set(preload_exports ${PROJECT_SOURCE_DIR}/cmake/libunspool-alloc.map)
target_link_options(unspool_alloc PRIVATE -fno-sanitize=all -static-libgcc
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=strerror
                    LINKER:--gc-sections,-z,now,-z,defs,--version-script=${preload_exports})
find_package(Threads REQUIRED)
target_link_libraries(unspool_alloc PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
