find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)

# The end-to-end tests put these words, if there are any, before each program of this build.
string(REPLACE ";" " " emulator "${CMAKE_CROSSCOMPILING_EMULATOR}")
file(WRITE ${PROJECT_BINARY_DIR}/emulator "${emulator}")

# Each tests/*/*_test.c is a cmocka program.
file(GLOB unit_tests CONFIGURE_DEPENDS */*_test.c)
foreach(source IN LISTS unit_tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unspool_static unspool_internals ${CMOCKA_LIBRARY})
  target_include_directories(${name} PRIVATE helpers)
  target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 300)
endforeach()

# Each folder in tests/tools is a program that the end-to-end tests drive.
file(GLOB tools CONFIGURE_DEPENDS tools/*/CMakeLists.txt)
foreach(tool IN LISTS tools)
  get_filename_component(folder ${tool} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
