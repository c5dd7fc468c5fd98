/* OpenCL's printf, through the C library's. It differs in taking vectors, as in "%v4hlf", and floats
 * that are not widened to doubles. */
#include <myriad/sync.h>
#include <myriad/vectors.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef long long long2 __attribute__((ext_vector_type(2)));
typedef long long long4 __attribute__((ext_vector_type(4)));
typedef long long long8 __attribute__((ext_vector_type(8)));
typedef long long long16 __attribute__((ext_vector_type(16)));

#define TAKE(V) { V value = va_arg(*arguments, V); memcpy(lanes, &value, sizeof value); break; }
#define TAKE_VECTOR(T)                                                                       \
    switch (count) { case 2: TAKE(T##2) case 3: case 4: TAKE(T##4) case 8: TAKE(T##8) default: TAKE(T##16) } \
    break;

/* Copies the next argument, which has `count` lanes of `size` bytes. */
static void take(va_list *arguments, int count, int size, char *lanes) {
    switch (count > 1 ? size : -size) {
    case 1: TAKE_VECTOR(char)
    case 2: TAKE_VECTOR(short)
    case 4: TAKE_VECTOR(int)
    case 8: TAKE_VECTOR(long)
    case -8: TAKE(long long)
    default: TAKE(int)
    }
}

/* Prints one lane. `flags` is the start of its conversion, with room for the rest. */
static void print_lane(char *flags, char letter, int size, const char *lane) {
    union { u64 word; float single; half fp16; } value = {0};
    memcpy(&value, lane, size);
    char *end = flags + strlen(flags);
    int is_integer = strchr("diouxX", letter) != NULL, unused = 64 - 8 * size;
    strcpy(end, is_integer ? (char[]){'l', 'l', letter, 0} : (char[]){letter, 0});
    if (letter == 'd' || letter == 'i')
        printf(flags, (s64)(value.word << unused) >> unused);
    else if (is_integer)
        printf(flags, value.word);
    else if (strchr("csp", letter))
        printf(flags, (u32)value.word);
    else
        printf(flags, size == 2 ? (double)value.fp16 : value.single);
    *end = 0;
}

static int print(const char *format, va_list *arguments) {
    while (*format) {
        size_t plain = strcspn(format, "%");
        if (plain > 0 || format[1] == '%') {
            fwrite(format, 1, plain ? plain : 1, stdout);
            format += plain ? plain : 2;
            continue;
        }
        char flags[32] = "", lanes[sizeof(long16)];
        size_t length = 1 + strspn(format + 1, "-+ #.0123456789");
        if (length > sizeof flags - sizeof "lld")
            return -1;
        memcpy(flags, format, length);
        format += length;
        int count = *format == 'v' ? strtol(format + 1, (char **)&format, 10) : 1;
        size_t modifier = strspn(format, "hl");
        int size = modifier == 2 ? (format[1] == 'h' ? 1 : 4) : modifier == 1 ? (*format == 'h' ? 2 : 8) : 4;
        format += modifier;
        if (!*format || !strchr("diouxXfFeEgGaAcsp", *format) || count < 1 || count > 16)
            return -1;
        if (count == 1 && !strchr("diouxX", *format))
            size = 4;
        take(arguments, count, size, lanes);
        for (int lane = 0; lane < count; lane++) {
            fputs(lane ? "," : "", stdout);
            print_lane(flags, *format, size, lanes + lane * size);
        }
        format++;
    }
    return 0;
}

/* The mutex keeps what one call prints together. */
int __opencl_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    myriad_lock(0);
    int status = print(format, &arguments);
    fflush(stdout);
    myriad_unlock(0);
    va_end(arguments);
    return status;
}
