dsec_folder(IN_PIECES USES base guest)
