cmake_minimum_required(VERSION 3.20)
project(whyoom LANGUAGES C)

option(WHYOOM_WERROR "Treat warnings as errors" OFF)
set(WHYOOM_SANITIZE "" CACHE STRING "Build the C tests, under these sanitizers, instead of the modules")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "whyoom runs on Linux with glibc only.")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-fno-plt -Wall -Wextra -Wshadow $<$<BOOL:${WHYOOM_WERROR}>:-Werror>)
include_directories(src)

if(WHYOOM_SANITIZE)
  add_compile_options(-g -O1 -fsanitize=${WHYOOM_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${WHYOOM_SANITIZE})
endif()

# The hooks call many small functions in other files.
if(NOT WHYOOM_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()

# One static library per folder, linked to the folders that it may use.
function(layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

layer(base m)
layer(recording base)
layer(analysis recording)
layer(ledger analysis recording)
layer(allocator analysis)
layer(explain allocator)
layer(fit allocator recording)
layer(diff base)
layer(engine analysis recording)
# A damaged recording may hold any figures. Sums of them are then wrong, but not undefined.
target_compile_options(engine PRIVATE -fwrapv)

if(WHYOOM_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
  return()
elseif(WHYOOM_SANITIZE)
  enable_testing()
  add_subdirectory(tests/c)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# A Python extension module, from src/binding/<name>.c.
function(extension name)
  python_add_library(_${name} MODULE WITH_SOABI src/binding/${name}.c)
  target_link_libraries(_${name} PRIVATE ${ARGN})
  install(TARGETS _${name} DESTINATION whyoom)
endfunction()

layer(probe ledger analysis recording Python::Module ${CMAKE_DL_LIBS} pthread)
# PyTorch's C++ exceptions unwind through the hooks.
target_compile_options(probe PRIVATE -fexceptions)

extension(probe probe)
extension(engine engine)
extension(allocator explain)
extension(fit fit)
extension(diff diff)

# The program that contains a trial run.
file(GLOB sandbox_sources CONFIGURE_DEPENDS src/sandbox/*.c)
add_executable(whyoom-sandbox ${sandbox_sources})
target_link_libraries(whyoom-sandbox PRIVATE base)
install(TARGETS whyoom-sandbox DESTINATION whyoom)

# The program with which `whyoom attach` gets into a running Python.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  file(GLOB injector_sources CONFIGURE_DEPENDS src/injector/*.c)
  add_executable(whyoom-inject ${injector_sources})
  # Link-time optimization could part the assembly from the code that reads it.
  set_source_files_properties(src/injector/payload.c PROPERTIES COMPILE_OPTIONS -fno-lto)
  target_link_libraries(whyoom-inject PRIVATE base)
  install(TARGETS whyoom-inject DESTINATION whyoom)
endif()

# The simulated GPU is not a Python module: it is preloaded into the user's processes.
file(GLOB simulator_sources CONFIGURE_DEPENDS src/simulator/*.c)
add_library(_simulator MODULE ${simulator_sources})
set_target_properties(_simulator PROPERTIES PREFIX "")
target_link_libraries(_simulator PRIVATE base ${CMAKE_DL_LIBS} pthread)
target_link_options(_simulator PRIVATE -Wl,-Bsymbolic -Wl,--as-needed -Wl,--no-undefined)
install(TARGETS _simulator DESTINATION whyoom)
