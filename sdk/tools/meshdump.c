/* e-meshdump: lists the mesh packets that would load an ELF file, for a hardware test bench. */

#include <elf.h>
#include <err.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USAGE "usage: e-meshdump [-C|--coreid ID] [-r|--row ROW] [-c|--col COL] FILE"
#define EM_EPIPHANY 0x1223

static const char *path;
static FILE *file;

static void read_at(long offset, void *to, size_t size)
{
    if (fseek(file, offset, SEEK_SET) != 0 || fread(to, 1, size, file) != size)
        errx(EXIT_FAILURE, "%s is truncated, or is not an ELF file", path);
}

/* Each packet is the widest write that fits and is aligned. Its fields are the high halves of the
   destination and the source, two words of data, the destination, the mode and a delay. */
static void dump_segment(const Elf32_Phdr *segment, uint32_t core)
{
    uint32_t start = segment->p_vaddr >> 20 ? segment->p_vaddr : core << 20 | segment->p_vaddr;
    for (uint32_t done = 0, size; done < segment->p_memsz; done += size) {
        uint32_t end = done < segment->p_filesz ? segment->p_filesz : segment->p_memsz;
        uint32_t data[2] = {0, 0};
        for (size = 8; size > end - done || (start + done) % size != 0;)
            size /= 2;
        if (done < segment->p_filesz)
            read_at((long)segment->p_offset + done, data, size);
        printf("00000000_00000000_%08x_%08x_%08x_%02x_0000\n", data[1], data[0], start + done,
               2 * __builtin_ctz(size) + 1);
    }
}

int main(int count, char **words)
{
    static const struct option options[] = {
        {"row", required_argument, NULL, 'r'},
        {"col", required_argument, NULL, 'c'},
        {"coreid", required_argument, NULL, 'C'},
        {0},
    };
    unsigned long core = 0x808;
    for (int option; (option = getopt_long(count, words, "r:c:C:", options, NULL)) != -1;) {
        char *end;
        unsigned long value = option == '?' ? 0 : strtoul(optarg, &end, 0);
        if (option == '?' || end == optarg || *end != '\0' || value >= (option == 'C' ? 4096 : 64))
            errx(2, USAGE);
        core = option == 'r' ? value * 64 + core % 64 : option == 'c' ? core / 64 * 64 + value : value;
    }
    if (optind + 1 != count)
        errx(2, USAGE);
    path = words[optind];
    if ((file = fopen(path, "rb")) == NULL)
        err(EXIT_FAILURE, "cannot read %s", path);
    Elf32_Ehdr header;
    read_at(0, &header, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_EPIPHANY)
        errx(EXIT_FAILURE, "%s is not an ELF file for the Epiphany", path);
    for (unsigned index = 0; index < header.e_phnum; index++) {
        Elf32_Phdr segment;
        read_at((long)header.e_phoff + index * sizeof segment, &segment, sizeof segment);
        if (segment.p_type == PT_LOAD)
            dump_segment(&segment, core);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
