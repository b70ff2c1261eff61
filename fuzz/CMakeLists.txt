file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fuzz ${sources})
target_link_libraries(fuzz PRIVATE unspool_commands unspool_internals)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
