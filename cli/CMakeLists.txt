# libiberty is LGPL and static, so it goes into the program and stays out of libunspool.
find_library(UNSPOOL_IBERTY_LIBRARY iberty)
find_path(UNSPOOL_IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty)
if(NOT UNSPOOL_IBERTY_LIBRARY OR NOT UNSPOOL_IBERTY_INCLUDE_DIR)
  message(FATAL_ERROR "Install libiberty-dev, or configure with -DUNSPOOL_BUILD_PROGRAM=OFF")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources main.c)
if(NOT UNSPOOL_WITH_SAMPLER)
  list(FILTER sources EXCLUDE REGEX "^(sampling|commands/(agent|record|top))/")
endif()
if(NOT UNSPOOL_WITH_THREADS)
  list(FILTER sources EXCLUDE REGEX "^commands/stack/")
endif()

# The fuzzer links these too.
add_library(unspool_commands OBJECT ${sources})
target_compile_definitions(unspool_commands PUBLIC
                           UNSPOOL_WITH_SAMPLER=$<BOOL:${UNSPOOL_WITH_SAMPLER}>
                           UNSPOOL_WITH_THREADS=$<BOOL:${UNSPOOL_WITH_THREADS}>)
# The path to the preloaded library is relative to the program, so that any prefix will do.
file(RELATIVE_PATH to_preload ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/unspool)
set_source_files_properties(commands/record/alloc.c PROPERTIES
                            COMPILE_DEFINITIONS UNSPOOL_TO_PRELOAD_FOLDER="${to_preload}")
target_compile_options(unspool_commands PRIVATE -Wno-overlength-strings) # A command's help is long.
target_include_directories(unspool_commands PUBLIC .)
target_include_directories(unspool_commands SYSTEM PRIVATE ${UNSPOOL_IBERTY_INCLUDE_DIR})
target_link_libraries(unspool_commands PUBLIC unspool_static ${UNSPOOL_IBERTY_LIBRARY})

include(${PROJECT_SOURCE_DIR}/cmake/llvm_demangler.cmake)

# The program loads these libraries when it needs them, so building takes only a header of each.
include(CheckSymbolExists)
function(find_loaded_library name symbol header package loss)
  if(NOT UNSPOOL_WITH_${name})
    return()
  endif()
  check_symbol_exists(${symbol} ${header} UNSPOOL_HAS_${name}_HEADER)
  set(has_${name} ${UNSPOOL_HAS_${name}_HEADER} PARENT_SCOPE)
  if(NOT UNSPOOL_HAS_${name}_HEADER AND NOT CMAKE_CROSSCOMPILING)
    # An answer of no is not kept, as the package may be installed before the next try.
    unset(UNSPOOL_HAS_${name}_HEADER CACHE)
    message(WARNING "${loss}. Install ${package}, or configure with -DUNSPOOL_WITH_${name}=OFF")
  endif()
endfunction()

option(UNSPOOL_WITH_NCURSES "Give top a screen, and not only snapshots" ON)
if(UNSPOOL_WITH_SAMPLER)
  find_loaded_library(NCURSES NCURSES_VERSION curses.h libncurses-dev "top will have no screen")
endif()
set_source_files_properties(commands/top/terminal.c PROPERTIES COMPILE_DEFINITIONS
                            UNSPOOL_WITH_NCURSES=$<BOOL:${has_NCURSES}>)

option(UNSPOOL_WITH_CURL "Let the program use HTTP when it is asked to" ON)
find_loaded_library(CURL CURLU_NON_SUPPORT_SCHEME curl/curl.h libcurl4-openssl-dev
                    "The program will have no HTTP")
target_compile_definitions(unspool_commands PUBLIC UNSPOOL_WITH_CURL=$<BOOL:${has_CURL}>)

add_executable(unspool main.c)
target_link_libraries(unspool PRIVATE unspool_commands)
set_target_properties(unspool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
