add_executable(dsec-simulated-nodes main.cc)
target_link_libraries(dsec-simulated-nodes PRIVATE dsec_api_native dsec_cluster)
