file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fuzz ${sources})
target_link_libraries(fuzz PRIVATE unspool_commands unspool_internals)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

# A finding's name begins with its target.
file(GLOB findings CONFIGURE_DEPENDS findings/*)
foreach(finding IN LISTS findings)
  get_filename_component(name ${finding} NAME)
  string(REGEX MATCH "^[a-z_]+" target ${name})
  add_test(NAME ${name} COMMAND fuzz --${target} -timeout=60 -malloc_limit_mb=1024 ${finding})
endforeach()
