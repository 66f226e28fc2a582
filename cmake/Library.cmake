# liblifeguard. Its only dependency is libsodium.
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET GLOBAL libsodium)

# Three folders, which use each other in this order. They are compiled as one unit, so that a
# decision is inlined across them.
lifeguard_module(library PkgConfig::sodium Threads::Threads)
file(GLOB sources CONFIGURE_DEPENDS src/memory/*.c src/core/*.c)
target_sources(lg_library PRIVATE ${sources})
set_target_properties(lg_library PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Reading two numbers as one, just after they were written apart, stalls the processor.
target_compile_options(lg_library PRIVATE -fno-tree-slp-vectorize)

foreach(kind static shared)
  string(TOUPPER ${kind} type)
  add_library(lifeguard_${kind} ${type} $<TARGET_OBJECTS:lg_library>)
  set_target_properties(lifeguard_${kind} PROPERTIES OUTPUT_NAME lifeguard EXPORT_NAME ${kind})
  target_include_directories(lifeguard_${kind} PUBLIC
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(lifeguard_${kind} PRIVATE PkgConfig::sodium Threads::Threads)
  add_library(lifeguard::${kind} ALIAS lifeguard_${kind})
endforeach()
set_target_properties(lifeguard_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
