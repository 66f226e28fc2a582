# The lifeguard program. Each line names all that its folder may use.
pkg_check_modules(glib REQUIRED IMPORTED_TARGET glib-2.0>=2.68)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.14)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl>=3)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET libprotobuf-c)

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

find_program(PROTOC NAMES protoc-c protoc REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/wire.pb-c.c ${generated}/wire.pb-c.h
  COMMAND ${PROTOC} --c_out=${generated} wire.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src/doors/grpc
  DEPENDS src/doors/grpc/wire.proto)
add_library(grpc_messages STATIC ${generated}/wire.pb-c.c)
set_target_properties(grpc_messages PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
target_include_directories(grpc_messages SYSTEM PUBLIC ${generated})
target_link_libraries(grpc_messages PUBLIC PkgConfig::protobuf)

lifeguard_module(base PkgConfig::glib)
lifeguard_module(config lg_base PkgConfig::yaml)
lifeguard_module(policy lg_config lg_library PkgConfig::jansson PkgConfig::openssl)
lifeguard_module(engine lg_policy lg_memory)
lifeguard_module(net lg_base PkgConfig::openssl Threads::Threads)
lifeguard_module(http lg_net llhttp)
lifeguard_module(doors lg_engine lg_http)
lifeguard_module(doors/gateway lg_doors)
lifeguard_module(doors/api lg_doors)
lifeguard_module(doors/resp lg_doors)
lifeguard_module(doors/grpc lg_doors grpc_messages PkgConfig::nghttp2)
lifeguard_module(server lg_doors_gateway lg_doors_api lg_doors_resp lg_doors_grpc)
lifeguard_module(cli lg_server)

add_executable(lifeguard src/main.c)
target_link_libraries(lifeguard PRIVATE lg_cli)
lifeguard_warnings(lifeguard)
