if(UNSPOOL_WITH_ELF)
  add_executable(python_layout python_layout.c)
  target_link_libraries(python_layout PRIVATE unspool_static unspool_internals)
endif()
