dsec_folder(USES base guest jail machine wire)
target_link_libraries(dsec_machine_monitor PRIVATE Boost::json)
find_library(BOOST_JSON_STATIC libboost_json.a REQUIRED)
find_library(BOOST_CONTAINER_STATIC libboost_container.a REQUIRED)
dsec_static_program(dsec-monitor
                    FOLDERS dsec_machine_monitor dsec_machine dsec_guest dsec_jail dsec_wire dsec_base
                    LIBS ${BOOST_JSON_STATIC} ${BOOST_CONTAINER_STATIC})
