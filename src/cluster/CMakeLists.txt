find_package(SQLite3 REQUIRED)
dsec_folder(USES http model)
target_link_libraries(dsec_cluster PRIVATE Boost::json SQLite::SQLite3)
