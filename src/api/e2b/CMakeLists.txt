find_package(ZLIB REQUIRED)
dsec_folder(USES api/e2b/interpreter api/e2b/templates api/native)
target_link_libraries(dsec_api_e2b PRIVATE Boost::json OpenSSL::Crypto ZLIB::ZLIB)
