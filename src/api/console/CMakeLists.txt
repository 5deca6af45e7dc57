find_package(ZLIB REQUIRED)
dsec_folder(USES api/e2b http)
target_link_libraries(dsec_api_console PRIVATE ZLIB::ZLIB)

# It is built from a copy, so that the checkout's own node_modules can hold the tools for lint.
find_program(NODE_PROGRAM NAMES node nodejs REQUIRED)
find_program(NPM_PROGRAM npm REQUIRED)
set(from ${PROJECT_SOURCE_DIR}/console)
set(copy ${CMAKE_CURRENT_BINARY_DIR}/copy)
set(out ${PROJECT_BINARY_DIR}/embedded/console)
file(MAKE_DIRECTORY ${copy})

set(manifests ${from}/package.json ${from}/package-lock.json ${from}/.npmrc)
add_custom_command(
  OUTPUT installed
  DEPENDS ${manifests}
  COMMAND ${CMAKE_COMMAND} -E copy ${manifests} ${copy}
  COMMAND ${NPM_PROGRAM} ci --prefix ${copy} --ignore-scripts --omit=dev --prefer-offline --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch installed
  COMMENT "Fetching the console's libraries"
  VERBATIM)

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${from}/src/*)
# Changes when a source is removed.
file(CONFIGURE OUTPUT inputs.txt CONTENT "${inputs}" @ONLY)
set(settings ${from}/build.mjs ${from}/tsconfig.json)
add_custom_command(
  OUTPUT ${out}/index.html ${out}/console.js ${out}/console.css ${out}/icon.svg
  DEPENDS installed ${CMAKE_CURRENT_BINARY_DIR}/inputs.txt ${inputs} ${settings}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${copy}/src
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${from}/src ${copy}/src
  COMMAND ${CMAKE_COMMAND} -E copy ${settings} ${copy}
  COMMAND ${NODE_PROGRAM} ${copy}/build.mjs ${out}
  COMMENT "Building the console"
  VERBATIM)

dsec_embed(dsec_api_console ConsolePage ${out}/index.html)
dsec_embed(dsec_api_console ConsoleScript ${out}/console.js)
dsec_embed(dsec_api_console ConsoleStyle ${out}/console.css)
dsec_embed(dsec_api_console ConsoleIcon ${out}/icon.svg)
