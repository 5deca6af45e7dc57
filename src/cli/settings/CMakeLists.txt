find_package(tomlplusplus REQUIRED)
dsec_folder(USES cluster cli/display egress jail model workflow/verify)
target_link_libraries(dsec_cli_settings PRIVATE tomlplusplus::tomlplusplus)
target_compile_definitions(dsec_cli_settings_test
                           PRIVATE DSEC_SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
