# Finds files below this directory, but none in a directory named after the other architecture.
function(kvmcore_glob result pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${pattern})
  list(FILTER files EXCLUDE REGEX "/${kvmcore_other_arch}/")
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# With CMAKE_UNITY_BUILD, compiles the target's files below each subdirectory as one.
function(kvmcore_unite_by_directory target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    string(REGEX MATCH "^[^/]+/" directory ${source})
    string(MAKE_C_IDENTIFIER "in_${directory}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()
