# cmake -DOUTPUT=FILE.c "-DFILES=A;B" -P Embed.cmake: defines proa_template_NAME for each file.

set(source "#include \"backend/gpu/templates.h\"\n")
foreach(file IN LISTS FILES)
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(REGEX REPLACE " +\\\\\n" " \\\\\n" text "${text}")
  string(HEX "${text}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  string(APPEND source "const char proa_template_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${source}")
