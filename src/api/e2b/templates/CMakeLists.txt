find_package(LibArchive REQUIRED)
dsec_folder(USES api/native http model workflow/build)
target_link_libraries(dsec_api_e2b_templates PRIVATE Boost::json LibArchive::LibArchive)
