dsec_folder(USES base guest)
