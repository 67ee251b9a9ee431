# The library `gpuforest`, and the program `label`. include/gpuforest.h describes the interface.
cmake_minimum_required(VERSION 3.16)
project(gpuforest LANGUAGES CXX)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(is_top_level ON)
else()
    set(is_top_level OFF)
endif()
option(GPUFOREST_BUILD_PROGRAM "Build the program `label`" ${is_top_level})
set(GPUFOREST_OPTIMISATION "-O3" CACHE STRING "For the library in every build type, since it is slow without")

find_package(Threads REQUIRED)
set(warnings -Wall -Wextra -Wpedantic -Wshadow)

add_library(gpuforest
    src/appearance.cpp
    src/gpuforest.cpp
    src/labeller.cpp
    src/model.cpp
    src/planes.cpp
    src/refiner.cpp
    src/walker.cpp
    src/workers.cpp
)
add_library(gpuforest::gpuforest ALIAS gpuforest)
target_include_directories(gpuforest PUBLIC include)
target_compile_features(gpuforest PRIVATE cxx_std_17)
target_link_libraries(gpuforest PRIVATE Threads::Threads)
set_target_properties(gpuforest PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_options(gpuforest PRIVATE
    ${warnings}
    ${GPUFOREST_OPTIMISATION}
    -fno-fast-math -ffp-contract=off  # either would round differently from Python
    -fno-math-errno -fno-trapping-math  # these change no result, and let loops become vector code
)

if(GPUFOREST_BUILD_PROGRAM)
    add_executable(label label.cpp)
    target_compile_features(label PRIVATE cxx_std_17)
    target_compile_options(label PRIVATE ${warnings})
    target_link_libraries(label PRIVATE gpuforest)
endif()
