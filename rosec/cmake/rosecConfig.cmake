# find_package(rosec), with -Drosec_DIR=$(rosec --cmake-dir), gives:
#
#   rosec_add_model(NAME MODEL FILE [TARGET fortran|llvm|c|mcu] [OPTIONS FLAG...] [DEPENDS FILE...])
#
# It compiles the model into the library NAME::NAME. A build does so again once the model, the
# options or one of DEPENDS has changed, such as a file of external data.

find_program(ROSEC_EXECUTABLE rosec REQUIRED)

function(rosec_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;TARGET" "OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: rosec_add_model(NAME MODEL FILE [TARGET T] [OPTIONS ...] [DEPENDS ...])")
  endif()
  if(NOT arg_TARGET)
    set(arg_TARGET fortran)
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/rosec/${name}")
  set(command "${ROSEC_EXECUTABLE}" "${arg_MODEL}" "--target=${arg_TARGET}" "--name=${name}"
    -o "${folder}/source" ${arg_OPTIONS})

  # The options decide which files there are, so rosec runs while CMake configures.
  set(wanted "${command}")
  foreach(input IN LISTS arg_MODEL arg_DEPENDS ROSEC_EXECUTABLE)
    get_filename_component(input "${input}" ABSOLUTE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${input}")
    file(SHA256 "${input}" hash)
    string(APPEND wanted " ${hash}")
  endforeach()
  set(compiled "")
  if(EXISTS "${folder}/stamp")
    file(READ "${folder}/stamp" compiled)
  endif()
  if(NOT compiled STREQUAL wanted)
    execute_process(COMMAND ${command} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      RESULT_VARIABLE status ERROR_VARIABLE messages)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "rosec could not compile ${arg_MODEL}:\n${messages}")
    endif()
    string(STRIP "${messages}" messages)
    message(STATUS "rosec: ${messages}")
    file(WRITE "${folder}/stamp" "${wanted}")
  endif()
  if(arg_TARGET STREQUAL "mcu")
    # Not by the folder's CMakeLists.txt, which inside an ESP-IDF component would register another.
    add_library(${name} STATIC "${folder}/source/${name}.c")
    if(EXISTS "${folder}/source/${name}_self_test.c")
      target_sources(${name} PRIVATE "${folder}/source/${name}_self_test.c")
    endif()
    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    if(NOT "C" IN_LIST languages)
      get_target_property(sources ${name} SOURCES)
      set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
    endif()
    add_library(${name}::${name} ALIAS ${name})
    target_include_directories(${name} INTERFACE "${folder}/source")
    target_link_libraries(${name} INTERFACE -lm)
  else()
    add_subdirectory("${folder}/source" "${folder}/build")
  endif()
endfunction()
