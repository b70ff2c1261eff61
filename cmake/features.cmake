# What can be switched off. Each feature is the option and the macro UNSPOOL_WITH_<NAME>.
string(REGEX MATCH "Linux|Android" on_linux ${CMAKE_SYSTEM_NAME})

# The feature is off unless all that it NEEDS holds. Then the sources that match SOURCES are left out.
macro(feature name)
  cmake_parse_arguments(feature "" SOURCES NEEDS ${ARGN})
  cmake_dependent_option(UNSPOOL_WITH_${name} "Support ${name}" ON "${feature_NEEDS}" OFF)
  list(APPEND unspool_features ${name})
  if(NOT UNSPOOL_WITH_${name})
    list(APPEND unspool_left_out ${feature_SOURCES})
  endif()
endmacro()

feature(ELF SOURCES "^object/elf/")
feature(MACHO SOURCES "/(macho|compact)/")
feature(PE SOURCES "/(pe|pdata|pdb)/")
feature(WASM SOURCES "/wasm/")

feature(X86_64)
feature(X86)
feature(AARCH64 SOURCES "^unwind/arch/aarch64/")
feature(ARM SOURCES "^unwind/arch/arm/")
if(NOT UNSPOOL_WITH_X86_64 AND NOT UNSPOOL_WITH_X86)
  list(APPEND unspool_left_out "^unwind/arch/x86/")
endif()

feature(RECORDING NEEDS UNIX SOURCES "^(perf|profile|export|recording)/")
feature(SAMPLER NEEDS on_linux UNSPOOL_WITH_RECORDING UNSPOOL_WITH_ELF SOURCES "^sampler/")
if(UNSPOOL_WITH_SAMPLER)
  include(${CMAKE_CURRENT_LIST_DIR}/bpf.cmake)
endif()
feature(BPF NEEDS UNSPOOL_WITH_SAMPLER can_build_bpf SOURCES "^sampler/bpf/")
if((on_linux AND UNSPOOL_WITH_ELF)
   OR (WIN32 AND UNSPOOL_WITH_PE AND CMAKE_SYSTEM_PROCESSOR MATCHES "AMD64|x86_64"
       AND CMAKE_SIZEOF_VOID_P EQUAL 8))
  set(can_read_itself ON)
endif()
feature(SELF NEEDS can_read_itself SOURCES "^self/")
feature(THREADS NEEDS UNSPOOL_WITH_ELF SOURCES "^threads/")

feature(ZLIB)
feature(ZSTD)
feature(XZ)
feature(TRACEEVENT NEEDS on_linux UNSPOOL_WITH_RECORDING SOURCES "/linux/tracepoint")

# A folder that is named after a kind of system is built only for that.
if(WIN32)
  list(APPEND unspool_left_out "/posix/")
else()
  list(APPEND unspool_left_out "/windows/")
endif()
if(NOT on_linux)
  list(APPEND unspool_left_out "/linux/")
endif()
