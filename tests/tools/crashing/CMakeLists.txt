if(UNSPOOL_WITH_SELF)
  add_executable(crashing crashing.c callbacks.c earlier_handlers.c kinds.c neighbours.c outputs.c
                          overflows.c resources.c)
  target_link_libraries(crashing PRIVATE unspool_shared ${CMAKE_DL_LIBS})
  target_compile_options(crashing PRIVATE -fno-optimize-sibling-calls -fasynchronous-unwind-tables)
  add_library(crashing_plugin MODULE plugin.c)
  target_compile_options(crashing_plugin PRIVATE -fasynchronous-unwind-tables)
endif()
