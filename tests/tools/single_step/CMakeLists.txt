if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_executable(single_step ptrace.c judge.c)
  target_link_libraries(single_step PRIVATE unspool_static unspool_internals)
endif()
