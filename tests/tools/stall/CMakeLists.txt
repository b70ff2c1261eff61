if(UNSPOOL_WITH_SAMPLER)
  add_executable(stall stall.c)
  target_link_libraries(stall PRIVATE unspool_static)
endif()
