# Writes the table of proxy/admin/assets.h: the status page's files and the API's description.
#
#   cmake -DROOT=<source folder> -DOUTPUT=<C file> -P embed.cmake

set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")
set(type.yaml "application/yaml")

set(path.index.html "/")
set(path.openapi.yaml "/api/v1/openapi.yaml")

set(folder ${ROOT}/proxy/admin)
file(GLOB files ${folder}/page/*.html ${folder}/page/*.css ${folder}/page/*.js ${folder}/page/*.svg
     ${folder}/openapi.yaml)
foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME)
    get_filename_component(extension ${file} LAST_EXT)
    string(MAKE_C_IDENTIFIER ${name} array)
    if(NOT DEFINED path.${name})
        set(path.${name} /page/${name})
    endif()
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND arrays "static const uint8_t ${array}[] = {${bytes}};\n")
    string(APPEND rows
           "    {\"${path.${name}}\", \"${type${extension}}\", {${array}, sizeof ${array}}},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"proxy/admin/assets.h\"\n\n${arrays}\n"
                     "const struct asset assets[] = {\n${rows}    {0},\n};\n")
