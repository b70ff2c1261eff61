# For find_package(unspool): the targets unspool::unspool, which is shared, and unspool::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/unspool-targets.cmake)
