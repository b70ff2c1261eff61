# A script that writes the file INPUT to OUTPUT as C: the array NAME, and NAME_size.
file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "_Alignas(8) const unsigned char ${NAME}[] = {${bytes}};\n"
                     "const unsigned long ${NAME}_size = sizeof ${NAME};\n")
