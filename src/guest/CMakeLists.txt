dsec_folder(IN_PIECES USES base wire)
target_link_libraries(dsec_guest PRIVATE archive)
find_library(LIBARCHIVE_STATIC libarchive.a REQUIRED)
find_library(LIBACL_STATIC libacl.a REQUIRED)
dsec_static_program(dsec-guest FOLDERS dsec_guest dsec_wire dsec_base
                    LIBS ${LIBARCHIVE_STATIC} ${LIBACL_STATIC})
