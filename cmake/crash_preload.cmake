# The library that installs the crash handler when it is preloaded. It loads libunspool, so that a
# program that has the handler already gets one report.
set(crash_folder ${PROJECT_SOURCE_DIR}/src/crash/linux)
add_library(unspool_crash MODULE ${crash_folder}/preload/start.c ${crash_folder}/signal_stack.c)
set_target_properties(unspool_crash PROPERTIES OUTPUT_NAME unspool-crash INSTALL_RPATH "$ORIGIN/.."
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                               EXPORT_COMPILE_COMMANDS OFF)
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(unspool_crash PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_include_directories(unspool_crash PRIVATE ${PROJECT_SOURCE_DIR}/src)
find_package(Threads REQUIRED)
target_link_libraries(unspool_crash PRIVATE unspool_shared Threads::Threads ${CMAKE_DL_LIBS})
