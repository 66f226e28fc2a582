/* Builds the script into the library. The assembler looks for the files in the -I folders. */
#include "stores/redis/format/format.h"

__asm__(".pushsection .rodata\n"
        ".globl lg_script_text\n"
        ".hidden lg_script_text\n"
        "lg_script_text:\n"
        ".ascii \"local function load_rings(...)\\n\"\n"
        ".incbin \"stores/redis/format/rings.lua\"\n"
        ".ascii \"end\\n\"\n"
        ".incbin \"stores/redis/format/script.lua\"\n"
        ".byte 0\n"
        ".popsection");

const char *lg_redis_script(void) {
    extern const char lg_script_text[] __attribute__((visibility("hidden")));
    return lg_script_text;
}
