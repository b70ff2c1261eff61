# Adds LLVM's demangler to the program. It is all in headers, which suit every architecture.
option(UNSPOOL_WITH_LLVM_DEMANGLER "Demangle the C++ that libiberty does not know" ON)

set(has_llvm_demangler OFF)
if(UNSPOOL_WITH_LLVM_DEMANGLER)
  # The headers are not a stable interface, so only the versions that we have tried are sought.
  find_path(UNSPOOL_LLVM_INCLUDE_DIR llvm/Demangle/ItaniumDemangle.h
            PATHS /usr/include/llvm-22 /usr/include/llvm-19 NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(UNSPOOL_LLVM_INCLUDE_DIR)
    set(has_llvm_demangler ON)
  else()
    message(WARNING "Some names of C++20 will stay mangled. Install llvm-19-dev, or configure with "
                    "-DUNSPOOL_WITH_LLVM_DEMANGLER=OFF")
  endif()
endif()
target_compile_definitions(unspool_commands PRIVATE
                           UNSPOOL_WITH_LLVM_DEMANGLER=$<BOOL:${has_llvm_demangler}>)

if(has_llvm_demangler)
  enable_language(CXX)
  # Programs that link it stay C programs, which start without loading libstdc++.
  set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
  set(CMAKE_CXX_LINKER_PREFERENCE_PROPAGATES OFF)
  add_library(unspool_llvm_demangler STATIC demangle/llvm.cpp)
  target_include_directories(unspool_llvm_demangler SYSTEM PRIVATE ${UNSPOOL_LLVM_INCLUDE_DIR})
  set_target_properties(unspool_llvm_demangler PROPERTIES CXX_STANDARD 17
                                                          CXX_VISIBILITY_PRESET hidden)
  target_compile_options(unspool_llvm_demangler PRIVATE -fno-exceptions -fno-rtti)
  target_compile_definitions(unspool_llvm_demangler PRIVATE NDEBUG)
  # An optimised build takes only operator delete from it.
  target_link_libraries(unspool_llvm_demangler PRIVATE -l:libstdc++.a)
  target_link_libraries(unspool_commands PUBLIC unspool_llvm_demangler)
endif()
