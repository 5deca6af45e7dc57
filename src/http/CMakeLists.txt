dsec_folder(USES base)
target_link_libraries(dsec_http PRIVATE Boost::url OpenSSL::SSL)
