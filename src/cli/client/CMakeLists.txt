find_package(CURL REQUIRED)
dsec_folder(USES base LIBS Boost::json)
target_link_libraries(dsec_cli_client PRIVATE CURL::libcurl)
