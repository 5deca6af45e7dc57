dsec_folder(USES base)
