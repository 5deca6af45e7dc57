find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let a second checkout use the first one's cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# g++ 12 mistakes Asio's recycling of coroutine frames for a mismatch once it is inlined.
add_compile_options(-Wno-mismatched-new-delete)
# It takes every file that a unit includes for a header, and warns of its private types.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
