# The sampler's BPF program. clang compiles it, whatever compiles the rest, and the library holds it.
include(CheckIncludeFile)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(bpf_target x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(bpf_target arm64)
endif()

if(bpf_target AND CMAKE_SIZEOF_VOID_P EQUAL 8 AND (UNSPOOL_WITH_BPF OR NOT DEFINED UNSPOOL_WITH_BPF))
  find_program(UNSPOOL_BPF_COMPILER NAMES clang clang-19 DOC "The clang that compiles BPF")
  # An answer of no is not kept, as the package may be installed before the next try.
  check_include_file(bpf/libbpf_version.h UNSPOOL_HAS_LIBBPF)
  if(UNSPOOL_BPF_COMPILER AND UNSPOOL_HAS_LIBBPF)
    set(can_build_bpf ON)
  else()
    unset(UNSPOOL_HAS_LIBBPF CACHE)
    message(WARNING "BPF is left out, so `record` will cut stacks at 64 KB and miss brief threads. "
                    "Install clang and libbpf-dev, or configure with -DUNSPOOL_WITH_BPF=OFF")
  endif()
endif()

# Adds the compiled program to the target, as the array us_bpf_program.
function(add_bpf_program target source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/sampler.bpf.o)
  list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${object}
    # BTF, which libbpf needs, comes only with -g. The instructions of v3 include atomic ones.
    COMMAND ${UNSPOOL_BPF_COMPILER} -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Wshadow
            "$<$<BOOL:${UNSPOOL_WERROR}>:-Werror>" -D__TARGET_ARCH_${bpf_target}
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
            -I${CMAKE_CURRENT_SOURCE_DIR} ${includes} -MD -MF ${object}.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  set(array ${CMAKE_CURRENT_BINARY_DIR}/bpf_program.c)
  add_custom_command(
    OUTPUT ${array}
    COMMAND ${CMAKE_COMMAND} -DNAME=us_bpf_program -DINPUT=${object} -DOUTPUT=${array}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${object} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${array})
endfunction()
