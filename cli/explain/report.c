// An explanation as plain text.
#include "cli/explain/wording.h"
#include "ir/shared_layout.h"
#include "support/basics.h"

#include <string.h>

static void write_source_line(Text *out, Span span) {
    const char *line = span.source->text;
    for (int number = 1; number < span.line && strchr(line, '\n'); number++)
        line = strchr(line, '\n') + 1;
    line += strspn(line, " \t");
    text_printf(out, "%4d | %.*s\n", span.line, (int)strcspn(line, "\n"), line);
}

static void write_facts(Text *out, const Explanation *e) {
    Span last = {0};
    for (int i = 0; i < e->facts.count; i++) {
        const Fact *fact = &e->facts.items[i];
        if (i == 0 || fact->span.source != last.source)
            text_printf(out, "\n%s\n", fact->span.source->path);
        if (i == 0 || !same_line(fact->span, last)) write_source_line(out, fact->span);
        text_printf(out, "       %-8s %s%s\n", fact_kind_name(fact->kind), fact->text,
                    fact->remainder_only ? " (remainder iterations)" : "");
        last = fact->span;
    }
}

static void write_layouts(Text *out, const Explanation *e) {
    if (e->layouts.count) text_printf(out, "\nLayouts, in digits of size:axis*stride\n");
    for (int i = 0; i < e->layouts.count; i++) {
        const TileLayout *layout = &e->layouts.items[i];
        text_printf(out, "  L%-3d %s\n       %s\n", i, describe_layout(e->arena, layout),
                    layout_string(e->arena, layout->type.layout));
    }
}

static void write_buffers(Text *out, const Explanation *e) {
    if (e->buffers.count)
        text_printf(out, "\nLDS map; buffers that overlap are in use at different times\n");
    for (int i = 0; i < e->buffers.count; i++) {
        const Buffer *buffer = &e->buffers.items[i];
        const Memory *memory = buffer->memory;
        text_printf(out, "  %5d .. %-5d  %s: %s (%s)\n", memory->offset,
                    memory->offset + buffer_bytes(memory), buffer->name,
                    describe_buffer(e->arena, buffer), describe_place(e, memory->span));
    }
}

static void write_timeline(Text *out, const Explanation *e, const Timeline *timeline) {
    int width = 0;
    for (int i = 0; i < timeline->stages.count; i++)
        width = max_int(width, (int)strlen(timeline->stages.items[i].what));
    text_printf(out, "\nTimeline of %s: the iteration that each step works for\n  %*s  before",
                describe_timeline(e, timeline), width, "");
    for (int iteration = 0; iteration < SHOWN_ITERATIONS; iteration++)
        text_printf(out, "  iteration %d", iteration);
    for (int i = 0; i < timeline->stages.count; i++) {
        const Stage *stage = &timeline->stages.items[i];
        text_printf(out, "\n  %-*s  %6s", width, stage->what, describe_head_start(e->arena, stage));
        for (int iteration = 0; iteration < SHOWN_ITERATIONS; iteration++)
            text_printf(out, "%8d", iteration + stage->ahead);
        text_printf(out, "  %s", describe_place(e, stage->span));
    }
    text_printf(out, "\n");
}

void explain_as_text(Text *out, const Explanation *e) {
    text_printf(out, "%s\n", describe_kernel(e));
    Figures figures = summarise(e);
    for (int i = 0; i < figures.count; i++)
        text_printf(out, "  %-11s %s\n", figures.items[i].name, figures.items[i].value);
    write_facts(out, e);
    write_layouts(out, e);
    write_buffers(out, e);
    for (int i = 0; i < e->timelines.count; i++) write_timeline(out, e, &e->timelines.items[i]);
}
