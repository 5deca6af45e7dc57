dsec_folder(USES base metrics model wire workflow/verify workflow/verify/subject)
target_link_libraries(dsec_node PRIVATE Boost::json)
dsec_embed(dsec_node SubjectProgram ${PROJECT_BINARY_DIR}/embedded/dsec-subject DEPENDS dsec-subject)
