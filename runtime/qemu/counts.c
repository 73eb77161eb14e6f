/* A plugin for QEMU that counts the control flow of one call in the emulated firmware.
 *
 * Its argument, entry=ADDRESS, is the function. In the file "counts" it leaves these lines:
 *
 *     edge FIRST LAST NEXT COUNT    the instructions FIRST to LAST ran, and then NEXT
 *     split ADDRESS COUNT           the further transfers that unaligned accesses there needed
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Distributions ship no qemu-plugin.h. This much of it is the same in versions 1 and 2. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;
enum { NO_REGISTERS = 0, LOADS_AND_STORES = 3 };
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *, void (*)(unsigned, void *), int,
                                          void *);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *,
                                      void (*)(unsigned, uint32_t, uint64_t, void *), int, int,
                                      void *);
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *, size_t);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *);
unsigned qemu_plugin_mem_size_shift(uint32_t);

int qemu_plugin_version = API_VERSION;

struct edge {
    uint64_t next, count;
    struct edge *other;
};

struct instruction {
    uint64_t address, splits;
};

/* What QEMU translates at once. Only its last instruction can branch. */
struct block {
    struct block *older;
    struct edge *edges;
    uint64_t end;
    size_t length;
    struct instruction instructions[];
};

static struct block *newest, *previous;
static uint64_t entry, return_address;
static bool counting;

static void *zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

static void on_block(unsigned cpu, void *data) {
    struct block *block = data;
    const uint64_t address = block->instructions[0].address;
    (void)cpu;
    if (counting) {
        struct edge **edge = &previous->edges;
        while (*edge && (*edge)->next != address)
            edge = &(*edge)->other;
        if (!*edge)
            *edge = zeroed(sizeof **edge);
        (*edge)->next = address;
        (*edge)->count++;
        counting = address != return_address;
    } else if (address == entry) {
        counting = true;
        return_address = previous->end;
    }
    previous = block;
}

static void on_access(unsigned cpu, uint32_t access, uint64_t address, void *data) {
    (void)cpu;
    if (address % 4 == 0 || !counting)
        return;
    /* A word at an odd address goes as a byte, a halfword and a byte. */
    const unsigned bytes = 1u << qemu_plugin_mem_size_shift(access);
    ((struct instruction *)data)->splits += (bytes >= 4) + (bytes >= 2 && address % 2);
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *tb) {
    const size_t length = qemu_plugin_tb_n_insns(tb);
    struct block *block = zeroed(sizeof *block + length * sizeof *block->instructions);
    (void)id;
    block->length = length;
    block->older = newest;
    newest = block;
    for (size_t index = 0; index < length; index++) {
        struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, index);
        struct instruction *instruction = &block->instructions[index];
        instruction->address = qemu_plugin_insn_vaddr(insn);
        block->end = instruction->address + qemu_plugin_insn_size(insn);
        qemu_plugin_register_vcpu_mem_cb(insn, on_access, NO_REGISTERS, LOADS_AND_STORES,
                                         instruction);
    }
    qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, NO_REGISTERS, block);
}

static void write_counts(uint64_t id, void *data) {
    FILE *file = fopen("counts", "w");
    (void)id, (void)data;
    if (!file)
        abort();
    for (const struct block *block = newest; block; block = block->older) {
        const struct instruction *first = block->instructions, *last = first + block->length - 1;
        for (const struct edge *edge = block->edges; edge; edge = edge->other)
            fprintf(file, "edge %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", first->address,
                    last->address, edge->next, edge->count);
        for (const struct instruction *each = first; each <= last; each++)
            if (each->splits)
                fprintf(file, "split %" PRIu64 " %" PRIu64 "\n", each->address, each->splits);
    }
    fclose(file);
}

int qemu_plugin_install(uint64_t id, const void *information, int argc, char **argv) {
    (void)information;
    if (argc != 1 || sscanf(argv[0], "entry=%" SCNu64, &entry) != 1)
        return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, write_counts, NULL);
    return 0;
}
