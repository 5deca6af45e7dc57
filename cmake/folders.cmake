option(DSEC_UNITS "Compile several files of a folder at once, which parses their headers once" ON)

# Replaces the list `variable`, of files of `folder`, by a few files that include them. CMake's own
# unity files name absolute paths, and so would not be shared through ccache.
function(dsec_join variable folder)
  list(LENGTH ${variable} files)
  if(NOT DSEC_UNITS OR files LESS 2)
    return()
  endif()
  math(EXPR count "(${files} + 11) / 12")
  set(units)
  foreach(file IN LISTS ${variable})
    cmake_path(GET file FILENAME file)
    # By name, so that a new file changes only the unit that it joins.
    string(MD5 hash ${file})
    string(SUBSTRING ${hash} 0 6 hash)
    math(EXPR number "0x${hash} % ${count}")
    string(APPEND text_${number} "#include \"${folder}/${file}\"\n")
    list(APPEND units ${number})
  endforeach()
  list(REMOVE_DUPLICATES units)
  set(joined)
  foreach(number IN LISTS units)
    file(CONFIGURE OUTPUT ${variable}_${number}.cc CONTENT "${text_${number}}")
    list(APPEND joined ${CMAKE_CURRENT_BINARY_DIR}/${variable}_${number}.cc)
  endforeach()
  set(${variable} ${joined} PARENT_SCOPE)
endfunction()

# dsec_folder([IN_PIECES] [APART file...] [USES folder...] [LIBS library...] [TEST_USES folder...])
#
# Makes the current folder the library dsec_<path>, and its *_test.cc files one test program.
# main.cc is left to the caller. Each library exports an include directory that holds its own folder
# alone, so including a folder that is not reached through USES does not compile.
#
# Files are compiled together, so their private names must differ. IN_PIECES keeps all apart, for a
# folder of which a static program takes only a part, and APART keeps the named ones apart.
function(dsec_folder)
  cmake_parse_arguments(ARG "IN_PIECES" "" "APART;USES;LIBS;TEST_USES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE "/" "_" name "dsec/${folder}")
  foreach(list ARG_USES ARG_TEST_USES)
    list(TRANSFORM ${list} REPLACE "/" "_")
    list(TRANSFORM ${list} PREPEND dsec_)
  endforeach()

  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${folder} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  list(TRANSFORM ARG_APART PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources ${ARG_APART} "")
  if(NOT ARG_IN_PIECES)
    dsec_join(sources ${folder})
  endif()
  dsec_join(tests ${folder})

  add_library(${name} STATIC ${sources} ${ARG_APART})
  target_include_directories(${name} PUBLIC ${include_root})
  target_link_libraries(${name} PUBLIC ${ARG_USES} ${ARG_LIBS})

  if(tests AND NOT BUILD_TESTING)
    # Never built. It is there for the folders that give it options.
    add_executable(${name}_test EXCLUDE_FROM_ALL ${tests})
  elseif(tests)
    add_executable(${name}_test ${tests})
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE ${name} ${ARG_TEST_USES} GTest::gmock_main)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()

# dsec_embed(target symbol file [DEPENDS target])
#
# Adds `std::string_view dsec::<symbol>()`, the bytes of a file, to a library.
function(dsec_embed target symbol file)
  cmake_parse_arguments(ARG "" "DEPENDS" "" ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embed_${symbol}.cc)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embed.cc.in ${source} @ONLY)
  # ccache sees .incbin in the source and does not cache it.
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
  if(ARG_DEPENDS)
    add_dependencies(${target} ${ARG_DEPENDS})
  endif()
endfunction()

add_custom_target(static-programs)

# dsec_static_program(name FOLDERS target... [LIBS archive...])
#
# Links the folder's main.cc statically. It takes the folders' archives without the shared libraries
# behind them, so using code that needs one (logging, fmt, hashing) fails to link.
function(dsec_static_program name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;LIBS" ${ARGN})
  if(DSEC_STATIC_PROGRAMS)
    set(copy ${PROJECT_BINARY_DIR}/embedded/${name})
    add_custom_command(OUTPUT ${copy} DEPENDS ${DSEC_STATIC_PROGRAMS}/${name}
                       COMMAND ${CMAKE_COMMAND} -E copy ${DSEC_STATIC_PROGRAMS}/${name} ${copy})
    add_custom_target(${name} DEPENDS ${copy})
    return()
  endif()
  add_executable(${name} main.cc)
  foreach(folder IN LISTS ARG_FOLDERS)
    target_include_directories(${name} PRIVATE ${PROJECT_BINARY_DIR}/include/${folder})
    target_link_libraries(${name} PRIVATE $<TARGET_FILE:${folder}>)
    add_dependencies(${name} ${folder})
  endforeach()
  target_link_libraries(${name} PRIVATE ${ARG_LIBS})
  target_link_options(${name} PRIVATE -static-pie -Wl,--gc-sections $<$<NOT:$<BOOL:${DSEC_SANITIZE}>>:-s>)
  # Where templates are not inlined, mold takes them from any member of an archive, with all that it needs.
  target_link_options(${name} PRIVATE $<$<NOT:$<CONFIG:Release>>:-fuse-ld=bfd>)
  add_dependencies(static-programs ${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/embedded)
endfunction()
