# For `./dev sanitize`. A static program cannot take a sanitizer's runtime, so an `address` or a
# `thread` build embeds those of a `trap` build, where undefined behaviour is an illegal instruction.
set(DSEC_SANITIZE "" CACHE STRING "address, thread or trap")
set(DSEC_STATIC_PROGRAMS "" CACHE PATH "A folder of static programs to embed, in place of this build's")

set(undefined -fsanitize=undefined,float-cast-overflow)
if(DSEC_SANITIZE STREQUAL address)
  # The checks on every pointer take half as long again to compile, and ASan sees most of what they do.
  set(sanitize -fsanitize=address ${undefined} -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
  # As shared libraries, the two do not agree on where reports go.
  set(runtime -static-libasan -static-libubsan)
elseif(DSEC_SANITIZE STREQUAL thread)
  set(sanitize -fsanitize=thread)
elseif(DSEC_SANITIZE STREQUAL trap)
  add_compile_options(${undefined} -fsanitize-undefined-trap-on-error)
elseif(DSEC_SANITIZE)
  message(FATAL_ERROR "DSEC_SANITIZE is address, thread or trap, not '${DSEC_SANITIZE}'")
endif()

# Reports go outside the checkout, which a process that has given up root may not reach.
string(MD5 build_id ${PROJECT_BINARY_DIR})
string(SUBSTRING ${build_id} 0 12 build_id)
set(DSEC_REPORTS /var/tmp/dsec-reports-${build_id} CACHE INTERNAL "")

add_library(dsec_sanitizer_hooks STATIC EXCLUDE_FROM_ALL tests/sanitizer_hooks.cc)
target_compile_definitions(dsec_sanitizer_hooks PRIVATE DSEC_REPORTS="${DSEC_REPORTS}")

if(DSEC_SANITIZE)
  # Instrumented code draws false warnings.
  add_compile_options(-w)
endif()
if(sanitize)
  # A module is preloaded into programs that have no runtime.
  set(wanted $<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>>)
  add_compile_options("$<${wanted}:${sanitize}>")
  add_link_options("$<${wanted}:${sanitize};${runtime};LINKER:--wrap=_Exit,-u,__wrap__Exit>")
  link_libraries(dsec_sanitizer_hooks)
  # Memory that Asio keeps for its next coroutine would never count as freed.
  add_compile_definitions(BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING)
endif()
