# Makes the viewer's files into one page, and that into C, in two parts for the profile to go between.
set(viewer ${PROJECT_SOURCE_DIR}/viewer)
set(viewer_source ${PROJECT_BINARY_DIR}/viewer.c)
# Each comes after those that it imports.
set(viewer_scripts
    packed call_tree reshape profile state store selection relatives boxes search matches view
    format names dom colors describe tooltip rows cells
    flame_layout flame_paint flame histogram timeline table details quality pickers heading toolbar
    search_box main)
# A later one overrides an earlier.
set(viewer_styles
    base controls timeline flame tables details quality difference overlays small_screens)

file(GLOB_RECURSE viewer_files ${viewer}/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${viewer_files})
set(style "")
foreach(name IN LISTS viewer_styles)
  file(READ ${viewer}/styles/${name}.css sheet)
  string(APPEND style "${sheet}")
endforeach()
set(script "")
foreach(name IN LISTS viewer_scripts)
  file(READ ${viewer}/${name}.js module)
  string(APPEND script "\n${module}")
endforeach()
# The modules share one scope in the page.
string(REGEX REPLACE "\nimport [^;]*;" "" script "${script}")
string(REGEX REPLACE "\nexport " "\n" script "${script}")

file(READ ${viewer}/page.html page)
string(FIND "${page}" "@profile@" split)
string(SUBSTRING "${page}" 0 ${split} start)
math(EXPR split "${split} + 9")
string(SUBSTRING "${page}" ${split} -1 end)
set(arrays "")
foreach(part start end)
  string(CONFIGURE "${${part}}" text @ONLY)
  string(HEX "${text}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND arrays "const unsigned char us_viewer_${part}[] = {${bytes}0};\n")
endforeach()
file(CONFIGURE OUTPUT ${viewer_source} CONTENT "${arrays}")
