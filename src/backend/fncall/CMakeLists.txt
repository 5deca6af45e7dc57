dsec_folder(USES backend/fncall/keeper base guest jail metrics model wire)
dsec_embed(dsec_backend_fncall KeeperProgram ${PROJECT_BINARY_DIR}/embedded/dsec-keeper
           DEPENDS dsec-keeper)
dsec_embed(dsec_backend_fncall InterpreterScript ${CMAKE_CURRENT_SOURCE_DIR}/interpreter.py)
