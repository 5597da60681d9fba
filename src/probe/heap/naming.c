#include "probe/heap/naming.h"

#include "probe/compat/cpython/stdlib_objects.h"

enum { MOST_CONTEXTS = 16 };

static void cite(wo_recording *recording, wo_holder_row *row, PyCodeObject *code, int line) {
    char text[WO_PATH_SIZE];
    row->store_file = wo_intern(recording, wo_utf8(code->co_filename, text, sizeof text));
    row->store_function = wo_intern(recording, wo_utf8(code->co_name, text, sizeof text));
    row->store_line = line;
}

static bool is_users(PyCodeObject *code) {
    char file[WO_PATH_SIZE];
    return wo_is_user_file(wo_utf8(code->co_filename, file, sizeof file));
}

/* The last line of the code that stores to the attribute, or 0. */
static int find_store(PyCodeObject *code, PyObject *attribute) {
    wo_accesses accesses = {0};
    int line = 0;
    wo_bytecode_accesses(code, &accesses);
    WO_EACH (access, accesses)
        if (access->kind == WO_STORES_ATTRIBUTE && PyUnicode_Compare(access->name, attribute) == 0)
            line = wo_code_line(code, access->offset);
    WO_FREE(accesses);
    return line;
}

static bool is_on_stack(uint32_t site, uint32_t code) {
    while (site && wo_site_at(site)->code != code) site = wo_site_at(site)->parent;
    return site;
}

/* Of the user's functions that store to the attribute, prefers one that made what is held. */
static void cite_store(wo_heap_walk *walk, wo_holder_row *row, PyObject *attribute) {
    wo_map seen = {0};
    WO_EACH (node, walk->heap.nodes) {
        if (!node->object || !PyFunction_Check(node->object)) continue;
        PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(node->object);
        if (PySequence_Contains(code->co_names, attribute) != 1 || !is_users(code)) continue;
        int line = (*wo_map_slot(&seen, (uintptr_t)code))++ ? 0 : find_store(code, attribute);
        bool made_it = line && is_on_stack((uint32_t)row->made_site, wo_code_id(code));
        if (made_it || (line && !row->store_line)) cite(&walk->answer->recording, row, code, line);
        if (made_it) break;
    }
    wo_map_free(&seen);
}

/* The user's line that made the newest tensor on the cycle. */
static void cite_newest(wo_heap_walk *walk, wo_holder_row *row, uint32_t start) {
    const wo_heap *heap = &walk->heap;
    wo_block newest = {0};
    wo_ids cycle = {0};
    wo_shortest_cycle(&heap->graph, walk->tree.components, start, &cycle);
    WO_EACH (member, cycle)
        WO_TARGETS (target, &heap->graph, *member) {
            const wo_node *node = &heap->nodes.at[*target];
            if (node->kind == WO_NODE_STORAGE && heap->blocks.at[node->detail].birth > newest.birth)
                newest = heap->blocks.at[node->detail];
        }
    WO_FREE(cycle);
    const wo_site *site =
        wo_site_at(wo_site_above(newest.site, wo_site_at(newest.site)->user_depth));
    if (!site->depth) return;
    row->store_file = wo_intern(&walk->answer->recording, wo_code_at(site->code)->file);
    row->store_function = wo_intern(&walk->answer->recording, wo_code_at(site->code)->function);
    row->store_line = site->line;
}

/* A cycle is closed by an attribute if it has one, or else by a closure or its newest tensor. */
static void cite_cycle(wo_heap_walk *walk, wo_holder_row *row, uint32_t node) {
    wo_buffer unused = {0};
    wo_edge_name attribute = wo_cycle_print(&unused, &walk->heap, &walk->tree, node);
    wo_buffer_free(&unused);
    if (attribute.name) cite_store(walk, row, attribute.name);
    PyObject *start = walk->heap.nodes.at[node].object;
    PyCodeObject *code =
        start && PyFunction_Check(start) ? (PyCodeObject *)PyFunction_GET_CODE(start) : NULL;
    if (!row->store_line && code && is_users(code))
        cite(&walk->answer->recording, row, code, code->co_firstlineno);
    if (!row->store_line) cite_newest(walk, row, node);
}

/* Looks at the objects just above one on the path: its container, and whose attribute that is. */
static void describe_owner(wo_heap_walk *walk, wo_holder *holder) {
    const wo_heap *heap = &walk->heap;
    uint32_t id = holder->examples[0];
    for (int hop = 0; hop < 4; hop++) {
        id = walk->tree.parents[id];
        PyObject *object = heap->nodes.at[id].object;
        if (!object || PyModule_Check(object)) return;
        if (hop < 2 && !holder->row.capacity) holder->row.capacity = wo_container_capacity(object);
        if (wo_length(object) >= 0) continue;
        PyTypeObject *type = PyType_Check(object) ? (PyTypeObject *)object : Py_TYPE(object);
        holder->row.owner = wo_intern(&walk->answer->recording, wo_type_name(type));
        return;
    }
}

void wo_name_holders(wo_heap_walk *walk) {
    wo_recording *recording = &walk->answer->recording;
    WO_EACH (holder, walk->holders) {
        const wo_path *path = &walk->paths.all.at[holder->path];
        wo_holder_row *row = &holder->row;
        wo_buffer text = {0};
        wo_path_print(&text, &walk->paths, holder->path);
        row->path = wo_intern(recording, wo_buffer_text(&text));
        wo_buffer_free(&text);
        row->snapshot = walk->request->row.id;
        row->root = path->root;
        row->count = path->tally.count;
        if (path->variable) row->scope = wo_intern(recording, path->variable->scope);
        if (path->variable && path->variable->in_library) row->flags |= WO_HOLDER_LIBRARY;
        describe_owner(walk, holder);
        if (path->cycle)
            cite_cycle(walk, row, path->cycle);
        else if (path->edge.kind == WO_EDGE_ATTRIBUTE && path->edge.name && row->storages)
            cite_store(walk, row, path->edge.name);
    }
}

void wo_record_contexts(wo_heap_walk *walk) {
    wo_recording *recording = &walk->answer->recording;
    int count = 0;
    WO_EACH (variable, walk->heap.variables) {
        PyObject *object = walk->heap.nodes.at[variable->target].object;
        PyObject *exit =
            object && !variable->in_library ? wo_type_item(Py_TYPE(object), "__exit__") : NULL;
        if (!exit || !PyFunction_Check(exit) || count++ >= MOST_CONTEXTS) continue;
        wo_holder_row row = {.snapshot = walk->request->row.id,
                             .root = WO_ROOT_CONTEXT,
                             .path = wo_intern(recording, variable->name),
                             .scope = wo_intern(recording, variable->scope),
                             .owner = wo_intern(recording, wo_type_name(Py_TYPE(object)))};
        PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(exit);
        cite(recording, &row, code, code->co_firstlineno);
        WO_PUSH(recording->holders, row);
    }
}
