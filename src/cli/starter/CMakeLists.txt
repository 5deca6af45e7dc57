dsec_folder(USES base)
dsec_embed(dsec_cli_starter DebianRootScript ${CMAKE_CURRENT_SOURCE_DIR}/debian_root.sh)

# The starter image is the one that the tests and the examples run on.
set(list ${PROJECT_SOURCE_DIR}/scripts/packages.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
file(STRINGS ${list} packages REGEX "^base ")
list(TRANSFORM packages REPLACE "^base +" "")
string(REGEX REPLACE "[ ;]+" "," packages "${packages}")
target_compile_definitions(dsec_cli_starter PRIVATE DSEC_STARTER_PACKAGES="${packages}")
