# liblifeguard. Its only dependency is libsodium.
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET GLOBAL libsodium)

lifeguard_module(core PkgConfig::sodium)
lifeguard_module(memory lg_core Threads::Threads)
lifeguard_module(library lg_memory)

foreach(kind static shared)
  string(TOUPPER ${kind} type)
  add_library(lifeguard_${kind} ${type} $<TARGET_OBJECTS:lg_core> $<TARGET_OBJECTS:lg_memory>
                                        $<TARGET_OBJECTS:lg_library>)
  set_target_properties(lifeguard_${kind} PROPERTIES OUTPUT_NAME lifeguard)
  target_include_directories(lifeguard_${kind} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(lifeguard_${kind} PRIVATE PkgConfig::sodium Threads::Threads)
  add_library(lifeguard::${kind} ALIAS lifeguard_${kind})
endforeach()
set_target_properties(lifeguard_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
