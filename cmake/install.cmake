# What is installed, and the Debian package of it all.
include(CMakePackageConfigHelpers)

install(TARGETS unspool_shared unspool_static EXPORT unspool
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(preloaded unspool_alloc unspool_crash)
  if(TARGET ${preloaded})
    install(TARGETS ${preloaded} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/unspool)
  endif()
endforeach()
install(DIRECTORY include/unspool TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN demo EXCLUDE PATTERN CMakeLists.txt EXCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/unspool)
install(EXPORT unspool NAMESPACE unspool:: DESTINATION ${package_folder} FILE unspool-targets.cmake)
write_basic_package_version_file(unspool-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/unspool-config.cmake ${PROJECT_BINARY_DIR}/unspool-config-version.cmake
        DESTINATION ${package_folder})

# Its paths count from the file itself, so that any prefix will do.
set(pkg_config_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH to_headers ${pkg_config_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM unspool_library_names PREPEND -l OUTPUT_VARIABLE private_flags)
list(JOIN private_flags " " private_flags)
configure_file(cmake/unspool.pc.in unspool.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/unspool.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(UNSPOOL_BUILD_PROGRAM)
  install(TARGETS unspool)
  if(UNSPOOL_WITH_SAMPLER)
    # The package has no script that enables it.
    install(FILES cli/commands/agent/unspool-agent.service DESTINATION lib/systemd/system)
  endif()
  install(FILES cli/completion/unspool.bash RENAME unspool
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES cli/completion/unspool.zsh RENAME _unspool
          DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
endif()

if(UNSPOOL_BUILD_PROGRAM AND (NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR))
  add_custom_command(OUTPUT man1/unspool.1 DEPENDS unspool cmake/man_pages.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DFOLDER=man1
                             "-DPROGRAM=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:unspool>"
                             -P ${PROJECT_SOURCE_DIR}/cmake/man_pages.cmake)
  add_custom_target(unspool_man_pages ALL DEPENDS man1/unspool.1)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/man1 TYPE MAN)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The unspool project" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "A profiler, a faster perf script and addr2line, and their C library with its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# CPack could write these two, but it would warn that the preloaded libraries have no soname.
set(control ${PROJECT_BINARY_DIR}/debian)
file(WRITE ${control}/shlibs "libunspool ${PROJECT_VERSION_MAJOR} unspool (>= ${PROJECT_VERSION})\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
# dpkg-shlibdeps does not see the libraries that are loaded at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libbpf1, libcurl4, libjansson4, libncursesw6")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libc6-dbg, libdebuginfod1")
include(CPack)
