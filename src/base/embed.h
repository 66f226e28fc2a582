/* Files that are built into the program. */
#pragma once

#include "text/span.h"

/* Defines `struct span NAME(void)`, which returns the file at `path`. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n.globl " #name "_start, " #name "_end\n.hidden " #name          \
            "_start, " #name "_end\n" #name "_start: .incbin \"" path "\"\n" #name                 \
            "_end:\n.popsection");                                                                 \
    static struct span name(void) {                                                                \
        extern const char name##_start[], name##_end[];                                            \
        return (struct span){name##_start,                                                         \
                             (size_t)((uintptr_t)name##_end - (uintptr_t)name##_start)};           \
    }
