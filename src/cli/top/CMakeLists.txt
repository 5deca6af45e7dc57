dsec_folder(USES cli/process)
