# The compiled module. pip runs this through scikit-build-core, and goes on without it if it fails.
cmake_minimum_required(VERSION 3.18)
project(mtkit LANGUAGES C CXX)  # C too, so that CC=false does without

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CSRC mtkit/native/csrc)
set(FLAGS -Wall -Wextra -Wconversion -Wno-sign-conversion -fno-math-errno)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${CSRC}/module.cpp ${CSRC}/training.cpp
                    ${CSRC}/search.cpp ${CSRC}/transformer.cpp ${CSRC}/machine.cpp)
target_compile_options(_core PRIVATE ${FLAGS})
target_link_libraries(_core PRIVATE Threads::Threads)

# One copy of the kernels for each instruction set.
function(add_kernels name)
  string(TOUPPER ${name} upper)
  add_library(${name} OBJECT ${CSRC}/kernels.cpp)
  target_compile_definitions(${name} PRIVATE MTKIT_ISA=${name} MTKIT_${upper})
  target_compile_options(${name} PRIVATE ${FLAGS} -ffp-contract=fast -fno-trapping-math ${ARGN})
  target_link_libraries(_core PRIVATE ${name})
endfunction()

add_kernels(plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mavx512bf16 HAS_BF16)  # only bf16.h uses it, after a check of the CPU
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma
              $<$<BOOL:${HAS_BF16}>:-mavx512bf16>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon -march=armv8.2-a+dotprod)
endif()

install(TARGETS _core DESTINATION mtkit/native)
