dsec_folder(IN_PIECES LIBS tl::expected fmt::fmt Boost::headers Threads::Threads)
target_link_libraries(dsec_base PRIVATE OpenSSL::Crypto spdlog::spdlog)
target_compile_definitions(dsec_base PRIVATE DSEC_VERSION="${PROJECT_VERSION}")
target_link_libraries(dsec_base_test PRIVATE Boost::json)
