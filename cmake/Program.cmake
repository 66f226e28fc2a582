# The lifeguard program. Each line names all that its folder may use.
pkg_check_modules(glib REQUIRED IMPORTED_TARGET glib-2.0>=2.68)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.14)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl>=3)

pkg_check_modules(llhttp QUIET IMPORTED_TARGET libllhttp)
if(llhttp_FOUND)
  add_library(llhttp INTERFACE)
  target_link_libraries(llhttp INTERFACE PkgConfig::llhttp)
else()
  # Debian 12 packages only the sources, as node-llhttp.
  find_path(LLHTTP_SOURCES llhttp.c PATH_SUFFIXES share/llhttp REQUIRED)
  add_library(llhttp STATIC ${LLHTTP_SOURCES}/llhttp.c ${LLHTTP_SOURCES}/api.c
                            ${LLHTTP_SOURCES}/http.c)
  set_target_properties(llhttp PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
  target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_SOURCES}/../include/llhttp)
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
endif()

lifeguard_module(base PkgConfig::glib)
lifeguard_module(config lg_base PkgConfig::yaml)
lifeguard_module(policy lg_config lg_library PkgConfig::jansson PkgConfig::openssl)
lifeguard_module(engine lg_policy lg_memory)
lifeguard_module(net lg_base PkgConfig::openssl Threads::Threads)
lifeguard_module(http lg_net llhttp)
lifeguard_module(doors lg_engine lg_http)
lifeguard_module(doors/gateway lg_doors)
lifeguard_module(server lg_doors_gateway)
lifeguard_module(cli lg_server)

add_executable(lifeguard src/main.c)
target_link_libraries(lifeguard PRIVATE lg_cli)
lifeguard_warnings(lifeguard)
