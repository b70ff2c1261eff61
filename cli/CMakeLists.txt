# libiberty is LGPL and static, so it goes into the program and stays out of libunspool.
find_library(UNSPOOL_IBERTY_LIBRARY iberty)
find_path(UNSPOOL_IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty)
if(NOT UNSPOOL_IBERTY_LIBRARY OR NOT UNSPOOL_IBERTY_INCLUDE_DIR)
  message(FATAL_ERROR "Install libiberty-dev, or configure with -DUNSPOOL_BUILD_PROGRAM=OFF")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c demangle/*.c)
if(NOT UNSPOOL_WITH_SAMPLER)
  list(FILTER sources EXCLUDE REGEX "/(record|record_options|child|draft)\\.c$")
endif()
if(NOT UNSPOOL_WITH_THREADS)
  list(FILTER sources EXCLUDE REGEX "/stack(_[a-z]+)?\\.c$")
endif()
list(FILTER sources EXCLUDE REGEX "/main\\.c$")

# The fuzzer links these too.
add_library(unspool_commands OBJECT ${sources})
target_compile_definitions(unspool_commands PUBLIC
                           UNSPOOL_WITH_SAMPLER=$<BOOL:${UNSPOOL_WITH_SAMPLER}>
                           UNSPOOL_WITH_THREADS=$<BOOL:${UNSPOOL_WITH_THREADS}>)
target_include_directories(unspool_commands PUBLIC .)
target_include_directories(unspool_commands SYSTEM PRIVATE ${UNSPOOL_IBERTY_INCLUDE_DIR})
target_link_libraries(unspool_commands PUBLIC unspool_static ${UNSPOOL_IBERTY_LIBRARY})

include(${PROJECT_SOURCE_DIR}/cmake/llvm_demangler.cmake)

add_executable(unspool main.c)
target_link_libraries(unspool PRIVATE unspool_commands)
set_target_properties(unspool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
