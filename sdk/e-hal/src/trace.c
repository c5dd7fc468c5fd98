/* Reads the rings of events that the cores' trace_write fills, and keeps them in the eSDK's files. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

#define REGION "trace_buffer"
#define REGION_SIZE 0x200000
#define FILE_MAGIC 0xe3ace001
#define HEADER_WORDS 32
#define FOOTER_WORDS 6

/* Programs that do not trace may have functions of these names. */
#pragma weak trace_init
#pragma weak trace_start
#pragma weak trace_stop
#pragma weak trace_read
#pragma weak trace_finalize

static e_mem_t region;
static unsigned cores, next_core, next_record[64 * 64];
static struct timeval start_time;
static FILE *file;
static uint64_t events_in_file;

int trace_init(void)
{
    if (e_init(NULL) != E_OK)
        return E_ERR;
    if (e_shm_alloc(&region, REGION, REGION_SIZE) != E_OK)
        return corefield_error("trace_init: cannot make the region " REGION ": %s", strerror(errno));
    void *zeros = calloc(1, REGION_SIZE);
    bool is_clear = zeros != NULL && e_write(&region, 0, 0, 0, zeros, REGION_SIZE) == REGION_SIZE;
    free(zeros);
    cores = e_platform.rows * e_platform.cols;
    memset(next_record, 0, sizeof next_record);
    return is_clear ? E_OK : E_ERR;
}

void trace_finalize(void)
{
    e_shm_release(REGION);
    e_finalize();
}

int trace_start(void)
{
    return gettimeofday(&start_time, NULL);
}

void trace_stop(void)
{
    cores = 0;
}

int trace_read_coreNo_n(unsigned long long *events, unsigned room, unsigned core)
{
    unsigned count = 0;
    while (count < room && core < cores) {
        unsigned records = REGION_SIZE / sizeof *events / cores;
        off_t place = (core * records + next_record[core]) * sizeof *events;
        unsigned long long event = 0;
        e_read(&region, 0, 0, place, &event, sizeof event);
        if (event == 0)
            break;
        e_write(&region, 0, 0, place, &(unsigned long long){0}, sizeof event);
        events[count++] = event;
        next_record[core] = (next_record[core] + 1) % records;
    }
    return count;
}

int trace_read_n(unsigned long long *events, unsigned room)
{
    unsigned count = 0;
    for (unsigned tried = 0; tried < cores && count < room; tried++)
        count += trace_read_coreNo_n(events + count, room - count, next_core++ % cores);
    return count;
}

unsigned long long trace_read(unsigned milliseconds)
{
    unsigned long long event = 0;
    for (uint64_t waited = 0; trace_read_n(&event, 1) == 0 && waited <= milliseconds; waited += 10)
        usleep(10000);
    return event;
}

int trace_event_to_struct(trace_event_t *parts, unsigned long long event)
{
    uint32_t high = event >> 32;
    *parts = (trace_event_t){high >> 30, high >> 24 & 0x3f, high >> 8 & 0xfff, high >> 20 & 0xf,
                             high & 0xff, event};
    return 0;
}

int trace_struct_to_event(unsigned long long *event, trace_event_t *parts)
{
    uint32_t high = parts->severity << 30 | (parts->eventId & 0x3f) << 24 |
                    (parts->breakpoint & 0xf) << 20 | (parts->coreId & 0xfff) << 8 |
                    (parts->data & 0xff);
    *event = (uint64_t)high << 32 | parts->timestamp;
    return 0;
}

unsigned long long trace_to_event(unsigned severity, unsigned id, unsigned breakpoint,
                                  unsigned core_id, unsigned data)
{
    unsigned long long event;
    unsigned now = corefield_clock(CLOCK_REALTIME) / 1000000;
    trace_struct_to_event(&event, &(trace_event_t){severity, id, core_id, breakpoint, data, now});
    return event;
}

int trace_event_to_string(char *text, unsigned long long event)
{
    trace_event_t parts;
    trace_event_to_struct(&parts, event);
    sprintf(text, "CoreId: 0x%03x Time: %8u, Severity: %1u, EventId: %3u, bp: %1u, data: %3u",
            parts.coreId, parts.timestamp, parts.severity, parts.eventId, parts.breakpoint,
            parts.data);
    return 0;
}

int trace_file_open(char *label)
{
    char date[32], name[256];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d_%H%M%S", localtime(&now));
    label = label != NULL ? label : "";
    snprintf(name, sizeof name, "trace_%s%s%.100s.etr", date, *label ? "_" : "", label);
    uint32_t header[HEADER_WORDS] = {FILE_MAGIC,     sizeof header,     1, 2,
                                     FILE_MAGIC + 1, start_time.tv_sec, start_time.tv_usec};
    events_in_file = 0;
    if ((file = fopen(name, "wbx")) == NULL || fwrite(header, sizeof header, 1, file) != 1)
        return corefield_error("trace_file_open: cannot write %s: %s", name, strerror(errno));
    return 0;
}

int trace_file_write_n(unsigned long long *events, int count)
{
    if (file == NULL || fwrite(events, sizeof *events, count, file) != (size_t)count)
        return corefield_error("trace_file_write: %s", file ? strerror(errno) : "no file is open");
    events_in_file += count;
    return 0;
}

int trace_file_write(unsigned long long event)
{
    return trace_file_write_n(&event, 1);
}

int trace_file_close(void)
{
    uint32_t footer[FOOTER_WORDS] = {FILE_MAGIC,     FILE_MAGIC, events_in_file >> 32,
                                     events_in_file, FILE_MAGIC, FILE_MAGIC};
    bool is_written = file != NULL && (fwrite(footer, sizeof footer, 1, file) == 1) & (fclose(file) == 0);
    file = NULL;
    return is_written ? 0 : corefield_error("trace_file_close: the file was not written whole");
}

int trace_file_read_open(char *from, char *to)
{
    uint32_t header[HEADER_WORDS];
    FILE *input = fopen(from, "rb"), *output;
    if (input == NULL)
        return corefield_error("cannot read %s: %s", from, strerror(errno));
    fseek(input, 0, SEEK_END);
    long bytes = ftell(input) - 4 * (HEADER_WORDS + FOOTER_WORDS);
    rewind(input);
    if (bytes < 0 || fread(header, sizeof header, 1, input) != 1 || header[0] != FILE_MAGIC) {
        fclose(input);
        return corefield_error("%s is not a whole trace file", from);
    }
    if ((output = fopen(to, "wx")) == NULL) {
        fclose(input);
        return corefield_error("cannot create %s: %s", to, strerror(errno));
    }
    unsigned long long event;
    for (long index = 0; index < bytes / 8 && fread(&event, sizeof event, 1, input) == 1; index++) {
        char text[128];
        trace_event_to_string(text, event);
        fprintf(output, "E-No: %ld: %s\n", index, text);
    }
    fclose(input);
    return fclose(output) == 0 ? 0 : corefield_error("cannot write %s: %s", to, strerror(errno));
}
