/* The files of web/ and the chart library, which are embedded in the program. */
#pragma once

#include "text/span.h"

/* `name` is a path within web/, or "chart.js". The result is empty if there is no such file. */
struct span asset(struct span name);
