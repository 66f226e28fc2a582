# Callbacks and method tables fix their signatures, so unused parameters are no fault.
function(lifeguard_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wformat=2 -Wvla
    -Wno-unused-parameter $<$<BOOL:${LIFEGUARD_WERROR}>:-Werror>)
endfunction()

# lifeguard_module(FOLDER USES...) makes src/FOLDER the target lg_FOLDER, which may use only USES.
function(lifeguard_module folder)
  string(REPLACE "/" "_" target "lg_${folder}")
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.c)
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src
                                              ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PUBLIC ${ARGN})
  target_compile_options(${target} PRIVATE -Wconversion -Wno-sign-conversion -Wstrict-prototypes
                                           -Wmissing-prototypes)
  lifeguard_warnings(${target})
endfunction()

# lifeguard_embed(SOURCE MACRO FILE) lets SOURCE use EMBED(name, MACRO) to hold FILE.
function(lifeguard_embed source macro file)
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS "${macro}=\"${file}\"")
  set_property(SOURCE ${source} APPEND PROPERTY OBJECT_DEPENDS ${file})
endfunction()
