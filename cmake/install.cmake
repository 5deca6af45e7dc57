include(GNUInstallDirs)

install(TARGETS dsec)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE PATTERN .pytest_cache EXCLUDE)
install(FILES deploy/dsec-agent.service DESTINATION ${CMAKE_INSTALL_DATADIR}/dsec)
install(DIRECTORY deploy/grafana deploy/prometheus DESTINATION ${CMAKE_INSTALL_DATADIR}/dsec)

# The rest depends on the prefix, which `cmake --install --prefix` may change, or on the program.
configure_file(cmake/install_generated.cmake.in install_generated.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install_generated.cmake)
