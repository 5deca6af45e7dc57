dsec_folder(USES api/e2b api/native cluster)
target_link_libraries(dsec_api_gateway PRIVATE Boost::json)
