# libiberty is LGPL and static, so it goes into the program and stays out of libunspool.
find_library(UNSPOOL_IBERTY_LIBRARY iberty)
find_path(UNSPOOL_IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty)
if(NOT UNSPOOL_IBERTY_LIBRARY OR NOT UNSPOOL_IBERTY_INCLUDE_DIR)
  message(FATAL_ERROR "Install libiberty-dev, or configure with -DUNSPOOL_BUILD_PROGRAM=OFF")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(unspool ${sources})
target_include_directories(unspool SYSTEM PRIVATE ${UNSPOOL_IBERTY_INCLUDE_DIR})
target_link_libraries(unspool PRIVATE unspool_static ${UNSPOOL_IBERTY_LIBRARY})
set_target_properties(unspool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS unspool)
