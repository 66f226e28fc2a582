# liblifeguard. Its only dependency is libsodium.
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET GLOBAL libsodium)

lifeguard_layer(core)
lifeguard_layer(text)
lifeguard_layer(stores/memory core)
lifeguard_layer(stores/file stores/memory)
lifeguard_layer(stores/redis/format core)
lifeguard_layer(library text stores/file stores/redis/format)
set(library_parts core text stores_memory stores_file stores_redis_format)

file(GLOB scripts ${PROJECT_SOURCE_DIR}/src/stores/redis/format/*.lua)
set_property(SOURCE src/liblifeguard.c PROPERTY OBJECT_DEPENDS ${scripts})

function(lifeguard_library_code target)
  lifeguard_sources(${target})
  target_sources(${target} PRIVATE src/liblifeguard.c)
  foreach(part ${library_parts} library)
    add_dependencies(${target} lg_check_${part})
  endforeach()
  target_link_libraries(${target} PUBLIC PkgConfig::sodium Threads::Threads)
  # Vectorising would load two numbers as one just after they were stored separately, which
  # stalls the processor. Link-time optimisation would hide the symbols from objcopy.
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize -fno-lto)
endfunction()

lifeguard_library_code(lg_library)
foreach(part ${library_parts})
  add_library(lg_${part} ALIAS lg_library)
endforeach()

# liblifeguard promises never to abort, so it gets a copy without assertions.
set(released_code lg_library)
if(LIFEGUARD_ASSERTIONS)
  set(released_code lg_library_released)
  lifeguard_library_code(${released_code})
  target_compile_options(${released_code} PRIVATE -ULIFEGUARD_ASSERTIONS)
endif()

# A static library exports hidden symbols too, unless they are made local.
set(public_object ${PROJECT_BINARY_DIR}/liblifeguard.o)
add_custom_command(OUTPUT ${public_object} VERBATIM
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden $<TARGET_OBJECTS:${released_code}> ${public_object}
  DEPENDS ${released_code} $<TARGET_OBJECTS:${released_code}>)
add_library(lifeguard_static STATIC ${public_object})
add_library(lifeguard_shared SHARED $<TARGET_OBJECTS:${released_code}>)

foreach(kind static shared)
  set_target_properties(lifeguard_${kind} PROPERTIES OUTPUT_NAME lifeguard EXPORT_NAME ${kind}
                                                     LINKER_LANGUAGE C)
  target_include_directories(lifeguard_${kind} PUBLIC
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(lifeguard_${kind} PRIVATE PkgConfig::sodium Threads::Threads)
  add_library(lifeguard::${kind} ALIAS lifeguard_${kind})
endforeach()
set_target_properties(lifeguard_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
