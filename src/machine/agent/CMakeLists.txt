dsec_folder(USES base guest jail machine wire)
dsec_static_program(dsec-agent
                    FOLDERS dsec_machine_agent dsec_machine dsec_guest dsec_jail dsec_wire dsec_base
                    LIBS ${LIBARCHIVE_STATIC} ${LIBACL_STATIC})
