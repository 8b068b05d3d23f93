# cmmc_target_sources(<target> <file.cmm>...)
#
# Compiles the files together, and adds their object and the Cmm runtime to the target. The core, float ABI,
# optimisation level and -g come from the target's C flags, and so do its include folders and definitions. C code may
# include cmm_runtime.h, and a header that is named after the first file. CMMC_FLAGS holds further options.

cmake_minimum_required(VERSION 3.20)
find_program(CMMC cmmc REQUIRED DOC "The Cmm compiler")

function(cmmc_target_sources target first)
  get_filename_component(name "${first}" NAME_WE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.cmmc")
  set(sources)
  foreach(source IN ITEMS "${first}" ${ARGN})
    get_filename_component(source "${source}" ABSOLUTE)
    list(APPEND sources "${source}")
  endforeach()

  get_target_property(has_runtime ${target} CMMC_HAS_RUNTIME)
  if(NOT has_runtime)
    set_target_properties(${target} PROPERTIES CMMC_HAS_RUNTIME TRUE)
    _cmmc_write_flags(${target} "${folder}/flags")
    add_custom_command(
      OUTPUT "${folder}/libcmmrt.a" "${folder}/cmm_runtime.h"
      COMMAND "${CMMC}" runtime "@${folder}/flags" -o "${folder}"
      DEPENDS "${CMMC}" "${folder}/flags"
      COMMENT "Building the Cmm runtime"
      VERBATIM)
    target_sources(${target} PRIVATE "${folder}/cmm_runtime.h")
    target_include_directories(${target} PRIVATE "${folder}")
    # As properties, since target_link_libraries demands one style of all its calls.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES "${folder}/libcmmrt.a")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:${folder}/libcmmrt.a>")
  endif()

  set(stem "${folder}/${name}")
  add_custom_command(
    OUTPUT "${stem}.o" "${stem}.h"
    COMMAND "${CMMC}" -c "@${folder}/flags" ${CMMC_FLAGS} ${sources} -o "${stem}.o" --header "${stem}.h" -MD
    DEPENDS "${CMMC}" "${folder}/flags" ${sources}
    DEPFILE "${stem}.d"
    COMMENT "Building Cmm object ${name}.o"
    VERBATIM)
  target_sources(${target} PRIVATE "${stem}.o" "${stem}.h")
endfunction()

# The flags go through a file, because only file(GENERATE) can ask what a target's flags are for C.
function(_cmmc_write_flags target file)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}")
  set(understood "^-(mcpu=.+|mfloat-abi=.+|mfpu=.+|m(no-)?unaligned-access|O[0123sgz]?|g[0123]?|[DI].+)$")
  list(FILTER flags INCLUDE REGEX "${understood}")
  list(JOIN flags "' '" flags)
  set(options "$<FILTER:$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>,INCLUDE,${understood}>")
  set(includes "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  file(GENERATE OUTPUT "${file}" CONTENT "'${flags}'
'$<JOIN:${options},' '>'
$<$<BOOL:${includes}>:'-I$<JOIN:${includes},' '-I>'>
$<$<BOOL:${definitions}>:'-D$<JOIN:${definitions},' '-D>'>
" CONDITION "$<COMPILE_LANGUAGE:C>")
endfunction()
