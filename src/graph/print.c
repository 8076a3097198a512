/* The graph as text, and for Graphviz. */
#include "graph/partition.h"

#include <inttypes.h>

void proa_print_escaped(FILE *out, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') fputc('\\', out);
        fputc((unsigned char)*text < ' ' ? '?' : *text, out);
    }
}

static void print_type(FILE *out, const proa_value *value) {
    const proa_type *type = &value->type;
    if (type->kind == PROA_KIND_ARRAY) {
        fputs(type->elements ? "array of " : "array", out);
        if (!(type = type->elements)) return;
    }
    fprintf(out, "%s[", proa_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        if (axis) fputs(", ", out);
        if (type->dims[axis])
            proa_dim_print(out, type->dims[axis]);
        else
            fputc('?', out);
    }
    fputc(']', out);
    if (type->layout == PROA_LAYOUT_CHANNELS_LAST) fputs(" channels_last", out);
    if (type->layout == PROA_LAYOUT_NCHW8C) fputs(" nchw8c", out);
    if (value->type.place) fputs(" on device", out);
    if (value->storage.base) fprintf(out, " in %%%d", value->storage.base->id);
}

static void print_attrs(FILE *out, const proa_node *node) {
    for (const proa_attr_field *field = node->op->attrs; field && field->name; field++) {
        int count;
        const void *items = proa_attr_items(node, field, &count);
        fprintf(out, " %s=", field->name);
        for (int i = 0; i < count; i++) {
            if (i) fputc(',', out);
            switch (field->type) {
            case PROA_ATTR_INT: fprintf(out, "%" PRId64, ((const int64_t *)items)[i]); break;
            case PROA_ATTR_FLOAT: fprintf(out, "%g", ((const double *)items)[i]); break;
            case PROA_ATTR_DIM: proa_dim_print(out, ((proa_dim *const *)items)[i]); break;
            }
        }
    }
}

static void print_register(FILE *out, const proa_node *node, int index) {
    const proa_chain *chain = node->chain;
    bool is_anchor = node->op->fusion == PROA_FUSE_ANCHOR;
    if (index >= chain->input_count || (is_anchor && index == 0)) {
        fprintf(out, "t%d", index ? index - chain->input_count + 1 : 0);
        return;
    }
    const proa_value *input = node->operands[node->operand_count - chain->input_count + index];
    fprintf(out, "%%%d", input->id);
    for (int axis = 0; axis < input->type.rank; axis++)
        if (chain->stretch[index][axis])
            fprintf(out, " (axis %d x%d)", axis, 1 << chain->stretch[index][axis]);
}

static void print_chain(FILE *out, const proa_node *node) {
    for (int i = 0; i < node->chain->length; i++) {
        const proa_instruction *instruction = &node->chain->code[i];
        const proa_primitive_info *info = &proa_primitives[instruction->primitive];
        fprintf(out, "%s t%d = %s(", i ? ";" : " {", i + 1, info->name);
        print_register(out, node, instruction->x);
        for (int j = 1; j < info->operand_count; j++) {
            fputs(j == 1 ? ", " : ", by ", out);
            print_register(out, node, j == 1 ? instruction->y : instruction->z);
        }
        if (instruction->to != instruction->from)
            fprintf(out, ", to %s", proa_dtype_name(instruction->to));
        if (info->number_count) fprintf(out, ", %g, %g", instruction->alpha, instruction->beta);
        fputc(')', out);
    }
    fputs(" }", out);
}

static void print_source(FILE *out, const char *kind, const proa_value *value) {
    fprintf(out, "%%%d = %s \"", value->id, kind);
    proa_print_escaped(out, value->name ? value->name : "");
    fputs("\" : ", out);
    print_type(out, value);
    fputc('\n', out);
}

static void print_nested(FILE *out, const proa_region *region, int indent);

static void print_partition(FILE *out, const proa_partition *partition, int indent);

static void print_node(FILE *out, const proa_node *node, int indent) {
    fprintf(out, "%*s", indent, "");
    for (int i = 0; i < node->result_count; i++)
        fprintf(out, "%s%%%d", i ? ", " : "", node->results[i]->id);
    fprintf(out, " = %s(", node->op->name);
    for (int i = 0; i < proa_own_operands(node); i++)
        fprintf(out, "%s%%%d", i ? ", " : "", node->operands[i]->id);
    fputc(')', out);
    print_attrs(out, node);
    if (node->chain) print_chain(out, node);
    for (int i = 0; i < node->result_count; i++) {
        fputs(i ? ", " : " : ", out);
        print_type(out, node->results[i]);
    }
    fputs("  # ", out);
    proa_print_escaped(out, node->origin);
    fputc('\n', out);
    for (int i = 0; i < node->region_count; i++) print_nested(out, node->regions[i], indent + 4);
    if (proa_partition_of(node)) print_partition(out, node->attrs.partition, indent + 4);
}

static void print_region(FILE *out, const proa_region *region, int indent) {
    PROA_EACH_NODE (node, region) print_node(out, node, indent);
}

static void print_partition(FILE *out, const proa_partition *partition, int indent) {
    const proa_subgraph *subgraph = &partition->subgraph;
    fprintf(out, "%*s", indent - 2, "");
    proa_print_escaped(out, partition->engine->name);
    for (int i = 0; i < subgraph->input_count; i++)
        fprintf(out, "%s%%%d", i ? ", " : "(", subgraph->inputs[i]);
    fputs(")\n", out);
    for (int i = 0; i < subgraph->node_count; i++) print_node(out, subgraph->nodes[i], indent);
}

static void print_nested(FILE *out, const proa_region *region, int indent) {
    fprintf(out, "%*sregion(", indent - 2, "");
    for (int i = 0; i < region->input_count; i++) {
        fprintf(out, "%s%%%d : ", i ? ", " : "", region->inputs[i]->id);
        print_type(out, region->inputs[i]);
    }
    fputs(")\n", out);
    print_region(out, region, indent);
    fprintf(out, "%*syield", indent, "");
    for (int i = 0; i < region->output_count; i++)
        fprintf(out, "%s %%%d", i ? "," : "", region->outputs[i].value->id);
    fputc('\n', out);
}

void proa_graph_print(FILE *out, const proa_graph *graph) {
    for (int i = 0; i < graph->body.input_count; i++)
        print_source(out, "input", graph->body.inputs[i]);
    for (const proa_value *value = graph->constants; value; value = value->next_constant)
        if (value->uses) print_source(out, "constant", value);
    print_region(out, &graph->body, 0);
    for (int i = 0; i < graph->body.output_count; i++) {
        fputs("output \"", out);
        proa_print_escaped(out, graph->body.outputs[i].name);
        fprintf(out, "\" = %%%d\n", graph->body.outputs[i].value->id);
    }
}

void proa_node_print_label(FILE *out, const proa_node *node) {
    bool op_is_first = !node->chain || node->op->fusion == PROA_FUSE_ANCHOR;
    if (op_is_first) fputs(node->op->name, out);
    for (int i = 0; node->chain && i < node->chain->length; i++)
        fprintf(out, "%s%s", i || op_is_first ? "+" : "",
                proa_primitives[node->chain->code[i].primitive].name);
    if (node->chain && node->op->fusion == PROA_FUSE_REDUCTION) fprintf(out, "+%s", node->op->name);
}

static void print_dot_port(FILE *out, char prefix, int id, const char *name,
                           const proa_value *value) {
    fprintf(out, "  %c%d [shape=ellipse, label=\"", prefix, id);
    proa_print_escaped(out, name);
    fputs("\\n", out);
    print_type(out, value);
    fputs("\"];\n", out);
}

static int dot_id(const proa_value *value) {
    return value->producer ? value->producer->results[0]->id : value->id;
}

/* Constants are left out, since they would hide the shape of the network. */
void proa_graph_print_dot(FILE *out, const proa_graph *graph) {
    fputs("digraph model {\n  node [shape=box];\n", out);
    for (int i = 0; i < graph->body.input_count; i++)
        print_dot_port(out, 'v', graph->body.inputs[i]->id, graph->body.inputs[i]->name,
                       graph->body.inputs[i]);
    PROA_EACH_NODE (node, &graph->body) {
        int id = node->results[0]->id;
        fprintf(out, "  v%d [label=\"", id);
        proa_node_print_label(out, node);
        fputs("\\n", out);
        proa_print_escaped(out, node->origin);
        fputs("\\n", out);
        print_type(out, node->results[0]);
        fputs("\"];\n", out);
        for (int i = 0; i < node->operand_count; i++)
            if (!node->operands[i]->is_constant)
                fprintf(out, "  v%d -> v%d;\n", dot_id(node->operands[i]), id);
    }
    for (int i = 0; i < graph->body.output_count; i++) {
        const proa_output *output = &graph->body.outputs[i];
        print_dot_port(out, 'o', i, output->name, output->value);
        if (!output->value->is_constant) fprintf(out, "  v%d -> o%d;\n", dot_id(output->value), i);
    }
    fputs("}\n", out);
}
