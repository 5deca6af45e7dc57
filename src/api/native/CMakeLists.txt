dsec_folder(USES cluster http model workflow/functions workflow/judge workflow/leaks)
target_link_libraries(dsec_api_native PRIVATE Boost::json)
dsec_embed(dsec_api_native OpenApiDocument ${CMAKE_CURRENT_SOURCE_DIR}/openapi.json)
target_link_libraries(dsec_api_native_test PRIVATE Boost::json)
