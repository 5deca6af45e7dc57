dsec_folder(USES base metrics)
target_link_libraries(dsec_http PRIVATE Boost::url OpenSSL::SSL)
