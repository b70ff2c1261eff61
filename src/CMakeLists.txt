file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)

add_library(unspool_objects OBJECT)
set_target_properties(unspool_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(unspool_objects PRIVATE . ../include)

# Tests of the library's insides link this, to see its private headers as it does.
add_library(unspool_internals INTERFACE)
target_include_directories(unspool_internals INTERFACE .)
target_compile_definitions(unspool_internals INTERFACE UNSPOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(unspool_objects PRIVATE unspool_internals)

foreach(feature IN LISTS unspool_features)
  option(UNSPOOL_WITH_${feature} "Support ${feature}" ON)
  target_compile_definitions(unspool_internals INTERFACE
                             UNSPOOL_WITH_${feature}=$<BOOL:${UNSPOOL_WITH_${feature}}>)
endforeach()

# A format or an architecture that is switched off takes its folder with it.
if(NOT UNSPOOL_WITH_ELF)
  list(FILTER sources EXCLUDE REGEX "^object/elf/")
endif()
if(NOT UNSPOOL_WITH_X86_64 AND NOT UNSPOOL_WITH_X86)
  list(FILTER sources EXCLUDE REGEX "^unwind/arch/x86/")
endif()
if(NOT UNSPOOL_WITH_AARCH64)
  list(FILTER sources EXCLUDE REGEX "^unwind/arch/aarch64/")
endif()
if(NOT UNSPOOL_WITH_ARM)
  list(FILTER sources EXCLUDE REGEX "^unwind/arch/arm/")
endif()
if(NOT UNSPOOL_WITH_SELF OR NOT UNSPOOL_WITH_ELF OR NOT CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  list(FILTER sources EXCLUDE REGEX "^capture/self/")
endif()
target_sources(unspool_objects PRIVATE ${sources})
# A backtrace begins in our own frames, and binding a function late takes kilobytes of stack.
target_compile_options(unspool_objects PRIVATE -fasynchronous-unwind-tables -fno-plt)

find_package(Threads REQUIRED)
set(libraries Threads::Threads ${CMAKE_DL_LIBS})
macro(use_library feature library header package)
  if(UNSPOOL_WITH_${feature})
    find_library(UNSPOOL_${feature}_LIBRARY ${library})
    find_path(UNSPOOL_${feature}_INCLUDE_DIR ${header})
    if(NOT UNSPOOL_${feature}_LIBRARY OR NOT UNSPOOL_${feature}_INCLUDE_DIR)
      message(FATAL_ERROR "Install ${package}, or configure with -DUNSPOOL_WITH_${feature}=OFF")
    endif()
    target_include_directories(unspool_objects SYSTEM PRIVATE ${UNSPOOL_${feature}_INCLUDE_DIR})
    list(APPEND libraries ${UNSPOOL_${feature}_LIBRARY})
  endif()
endmacro()
use_library(ZLIB deflate libdeflate.h libdeflate-dev)
use_library(ZSTD zstd zstd.h libzstd-dev)
use_library(XZ lzma lzma.h liblzma-dev)

add_library(unspool_shared SHARED $<TARGET_OBJECTS:unspool_objects>)
add_library(unspool_static STATIC $<TARGET_OBJECTS:unspool_objects>)
foreach(library unspool_shared unspool_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME unspool)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${libraries})
endforeach()
set_target_properties(unspool_shared PROPERTIES VERSION ${PROJECT_VERSION}
                                                SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(unspool_shared PRIVATE LINKER:-z,now
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/libunspool.map)

install(TARGETS unspool_shared unspool_static)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/unspool TYPE INCLUDE)
