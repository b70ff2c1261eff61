foreach(name list_samples print_profiles)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE unspool_shared)
endforeach()
