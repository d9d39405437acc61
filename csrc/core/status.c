#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[512];

gk_status gk_fail(gk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return status;
}

const char *gk_message(void) {
    return message;
}
