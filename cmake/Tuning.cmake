# Options that make the released program faster. They are for GCC.
include(CheckCCompilerFlag)
include(CheckIPOSupported)

# GCC would clear and copy a struct of a few hundred bytes with `rep`, which is slow to start.
check_c_compiler_flag(-mstringop-strategy=libcall has_stringop_strategy)
if(has_stringop_strategy)
  add_compile_options(-mstringop-strategy=libcall)
endif()
add_compile_options(-fno-tree-slp-vectorize)

# The objects also have plain code, so that the tests can link without optimising them again.
check_ipo_supported(RESULT has_lto)
if(has_lto)
  add_compile_options(-flto=auto -ffat-lto-objects)
  add_link_options($<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,lifeguard>,-flto=auto,-fno-lto>)
endif()
