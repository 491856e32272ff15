/* What a piece of a test writes to stderr. */
#ifndef CF_TESTS_BASE_CAPTURE_H
#define CF_TESTS_BASE_CAPTURE_H

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static inline const char *stderr_of(void (*action)(void))
{
    static char text[8192];
    int file = memfd_create("stderr", 0);
    int saved = dup(STDERR_FILENO);
    ssize_t length = 0;

    if (file >= 0 && saved >= 0) {
        dup2(file, STDERR_FILENO);
        action();
        dup2(saved, STDERR_FILENO);
        length = pread(file, text, sizeof text - 1, 0);
        close(file);
        close(saved);
    }
    text[length > 0 ? length : 0] = '\0';
    return text;
}

#endif
