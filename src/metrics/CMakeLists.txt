pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
dsec_folder(USES base)
target_link_libraries(dsec_metrics PRIVATE PkgConfig::prometheus)
