# C firmware whose superloop runs Cmm threads. Build it with
#   cmake -B build --toolchain toolchain.cmake && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(firmware C)
include(cmmc.cmake)

set(board "${CMAKE_CURRENT_SOURCE_DIR}/../board")
add_executable(firmware.elf main.c "${board}/startup.c")
target_include_directories(firmware.elf PRIVATE "${board}")
target_compile_definitions(firmware.elf PRIVATE BLINKS=3)
target_compile_options(firmware.elf PRIVATE -mfloat-abi=hard $<$<COMPILE_LANGUAGE:C>:-Wall -Werror>)
target_link_options(firmware.elf PRIVATE
  -mfloat-abi=hard -nostartfiles --specs=nano.specs -T "${board}/mps2.ld" -Wl,--gc-sections)

cmmc_target_sources(firmware.elf blink.cmm)
