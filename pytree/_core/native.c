/* The C engine: the twin of python.py, which is the place to read what each function means.
 *
 * What keeps it from crashing:
 *  - Nothing recurses. Every stack is a Vec or a Frames, and moves to the heap as it grows.
 *  - Any call or allocation may run Python code, which may change any container. So children are
 *    copied out, with references, before anything else happens, and a new container is filled in
 *    one step, so that nobody sees it half made.
 *  - Nodes are checked as they are read.
 *  - Nothing that outlives a call refers to a user's class.
 * The words for users' errors are in explain.py. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define SMALL_ARITY 32    /* list and tuple nodes below this size are made once */
#define INDEX_KEYS 16384  /* and so are the first SequenceKeys, when they are needed */
#define TEXT_KEYS 4096    /* slots in the lasting cache of keys that hold a short str */
#define PATHS 16384       /* slots in the lasting cache of short paths */
#define DICT_NODES 2048   /* slots in the lasting cache of nodes of small dicts */
#define TAGS 64           /* slots in the lasting cache of namedtuple classes */
#define KINDS 8           /* slots in a call's cache of classes */
#define RECENT 16         /* slots in a call's cache of nodes' keys */
#define LARGE 4096        /* nodes from which a call counts as large: see QUIET */
#define INLINE 24         /* items that a stack holds before it moves to the heap */

#define ITEM PyTuple_GET_ITEM
#define ITEMS(tuple) (((PyTupleObject *)(tuple))->ob_item)
#define IS(obj, type) ((PyObject *)(obj) == (PyObject *)&(type))
#define SLOT(pointer, count) ((((uintptr_t)(pointer) >> 4) * 0x9E3779B1u >> 16) % (count))

enum { NODE_TYPE, NODE_ARITY, NODE_CONTEXT };                    /* nodes.Node */
enum { DEF_TYPE, DEF_FLATTEN, DEF_UNFLATTEN, DEF_FIELDS };       /* nodes.NodeDef */
enum { F_NAMES, F_STATIC, F_ARGUMENTS, F_KEYS, F_INIT, F_NODE }; /* nodes.Fields */

/* ---- Module state ---- */

#define IMPORTS(X) \
    X("collections", defaultdict) X("collections", deque) X("collections", namedtuple) \
    X("sys", modules) X("pytree._core.registry", SOURCES) X("pytree._core.nodes", MAX_DEPTH) \
    X("pytree._core.keys", SequenceKey) X("pytree._core.keys", MappingKey) \
    X("pytree._core.keys", GetAttrKey) X("pytree._core.tuples", plain_arity) \
    X("pytree._core.registry", NODES) X("pytree._core.registry", lookup) \
    X("pytree._core.registry", require) X("pytree._core.children", checked_pair) \
    X("pytree._core.children", child_keys) X("pytree._core.explain", too_deep) \
    X("pytree._core.explain", mismatched) X("pytree._core.explain", failed_flatten) \
    X("pytree._core.explain", failed_unflatten) X("pytree._core.explain", failed_leaf) \
    X("pytree._core.explain", failed_match)
#define STRINGS(X) X(default_factory) X(maxlen) X(_fields) X(__init__) X(_nodes) X(_num_leaves)

typedef struct {
#define DECLARE_IMPORT(module, name) PyObject *name;
#define DECLARE_STRING(name) PyObject *str_##name;
    IMPORTS(DECLARE_IMPORT)
    STRINGS(DECLARE_STRING)
    PyObject *empty, *small[2][SMALL_ARITY];
    /* These can be in no cycle, so the collector is spared them. */
    PyObject *index_keys[INDEX_KEYS], *text_keys[TEXT_KEYS], *paths[PATHS], *dict_nodes[DICT_NODES];
    /* Everything above is a reference, and everything below is not. */
    Py_ssize_t max_depth, key_offset;
    struct { unsigned int tag; Py_ssize_t arity; } tuples[TAGS];
} State;
#define STATE_REFERENCES (offsetof(State, max_depth) / sizeof(PyObject *))

/* In a large call, allocates without starting a garbage collection, which then waits for the next
 * allocation elsewhere, as it always does from Python 3.12 on. Otherwise a large result is scanned
 * over and over while it is made. No Python code may run inside. */
#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *resumed(PyObject *obj) { PyGC_Enable(); return obj; }
#define QUIET(allocation) (c->large && PyGC_Disable() ? resumed(allocation) : (allocation))
#else
#define QUIET(allocation) (allocation)
#endif

/* ---- Stacks ---- */

/* Owned references. An item that has been handed on is NULL. */
typedef struct { PyObject **at; Py_ssize_t size, room; PyObject *first[INLINE]; } Vec;

typedef struct {
    PyObject *obj;  /* the container, its node or its keys, as each walk needs */
    Py_ssize_t start, next, end;
} Frame;
typedef struct { Frame *at; Py_ssize_t size, room; Frame first[INLINE / 3]; } Frames;

#define INIT(stack) ((stack).at = (stack).first, (stack).size = 0, \
                     (stack).room = sizeof((stack).first) / sizeof((stack).first[0]))
#define RELEASE(stack) do { if ((stack).at != (stack).first) PyMem_Free((stack).at); } while (0)

static void *grown(void *at, void *first, Py_ssize_t *room, Py_ssize_t needed, size_t width) {
    Py_ssize_t wanted = Py_MAX(needed, *room * (*room < 4096 ? 4 : 2));
    if ((size_t)wanted > PY_SSIZE_T_MAX / width) return PyErr_NoMemory();
    void *moved = PyMem_Realloc(at == first ? NULL : at, wanted * width);
    if (!moved) return PyErr_NoMemory();
    if (at == first) memcpy(moved, first, *room * width);
    *room = wanted;
    return moved;
}

static inline int reserve(Vec *v, Py_ssize_t more) {
    if (v->size + more <= v->room) return 0;
    PyObject **at = grown(v->at, v->first, &v->room, v->size + more, sizeof *at);
    return at ? (v->at = at, 0) : -1;
}

/* Takes the reference, even on failure. NULL stands for an error already raised. */
static inline int push(Vec *v, PyObject *obj) {
    if (!obj) return -1;
    if (reserve(v, 1) < 0) { Py_DECREF(obj); return -1; }
    v->at[v->size++] = obj;
    return 0;
}

/* Copies the items of a list or tuple. */
static inline int extend(Vec *v, PyObject *sequence) {
    Py_ssize_t count = Py_SIZE(sequence);
    if (reserve(v, count) < 0) return -1;
    PyObject **from = PySequence_Fast_ITEMS(sequence), **to = v->at + v->size;
    for (Py_ssize_t i = 0; i < count; i++) to[i] = Py_NewRef(from[i]);
    v->size += count;
    return 0;
}

/* Copies items whose references the caller gives up, unless this fails. */
static inline int transfer(Vec *v, PyObject **from, Py_ssize_t count) {
    if (reserve(v, count) < 0) return -1;
    PyObject **to = v->at + v->size;
    for (Py_ssize_t i = 0; i < count; i++) to[i] = from[i];
    v->size += count;
    return 0;
}

static inline void cut(Vec *v, Py_ssize_t size) {
    PyObject **at = v->at;
    for (Py_ssize_t i = v->size; i > size; i--) Py_XDECREF(at[i - 1]);
    if (v->size > size) v->size = size;
}

static inline void drop(Vec *v) { cut(v, 0); RELEASE(*v); }

/* Moves the items from `start` on into a new, unfilled list or tuple. */
static inline PyObject *move_into(PyObject *sequence, Vec *v, Py_ssize_t start) {
    if (!sequence) return NULL;
    PyObject **to = PySequence_Fast_ITEMS(sequence), **from = v->at + start;
    for (Py_ssize_t i = 0, count = v->size - start; i < count; i++) to[i] = from[i];
    v->size = start;
    return sequence;
}
#define TAKE_LIST(v, start) move_into(PyList_New((v)->size - (start)), v, start)
#define TAKE_TUPLE(v, start) move_into(PyTuple_New((v)->size - (start)), v, start)

static PyObject *copy_tuple(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) ITEMS(tuple)[i] = Py_NewRef(items[i]);
    return tuple;
}

static inline int enter(Frames *f, Frame frame) {
    if (f->size == f->room) {
        Frame *at = grown(f->at, f->first, &f->room, f->size + 1, sizeof *at);
        if (!at) return -1;
        f->at = at;
    }
    f->at[f->size++] = frame;
    return 0;
}

/* ---- One call ---- */

typedef enum { LEAF, LIST, TUPLE, DICT, ORDERED, DEFAULT, DEQUE, NAMED, CUSTOM, FAILED } Kind;

typedef struct {
    PyObject *cls, *def;  /* owned; def is the NodeDef of a CUSTOM class */
    PyObject *node;       /* owned: the class's latest node, which the next instance may share */
    Kind kind;
} Class;

typedef struct {
    State *s;
    Py_ssize_t work;
    int classes_used, large;
    Class classes[KINDS];
} Call;

static inline void begin(Call *c, PyObject *module) {
    c->s = PyModule_GetState(module);
    c->work = c->classes_used = c->large = 0;
}

static inline void forget(Class *known) {
    Py_DECREF(known->cls);
    Py_XDECREF(known->def);
    Py_XDECREF(known->node);
}

static inline void finish(Call *c) {
    while (c->classes_used) forget(&c->classes[--c->classes_used]);
}

/* Now and then, lets other threads run and Ctrl-C through. */
static inline int tick(Call *c, Py_ssize_t work) {
    if ((c->work += work) < (1 << 18)) return 0;
    c->work = 0;
    Py_BEGIN_ALLOW_THREADS
    Py_END_ALLOW_THREADS
    return PyErr_CheckSignals();
}

static int damaged(void) {
    PyErr_SetString(PyExc_ValueError, "The TreeSpec is damaged.");
    return -1;
}

/* PyLong_AsSsize_t, without the call for an int of one digit. */
static inline Py_ssize_t count_of(PyObject *number) {
#if PY_VERSION_HEX < 0x030C0000
    if (Py_SIZE(number) == 1) return ((PyLongObject *)number)->ob_digit[0];
#else
    if (PyUnstable_Long_IsCompact((PyLongObject *)number)) return PyUnstable_Long_CompactValue((PyLongObject *)number);
#endif
    return PyLong_AsSsize_t(number);
}

/* The arity of a node that is not None, or -1. */
static inline Py_ssize_t arity_of(PyObject *node) {
    if (!PyTuple_CheckExact(node) || Py_SIZE(node) != 3 || !PyLong_CheckExact(ITEM(node, NODE_ARITY)))
        return damaged();
    Py_ssize_t arity = count_of(ITEM(node, NODE_ARITY));
    return arity < 0 ? damaged() : arity;
}

/* The keys of a dict node, borrowed. */
static inline PyObject *keys_of(PyObject *node, Kind kind, Py_ssize_t arity) {
    PyObject *keys = ITEM(node, NODE_CONTEXT);
    if (kind == DEFAULT) keys = PyTuple_CheckExact(keys) && Py_SIZE(keys) == 2 ? ITEM(keys, 1) : NULL;
    if (keys && PyTuple_CheckExact(keys) && Py_SIZE(keys) == arity) return keys;
    damaged();
    return NULL;
}

/* The error in flight, to show to explain.py. NULL leaves alone what is not an Exception. */
static PyObject *caught(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return error;
}

/* Raises `error` again, unless explaining it raised another. Takes both references. */
static void rethrow(PyObject *error, PyObject *explained) {
    if (!explained) { Py_DECREF(error); return; }
    Py_DECREF(explained);
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
}

#define EXPLAIN(function, format, ...) do { \
    PyObject *error_ = caught(); \
    if (error_) rethrow(error_, PyObject_CallFunction(function, "O" format, error_, __VA_ARGS__)); \
} while (0)

/* ---- Classes ---- */

static inline Kind builtin_kind(State *s, PyObject *cls) {
    return IS(cls, PyDict_Type) ? DICT : IS(cls, PyList_Type) ? LIST : IS(cls, PyTuple_Type) ? TUPLE
         : IS(cls, PyODict_Type) ? ORDERED : cls == s->defaultdict ? DEFAULT
         : cls == s->deque ? DEQUE : CUSTOM;
}

/* tuples.plain_arity, or -2 on error. A version tag names one state of one class and is never
 * reused, so the cache needs no reference and notices a class that is changed. */
static Py_ssize_t plain_arity(State *s, PyObject *cls) {
    if (!PyType_Check(cls) || !PyType_FastSubclass((PyTypeObject *)cls, Py_TPFLAGS_TUPLE_SUBCLASS))
        return -1;
    unsigned int tag = ((PyTypeObject *)cls)->tp_version_tag;
    if (tag && s->tuples[tag % TAGS].tag == tag) return s->tuples[tag % TAGS].arity;
    PyObject *answer = PyObject_CallOneArg(s->plain_arity, cls);
    if (!answer) return -2;
    Py_ssize_t arity = PyLong_AsSsize_t(answer);
    Py_DECREF(answer);
    if (arity == -1 && PyErr_Occurred()) return -2;
    s->tuples[tag % TAGS].tag = tag;
    return s->tuples[tag % TAGS].arity = arity;
}

/* Whether another library's registry has the class. */
static int is_foreign(State *s, PyObject *cls) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(s->SOURCES); i++) {
        PyObject *source = PyList_GET_ITEM(s->SOURCES, i);
        PyObject *module = PyDict_GetItemWithError(s->modules, ITEM(source, 0));
        if (module && !PyModule_Check(module)) return 1;  /* unusual: let registry.lookup decide */
        PyObject *table = module ? PyDict_GetItemWithError(PyModule_GetDict(module), ITEM(source, 1)) : NULL;
        if (!table) { if (PyErr_Occurred()) return -1; continue; }
        Py_INCREF(table);
        int found = PySequence_Contains(table, cls);
        Py_DECREF(table);
        if (found) return found;
    }
    return 0;
}

/* registry.lookup, without the call in the common cases. */
static Kind classify(State *s, PyObject *cls, PyObject **def) {
    *def = Py_XNewRef(PyDict_GetItemWithError(s->NODES, cls));
    if (*def) return CUSTOM;
    if (PyErr_Occurred()) return FAILED;
    if (PyType_Check(cls) && !PyType_FastSubclass((PyTypeObject *)cls, Py_TPFLAGS_TUPLE_SUBCLASS)) {
        int foreign = is_foreign(s, cls);
        if (foreign <= 0) return foreign ? FAILED : LEAF;
    }
    Py_ssize_t arity = plain_arity(s, cls);
    if (arity != -1) return arity < 0 ? FAILED : NAMED;
    if (!(*def = PyObject_CallOneArg(s->lookup, cls))) return FAILED;
    if (*def != Py_None) return CUSTOM;
    Py_CLEAR(*def);
    return LEAF;
}

/* What this call knows of a class that is not built in. Valid until the next class_of. */
static inline Class *class_of(Call *c, PyObject *cls) {
    for (int i = 0; i < c->classes_used; i++)
        if (c->classes[i].cls == cls) return &c->classes[i];
    Class found = {Py_NewRef(cls), NULL, NULL, LEAF};
    found.kind = classify(c->s, cls, &found.def);
    if (found.kind == FAILED) { Py_DECREF(cls); return NULL; }
    Class *slot = &c->classes[c->classes_used < KINDS ? c->classes_used : (int)SLOT(cls, KINDS)];
    if (c->classes_used < KINDS) c->classes_used++; else forget(slot);
    *slot = found;
    return slot;
}

/* ---- Taking one container apart ----
 * Each split_ function pushes the children onto `out`. If `node` is not NULL it gets the node. */

/* Takes the reference to `context`. */
static PyObject *new_node(PyObject *type, Py_ssize_t arity, PyObject *context) {
    PyObject *count = context ? PyLong_FromSsize_t(arity) : NULL;
    PyObject *node = count ? PyTuple_New(3) : NULL;
    if (!node) { Py_XDECREF(count); Py_XDECREF(context); return NULL; }
    ITEMS(node)[NODE_TYPE] = Py_NewRef(type);
    ITEMS(node)[NODE_ARITY] = count;
    ITEMS(node)[NODE_CONTEXT] = context;
    return node;
}

static inline int same_items(PyObject *tuple, PyObject *const *items, Py_ssize_t count) {
    if (Py_SIZE(tuple) != count) return 0;
    for (Py_ssize_t i = 0; i < count; i++) if (ITEM(tuple, i) != items[i]) return 0;
    return 1;
}

static inline int read_dict(PyObject *dict, Vec *keys, Vec *out) {
    Py_ssize_t position = 0, count = PyDict_GET_SIZE(dict);
    PyObject *key, *value;
    if (reserve(out, count) < 0 || (keys && reserve(keys, count) < 0)) return -1;
    PyObject **values = out->at + out->size, **names = keys ? keys->at : NULL;
    Py_ssize_t i = 0;
    for (; i < count && PyDict_Next(dict, &position, &key, &value); i++) {
        values[i] = Py_NewRef(value);
        if (names) names[i] = key;
    }
    out->size += i;
    if (keys) keys->size = i;
    return 0;
}

typedef struct { PyObject **next, **end; } Expected;

static int expect_key(PyObject *obj, void *argument) {
    Expected *keys = argument;
    if (obj != *keys->next) return PyDict_CheckExact(obj) ? 0 : -1;  /* its __dict__ comes first */
    return ++keys->next == keys->end;
}

/* Whether an OrderedDict has the order of the dict beneath it, as it does until move_to_end. It
 * shows the collector its keys in its own order, which is far quicker than iterating over it. */
static int is_in_order(PyObject *dict, Vec *keys) {
    Expected expected = {keys->at, keys->at + keys->size};
    return !keys->size || PyODict_Type.tp_traverse(dict, expect_key, &expected) == 1;
}

static int split_reordered(PyObject *dict, Vec *out, PyObject **node) {
    PyObject *keys = PySequence_Tuple(dict);
    if (!keys) return -1;
    Py_ssize_t arity = Py_SIZE(keys), read = 0;
    while (read < arity && push(out, PyObject_GetItem(dict, ITEM(keys, read))) == 0) read++;
    if (read < arity || !node) { Py_DECREF(keys); return read < arity ? -1 : 0; }
    return (*node = new_node((PyObject *)&PyODict_Type, arity, keys)) ? 0 : -1;
}

/* Whether a key may be kept after the call: it is small and refers to nothing. */
static inline int is_name(PyObject *key) {
    return PyUnicode_CheckExact(key) && PyUnicode_GET_LENGTH(key) <= 200;
}

/* Programs walk dicts with the very same keys again and again, in one tree and in the next. They
 * share a node, which saves time and most of a spec's memory. */
static inline PyObject *dict_node(State *s, PyObject *dict, Kind kind, Vec *keys) {
    PyObject *type = (PyObject *)Py_TYPE(dict);
    Py_ssize_t arity = keys->size;
    uintptr_t mixed = arity ? (uintptr_t)keys->at[0] + 3 * (uintptr_t)keys->at[arity - 1] : 0;
    PyObject **kept = &s->dict_nodes[SLOT(mixed + 16 * arity, DICT_NODES)];
    if (*kept && ITEM(*kept, NODE_TYPE) == type && same_items(ITEM(*kept, NODE_CONTEXT), keys->at, arity))
        return Py_NewRef(*kept);
    int keep = arity <= 64 && kind != DEFAULT;
    for (Py_ssize_t i = 0; i < arity; i++) {
        Py_INCREF(keys->at[i]);
        keep = keep && is_name(keys->at[i]);
    }
    PyObject *context = TAKE_TUPLE(keys, 0);
    if (!context) { cut(keys, 0); return NULL; }
    if (kind == DEFAULT) context = Py_BuildValue("NN", PyObject_GetAttr(dict, s->str_default_factory), context);
    PyObject *node = new_node(type, arity, context);
    if (node && keep) Py_XSETREF(*kept, Py_NewRef(node));
    return node;
}

static inline int split_dict(State *s, PyObject *dict, Kind kind, Vec *out, PyObject **node) {
    Vec keys;  /* borrowed, until dict_node has to keep them */
    INIT(keys);
    Py_ssize_t start = out->size;
    int status = read_dict(dict, node || kind == ORDERED ? &keys : NULL, out);
    if (status == 0 && kind == ORDERED && !is_in_order(dict, &keys)) {
        cut(out, start);
        status = split_reordered(dict, out, node);
    } else if (status == 0 && node && !(*node = dict_node(s, dict, kind, &keys))) status = -1;
    RELEASE(keys);
    return status;
}

static int split_deque(State *s, PyObject *deque, Vec *out, PyObject **node) {
    PyObject *items = PySequence_List(deque);
    if (!items) return -1;
    Py_ssize_t arity = Py_SIZE(items);
    int status = extend(out, items);
    Py_DECREF(items);
    if (status < 0 || !node) return status;
    return (*node = new_node(s->deque, arity, PyObject_GetAttr(deque, s->str_maxlen))) ? 0 : -1;
}

/* The class's latest node if it has this very context, or else a new one. Takes `context`. */
static inline PyObject *shared_node(Class *known, PyObject *type, Py_ssize_t arity, PyObject *context) {
    PyObject *last = known->node;
    if (last && ITEM(last, NODE_CONTEXT) == context && count_of(ITEM(last, NODE_ARITY)) == arity)
        Py_DECREF(context);
    else
        Py_XSETREF(known->node, new_node(type, arity, context));
    return Py_XNewRef(known->node);
}

/* Whether a static value is surely hashable and no array, so that it needs no check. */
static int is_plain(PyObject *value, int depth) {
    if (PyTuple_CheckExact(value) && depth) {
        for (Py_ssize_t i = 0; i < Py_SIZE(value); i++)
            if (!is_plain(ITEM(value, i), 0)) return 0;
        return 1;
    }
    return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value)
        || PyBool_Check(value) || value == Py_None || PyFunction_Check(value) || PyCFunction_Check(value);
}

/* Returns 1 for an instance that the Python flatten function must handle. */
static int split_fields(Class *known, PyObject *obj, PyObject *fields, Vec *out, PyObject **node) {
    PyObject *arguments = ITEM(fields, F_ARGUMENTS), *base = ITEM(fields, F_NODE);
    Py_ssize_t start = out->size, arity = Py_SIZE(ITEM(fields, F_NAMES));
    Py_ssize_t statics = Py_SIZE(arguments) - arity;
    int drops_none = ITEM(fields, F_INIT) == Py_True;
    for (Py_ssize_t i = 0; i < arity + statics; i++) {
        PyObject *value = Py_TYPE(obj)->tp_getattro == PyObject_GenericGetAttr
            ? PyObject_GenericGetAttr(obj, ITEM(arguments, i)) : PyObject_GetAttr(obj, ITEM(arguments, i));
        if (push(out, value) < 0) return -1;
        if (i < arity && drops_none && value == Py_None) { cut(out, start); return 1; }
    }
    if (!statics) { if (node) *node = Py_NewRef(base); return 0; }
    PyObject **values = out->at + start + arity, *last = known->node;
    if (!last || count_of(ITEM(last, NODE_ARITY)) != arity
        || !same_items(ITEM(ITEM(last, NODE_CONTEXT), 3), values, statics)) {
        for (Py_ssize_t i = 0; i < statics; i++)
            if (!is_plain(values[i], 1)) { cut(out, start); return 1; }
        PyObject *names = ITEM(base, NODE_CONTEXT), *taken = TAKE_TUPLE(out, start + arity);
        PyObject *context = taken ? PyTuple_Pack(4, ITEM(names, 0), ITEM(names, 1), ITEM(fields, F_STATIC), taken) : NULL;
        Py_XDECREF(taken);
        Py_XSETREF(known->node, new_node(ITEM(base, NODE_TYPE), arity, context));
        if (!known->node) return -1;
    }
    cut(out, start + arity);
    if (node) *node = Py_NewRef(known->node);
    return 0;
}

static int split_custom(State *s, Class *known, PyObject *obj, Vec *out, PyObject **node) {
    if (known->kind == NAMED) {
        if (extend(out, obj) < 0) return -1;
        return !node || (*node = shared_node(known, s->namedtuple, Py_SIZE(obj), Py_NewRef(known->cls))) ? 0 : -1;
    }
    PyObject *fields = ITEM(known->def, DEF_FIELDS);
    int status = fields == Py_None ? 1 : split_fields(known, obj, fields, out, node);
    if (status != 1) return status;
    PyObject *pair = PyObject_CallOneArg(ITEM(known->def, DEF_FLATTEN), obj);
    if (pair && !(PyTuple_CheckExact(pair) && Py_SIZE(pair) == 2
                  && (PyList_CheckExact(ITEM(pair, 0)) || PyTuple_CheckExact(ITEM(pair, 0)))))
        Py_SETREF(pair, PyObject_CallFunctionObjArgs(s->checked_pair, known->cls, pair, NULL));
    if (!pair) return -1;
    Py_ssize_t arity = Py_SIZE(ITEM(pair, 0));
    status = extend(out, ITEM(pair, 0));
    if (status == 0 && node) {
        *node = shared_node(known, ITEM(known->def, DEF_TYPE), arity, Py_NewRef(ITEM(pair, 1)));
        if (!*node) status = -1;
    }
    Py_DECREF(pair);
    return status;
}

static inline int split_builtin(State *s, PyObject *obj, Kind kind, Vec *out, PyObject **node) {
    if (kind == DEQUE) return split_deque(s, obj, out, node);
    if (kind != LIST && kind != TUPLE) return split_dict(s, obj, kind, out, node);
    Py_ssize_t arity = Py_SIZE(obj);
    if (extend(out, obj) < 0) return -1;
    if (!node) return 0;
    *node = arity < SMALL_ARITY ? Py_NewRef(s->small[kind == TUPLE][arity])
                                : new_node((PyObject *)Py_TYPE(obj), arity, Py_NewRef(Py_None));
    return *node ? 0 : -1;
}

/* The keys of a registered node's children as a tuple, or None where the node tells them. */
static PyObject *custom_keys(State *s, Class *known, PyObject *obj, PyObject *node) {
    if (known->kind == NAMED) return Py_NewRef(Py_None);
    PyObject *fields = ITEM(known->def, DEF_FIELDS);
    Py_ssize_t arity = count_of(ITEM(node, NODE_ARITY));
    if (fields != Py_None && Py_SIZE(ITEM(fields, F_KEYS)) == arity) return Py_NewRef(ITEM(fields, F_KEYS));
    PyObject *keys = PyObject_CallFunctionObjArgs(s->child_keys, obj, node, known->def, NULL);
    if (keys) Py_SETREF(keys, PySequence_Tuple(keys));
    if (keys && Py_SIZE(keys) != arity && damaged()) Py_CLEAR(keys);
    return keys;
}

/* ---- Flattening ---- */

static PyObject *trail_of(Frames *frames, PyObject *last) {
    PyObject *trail = PyTuple_New(frames->size);  /* frame 0 only holds the root */
    if (!trail) return NULL;
    for (Py_ssize_t i = 1; i < frames->size; i++) ITEMS(trail)[i - 1] = Py_NewRef(frames->at[i].obj);
    ITEMS(trail)[frames->size - 1] = Py_NewRef(last);
    return trail;
}

/* Adds a leaf's node for each leading item that is of `leaf_type`, and returns their number. */
static inline Py_ssize_t leaf_run(PyObject **items, Py_ssize_t count, PyTypeObject *leaf_type, Vec *nodes) {
    Py_ssize_t run = 0;
    while (run < count && Py_TYPE(items[run]) == leaf_type) run++;
    if (!nodes || !run) return run;
    if (reserve(nodes, run) < 0) return -1;
    PyObject **to = nodes->at + nodes->size;
    for (Py_ssize_t i = 0; i < run; i++) to[i] = Py_NewRef(Py_None);
    nodes->size += run;
    return run;
}

/* Collects the leaves; the nodes, if wanted; and with them custom_keys for each class that is
 * not built in, if wanted. */
static inline Py_ALWAYS_INLINE int walk(Call *c, PyObject *tree, PyObject *is_leaf, Vec *leaves, Vec *nodes, Vec *keys) {
    State *s = c->s;
    Vec pending;  /* a frame owns its obj, and the items here from its `next` to its `end` */
    Frames frames;
    INIT(pending);
    INIT(frames);
    PyObject *obj = NULL, *node = NULL;
    PyTypeObject *leaf_type = NULL;  /* kept alive by the call's classes; reset when they change */
    int status = -1;
    pending.at[pending.size++] = Py_NewRef(tree);
    frames.at[frames.size++] = (Frame){NULL, 0, 0, 1};
    while (frames.size) {
        Frame *top = &frames.at[frames.size - 1];
        /* Most of a tree is runs of leaves of one type. */
        Py_ssize_t run = leaf_run(pending.at + top->next, top->end - top->next, leaf_type, nodes);
        if (run < 0 || (run && transfer(leaves, pending.at + top->next, run) < 0)) goto done;
        if ((top->next += run) == top->end) {
            pending.size = top->start;
            frames.size--;
            Py_XDECREF(top->obj);
            continue;
        }
        obj = pending.at[top->next++];
        Kind kind = CUSTOM;
        Class *known = NULL;
        if (is_leaf != Py_None) {
            PyObject *answer = PyObject_CallOneArg(is_leaf, obj);
            int truth = answer ? PyObject_IsTrue(answer) : -1;
            Py_XDECREF(answer);
            if (truth < 0) goto failed;
            if (truth) kind = LEAF;
        }
        if (kind != LEAF && (kind = builtin_kind(s, (PyObject *)Py_TYPE(obj))) == CUSTOM) {
            if (c->classes_used == KINDS) leaf_type = NULL;
            if (!(known = class_of(c, (PyObject *)Py_TYPE(obj)))) goto failed;
            if ((kind = known->kind) == LEAF && is_leaf == Py_None) leaf_type = (PyTypeObject *)known->cls;
        }
        if (kind == LEAF) {
            if (push(leaves, Py_NewRef(obj)) < 0 || (nodes && push(nodes, Py_NewRef(Py_None)) < 0)) goto done;
            Py_CLEAR(obj);
            if (tick(c, 1) < 0) goto done;
            continue;
        }
        /* The children go among the leaves, where most of them stay. */
        Py_ssize_t first = leaves->size, depth = frames.size - 1;
        if ((known ? split_custom(s, known, obj, leaves, nodes ? &node : NULL)
                   : split_builtin(s, obj, kind, leaves, nodes ? &node : NULL)) < 0) goto failed;
        if (nodes && push(nodes, node) < 0) goto done;
        if (keys && push(keys, known ? custom_keys(s, known, obj, node) : Py_NewRef(Py_None)) < 0) goto failed;
        if (depth > 3 && (obj == frames.at[depth / 2 + 1].obj || depth == s->max_depth)) {
            Py_XDECREF(PyObject_CallFunction(s->too_deep, "(N)", trail_of(&frames, obj)));
            goto done;
        }
        Py_ssize_t arity = leaves->size - first, start = pending.size;
        if (tick(c, 1 + arity) < 0 || (run = leaf_run(leaves->at + first, arity, leaf_type, nodes)) < 0) goto done;
        if (run == arity) { Py_CLEAR(obj); continue; }
        if (transfer(&pending, leaves->at + first + run, arity - run) < 0) goto done;
        if (enter(&frames, (Frame){obj, start, start, pending.size}) < 0) goto done;
        leaves->size = first + run;
        obj = NULL;
    }
    status = 0;
    goto done;
failed:
    EXPLAIN(s->failed_flatten, "N", trail_of(&frames, obj));
done:
    Py_XDECREF(obj);
    for (Frame *frame = frames.at; frame < frames.at + frames.size; frame++) {
        while (frame->next < frame->end) Py_DECREF(pending.at[frame->next++]);
        Py_XDECREF(frame->obj);
    }
    RELEASE(pending);
    RELEASE(frames);
    return status;
}

/* ---- Paths ---- */

#define KEY_VALUE(s, key) (*(PyObject **)((char *)(key) + (s)->key_offset))

/* An instance of one of the three key classes, which have one slot each. Takes `value`. A key that
 * can be in no cycle is untracked, as the collector itself would do for a tuple. */
static inline PyObject *new_key(State *s, PyObject *cls, PyObject *value) {
    PyObject *key = value ? ((PyTypeObject *)cls)->tp_alloc((PyTypeObject *)cls, 0) : NULL;
    if (!key) { Py_XDECREF(value); return NULL; }
    KEY_VALUE(s, key) = value;
    if (!PyType_IS_GC(Py_TYPE(value))) PyObject_GC_UnTrack(key);
    return key;
}

/* Programs walk trees with the same names again and again, so their keys are kept. */
static inline PyObject *named_key(State *s, PyObject *cls, PyObject *name) {
    if (!is_name(name)) return new_key(s, cls, Py_NewRef(name));
    PyObject **kept = &s->text_keys[SLOT(name, TEXT_KEYS)];
    if (*kept && KEY_VALUE(s, *kept) == name && (PyObject *)Py_TYPE(*kept) == cls) return Py_NewRef(*kept);
    PyObject *key = new_key(s, cls, Py_NewRef(name));  /* first: a finalizer may refill the slot */
    if (key) Py_XSETREF(*kept, Py_NewRef(key));
    return key;
}

/* Borrowed: the first ones are kept for ever, and the rest in `extra`. */
static inline PyObject *index_key(State *s, Py_ssize_t index, Vec *extra) {
    if (index < INDEX_KEYS && s->index_keys[index]) return s->index_keys[index];
    PyObject *key = new_key(s, s->SequenceKey, PyLong_FromSsize_t(index));
    if (index < INDEX_KEYS && !s->index_keys[index]) return s->index_keys[index] = key;
    return push(extra, key) < 0 ? NULL : key;
}

/* nodes.node_keys for a built-in node, as a tuple; None if they are positions. */
static PyObject *node_keys(Call *c, PyObject *node, Py_ssize_t arity) {
    State *s = c->s;
    PyObject *type = ITEM(node, NODE_TYPE), *names, *cls = s->MappingKey;
    Kind kind = builtin_kind(s, type);
    if (kind == LIST || kind == TUPLE || kind == DEQUE) return Py_NewRef(Py_None);
    if (kind == CUSTOM) {
        cls = s->GetAttrKey;
        names = PyObject_GetAttr(ITEM(node, NODE_CONTEXT), s->str__fields);
    } else names = Py_XNewRef(keys_of(node, kind, arity));
    if (!names) return NULL;
    Vec keys;
    INIT(keys);
    PyObject *result = NULL;
    if (!PyTuple_Check(names) || Py_SIZE(names) != arity) result = Py_NewRef(Py_None);
    else {
        while (keys.size < arity && push(&keys, QUIET(named_key(s, cls, ITEM(names, keys.size)))) == 0) {}
        if (keys.size == arity) result = TAKE_TUPLE(&keys, 0);
    }
    drop(&keys);
    Py_DECREF(names);
    return result;
}

/* Whether a key is of one of the three classes and holds a name or a position. */
static inline int is_atom(State *s, PyObject *key) {
    PyObject *cls = (PyObject *)Py_TYPE(key);
    if (cls != s->MappingKey && cls != s->SequenceKey && cls != s->GetAttrKey) return 0;
    PyObject *value = KEY_VALUE(s, key);
    return value && (cls == s->SequenceKey ? PyLong_CheckExact(value) : is_name(value));
}

/* A path as a tuple. One of atoms is in no cycle, and is left in `*kept` for the next walk. */
static inline PyObject *new_path(Call *c, Vec *path, int atoms, PyObject **kept) {
    if (kept && *kept && same_items(*kept, path->at, path->size)) return Py_NewRef(*kept);
    PyObject *copy = QUIET(copy_tuple(path->at, path->size));
    if (!copy || !atoms || !path->size) return copy;
    PyObject_GC_UnTrack(copy);
    if (kept && path->size <= 16) Py_XSETREF(*kept, Py_NewRef(copy));
    return copy;
}

/* The path of each leaf, from what `walk` collected. Frames borrow their keys from `keys`. */
static int find_paths(Call *c, Vec *nodes, Vec *keys, Vec *paths) {
    State *s = c->s;
    struct { PyObject *node, *keys; } recent[RECENT] = {{NULL, NULL}};
    c->large = nodes->size >= LARGE;
    Vec path;  /* borrowed from `keys`, from the module, or from `extra` */
    Vec extra;
    Frames frames;
    INIT(path), INIT(extra);
    INIT(frames);
    int status = -1;
    for (Py_ssize_t index = 0, containers = 0; index < nodes->size; index++) {
        PyObject *node = nodes->at[index];
        int atoms = 1;  /* a frame's start says whether the keys above it are all atoms */
        if (index) {
            while (frames.at[frames.size - 1].next == frames.at[frames.size - 1].end) frames.size--;
            Frame *top = &frames.at[frames.size - 1];
            PyObject *key = top->obj == Py_None ? QUIET(index_key(s, top->next, &extra)) : ITEM(top->obj, top->next);
            path.size = frames.size - 1;
            if (!key || transfer(&path, &key, 1) < 0) goto done;
            top->next++;
            atoms = top->start && (top->obj == Py_None || is_atom(s, key));
        }
        if (node == Py_None) {
            /* Trees of different sizes start at different slots. */
            size_t slot = (SLOT(nodes->size << 4, PATHS) + paths->size) % PATHS;
            PyObject **kept = nodes->size <= PATHS ? &s->paths[slot] : NULL;
            if (push(paths, new_path(c, &path, atoms, kept)) < 0) goto done;
            if (tick(c, 4 + path.size) < 0) goto done;
            continue;
        }
        Py_ssize_t arity = count_of(ITEM(node, NODE_ARITY)), slot = SLOT(node, RECENT);
        PyObject **own = &keys->at[containers++];
        if (*own == Py_None) {
            PyObject *made = recent[slot].node == node ? Py_NewRef(recent[slot].keys) : node_keys(c, node, arity);
            if (!made) goto done;
            Py_SETREF(*own, made);
            recent[slot].node = node;
            recent[slot].keys = made;
        }
        if (enter(&frames, (Frame){*own, atoms, 0, arity}) < 0) goto done;
    }
    status = 0;
done:
    RELEASE(path);
    drop(&extra);
    RELEASE(frames);
    return status;
}

/* ---- Rebuilding ----
 * Each build_ function makes a container of the values from `start` on. The caller cuts off
 * whichever of them are left. */

static PyObject *build_dict(Call *c, PyObject *node, Kind kind, Vec *values, Py_ssize_t start) {
    Py_ssize_t arity = values->size - start;
    PyObject *keys = keys_of(node, kind, arity);
    if (!keys) return NULL;
    PyObject *dict = kind == DICT ? QUIET(arity > 10 ? _PyDict_NewPresized(arity) : PyDict_New())
                   : kind == ORDERED ? QUIET(PyODict_New())
                   : PyObject_CallOneArg(c->s->defaultdict, ITEM(ITEM(node, NODE_CONTEXT), 0));
    int (*set)(PyObject *, PyObject *, PyObject *) = kind == ORDERED ? PyODict_SetItem : PyDict_SetItem;
    for (Py_ssize_t i = 0; dict && i < arity; i++)
        if (set(dict, ITEM(keys, i), values->at[start + i]) < 0) Py_CLEAR(dict);
    return dict;
}

static PyObject *build_namedtuple(Call *c, PyObject *cls, Vec *values, Py_ssize_t start) {
    Py_ssize_t arity = values->size - start, plain = plain_arity(c->s, cls);
    if (plain == -2) return NULL;
    if (plain != arity) return PyObject_Vectorcall(cls, values->at + start, arity, NULL);
    PyObject *tuple = QUIET(((PyTypeObject *)cls)->tp_alloc((PyTypeObject *)cls, arity));
#if PY_VERSION_HEX >= 0x030E0000
    if (tuple) ((PyTupleObject *)tuple)->ob_hash = -1;
#endif
    return move_into(tuple, values, start);
}

/* Whether a context is the usual one for these fields, and the class is made in the usual way. */
static inline int suits_fields(PyObject *cls, PyObject *fields, PyObject *context, Py_ssize_t arity) {
    PyObject *usual = ITEM(ITEM(fields, F_NODE), NODE_CONTEXT), *statics = ITEM(fields, F_STATIC);
    if (((PyTypeObject *)cls)->tp_new != PyBaseObject_Type.tp_new
        || Py_TYPE(cls)->tp_call != PyType_Type.tp_call || arity != Py_SIZE(ITEM(fields, F_NAMES)))
        return 0;
    if (!Py_SIZE(statics)) return context == usual;
    return PyTuple_CheckExact(context) && Py_SIZE(context) == 4 && ITEM(context, 0) == ITEM(usual, 0)
        && ITEM(context, 1) == ITEM(usual, 1) && ITEM(context, 2) == statics
        && PyTuple_CheckExact(ITEM(context, 3)) && Py_SIZE(ITEM(context, 3)) == Py_SIZE(statics);
}

static PyObject *build_fields(Call *c, PyObject *cls, PyObject *fields, PyObject *context, Vec *values, Py_ssize_t start) {
    PyObject *arguments = ITEM(fields, F_ARGUMENTS), *init = NULL;
    Py_ssize_t count = Py_SIZE(arguments);
    if (Py_SIZE(context) == 4 && extend(values, ITEM(context, 3)) < 0) return NULL;
    if (ITEM(fields, F_INIT) == Py_True) {
        init = _PyType_Lookup((PyTypeObject *)cls, c->s->str___init__);
        if (!init || !PyFunction_Check(init))
            return PyObject_Vectorcall(cls, values->at + start, 0, count ? arguments : NULL);
        Py_INCREF(init);
    }
    PyObject *obj = reserve(values, 1) < 0 ? NULL : QUIET(PyBaseObject_Type.tp_new((PyTypeObject *)cls, c->s->empty, NULL));
    PyObject **at = values->at + start;
    if (obj && init) {  /* cls(**fields), without packing the keywords into a dict and out again */
        memmove(at + 1, at, count * sizeof *at);
        at[0] = Py_NewRef(obj);
        values->size++;
        PyObject *result = PyObject_Vectorcall(init, at, 1, count ? arguments : NULL);
        if (result && result != Py_None)
            PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%.200s'", Py_TYPE(result)->tp_name);
        if (result != Py_None) Py_CLEAR(obj);
        Py_XDECREF(result);
    }
    for (Py_ssize_t i = 0; obj && !init && i < count; i++)
        if (PyObject_GenericSetAttr(obj, ITEM(arguments, i), at[i]) < 0) Py_CLEAR(obj);
    Py_XDECREF(init);
    return obj;
}

static PyObject *build_custom(Call *c, PyObject *cls, PyObject *context, Vec *values, Py_ssize_t start) {
    Class *known = class_of(c, cls);
    if (!known) return NULL;
    PyObject *def = known->def ? Py_NewRef(known->def) : PyObject_CallOneArg(c->s->require, cls);
    if (!def) return NULL;
    PyObject *fields = ITEM(def, DEF_FIELDS), *obj;
    if (fields != Py_None && PyType_Check(cls) && suits_fields(cls, fields, context, values->size - start))
        obj = build_fields(c, cls, fields, context, values, start);
    else {
        PyObject *args[] = {TAKE_LIST(values, start), context};
        obj = args[0] ? PyObject_Vectorcall(ITEM(def, DEF_UNFLATTEN), args, 2, NULL) : NULL;
        Py_XDECREF(args[0]);
    }
    Py_DECREF(def);
    return obj;
}

static inline PyObject *build_one(Call *c, PyObject *node, Vec *values, Py_ssize_t start) {
    State *s = c->s;
    PyObject *type = ITEM(node, NODE_TYPE), *context = ITEM(node, NODE_CONTEXT);
    Kind kind = builtin_kind(s, type);
    if (kind == LIST) return QUIET(TAKE_LIST(values, start));
    if (kind == TUPLE) return QUIET(TAKE_TUPLE(values, start));
    if (kind == DEQUE) return PyObject_CallFunction(s->deque, "NO", TAKE_TUPLE(values, start), context);
    if (kind != CUSTOM) return build_dict(c, node, kind, values, start);
    if (type == s->namedtuple) return build_namedtuple(c, context, values, start);
    return build_custom(c, type, context, values, start);
}

static inline Py_ssize_t leading_leaves(PyObject *const *nodes, Py_ssize_t most) {
    Py_ssize_t run = 0;
    while (run < most && nodes[run] == Py_None) run++;
    return run;
}

/* Empties `leaves`. A frame's `next` is its node's index, and its `end` is the size that `values`
 * has once all its children are there. */
static PyObject *build(Call *c, PyObject *const *nodes, Py_ssize_t count, Vec *leaves) {
    Vec values, own;
    Frames frames;
    INIT(values);
    INIT(frames);
    PyObject *tree = NULL, **leaf = leaves->at, **last = leaf + leaves->size;
    Py_ssize_t index = 0, end = 1;  /* the top frame's end */
    c->large = count >= LARGE;
    frames.at[frames.size++] = (Frame){NULL, 0, 0, 1};
    while (values.size < end || frames.size > 1) {
        Vec *from = &values;
        Py_ssize_t at, start;
        if (values.size == end) {
            frames.size--;
            at = frames.at[frames.size].next, start = frames.at[frames.size].start;
            end = frames.at[frames.size - 1].end;
        } else if (index < count && nodes[index] == Py_None && leaf < last) {
            if (push(&values, *leaf++) < 0) goto done;
            index++;
            continue;
        } else {
            Py_ssize_t arity = index < count ? arity_of(nodes[index]) : damaged();
            if (arity < 0 || (arity >= count - index && damaged())) goto done;
            at = index++, start = values.size;
            Py_ssize_t run = leading_leaves(nodes + index, Py_MIN(arity, last - leaf));
            PyObject *type = ITEM(nodes[at], NODE_TYPE);
            if (run == arity && (type == c->s->namedtuple || builtin_kind(c->s, type) != CUSTOM)) {
                own.at = leaf, own.size = run;  /* built where they lie; these kinds never grow it */
                from = &own, start = 0;
            } else if (transfer(&values, leaf, run) < 0) goto done;
            leaf += run, index += run;
            if (run < arity) {
                if (enter(&frames, (Frame){NULL, start, at, end = start + arity}) < 0) goto done;
                continue;
            }
        }
        Py_ssize_t work = 4 + from->size - start;
        PyObject *built = build_one(c, nodes[at], from, start);
        if (!built) EXPLAIN(c->s->failed_unflatten, "Nn", copy_tuple(nodes, count), at);
        cut(from, start);
        if (push(&values, built) < 0 || tick(c, work) < 0) goto done;
    }
    if (index == count && leaf == last) tree = values.at[--values.size];
    else damaged();
done:
    while (leaf < last) Py_DECREF(*leaf++);
    leaves->size = 0;
    drop(&values);
    RELEASE(frames);
    return tree;
}

/* ---- Matching ---- */

/* The value for `key`, as a new reference, or NULL. Keys mostly come in the order in which the
 * dict stores them, and then no hashing is needed. */
static inline PyObject *next_value(PyObject *dict, Py_ssize_t *position, PyObject *key) {
    PyObject *stored, *value;
    if (!PyDict_Next(dict, position, &stored, &value) || stored != key)
        value = PyDict_GetItemWithError(dict, key);
    return Py_XNewRef(value);
}

/* level.match: pushes the children and returns 1, or returns 0 for another container. */
static int match(Call *c, PyObject *node, Py_ssize_t arity, PyObject *obj, Vec *out) {
    State *s = c->s;
    PyObject *type = ITEM(node, NODE_TYPE), *cls = (PyObject *)Py_TYPE(obj), *other = NULL;
    Kind kind = builtin_kind(s, type), own = builtin_kind(s, cls);
    Py_ssize_t start = out->size, position = 0;
    if (kind == DICT || kind == ORDERED || kind == DEFAULT) {
        if ((own != DICT && own != ORDERED && own != DEFAULT) || PyDict_GET_SIZE(obj) != arity) return 0;
        PyObject *keys = keys_of(node, kind, arity);
        if (!keys) return -1;
        for (Py_ssize_t i = 0; i < arity; i++)
            if (push(out, next_value(obj, &position, ITEM(keys, i))) < 0) return PyErr_Occurred() ? -1 : 0;
        return 1;
    }
    if (kind != own) return 0;
    if (kind != CUSTOM) return split_builtin(s, obj, kind, out, NULL) < 0 ? -1 : out->size - start == arity;
    if (cls != (type == s->namedtuple ? ITEM(node, NODE_CONTEXT) : type)) return 0;
    Class *known = class_of(c, cls);
    if (!known || known->kind == LEAF) return known ? 0 : -1;
    if (split_custom(s, known, obj, out, &other) < 0) return -1;
    int same = ITEM(other, NODE_TYPE) == type && out->size - start == arity;
    if (same && other != node)
        same = PyObject_RichCompareBool(ITEM(other, NODE_CONTEXT), ITEM(node, NODE_CONTEXT), Py_EQ);
    Py_DECREF(other);
    return same;
}

static int up_to(Call *c, PyObject *const *nodes, Py_ssize_t count, PyObject *tree, Py_ssize_t argument, Vec *found) {
    Vec pending;  /* the subtrees yet to match; the next is last */
    INIT(pending);
    pending.at[pending.size++] = Py_NewRef(tree);
    Py_ssize_t index = 0;
    int status = 0;
    for (; status == 0 && index < count && pending.size; index++) {
        PyObject *obj = pending.at[--pending.size];
        if (nodes[index] == Py_None) { status = push(found, obj); continue; }
        Py_ssize_t arity = arity_of(nodes[index]);
        int same = arity < 0 ? -1 : match(c, nodes[index], arity, obj, found);
        if (same > 0) {  /* the leading leaves are already in their place */
            Py_ssize_t run = leading_leaves(nodes + index + 1, Py_MIN(arity, count - index - 1));
            index += run;
            while (same > 0 && run++ < arity)
                if (push(&pending, found->at[--found->size]) < 0) same = -1;
        } else if (same == 0)
            Py_XDECREF(PyObject_CallFunction(c->s->mismatched, "NnOOn", copy_tuple(nodes, count), index, tree, obj, argument));
        else if (arity >= 0)
            EXPLAIN(c->s->failed_match, "NnOO", copy_tuple(nodes, count), index, tree, obj);
        Py_DECREF(obj);
        status = same > 0 ? tick(c, 1 + arity) : -1;
    }
    if (status == 0 && (index < count || pending.size)) status = damaged();
    drop(&pending);
    return status;
}

/* ---- The module's functions ---- */

static int refuse(int sound) {
    if (!sound) PyErr_SetString(PyExc_TypeError, "wrong arguments for the C engine");
    return !sound;
}

static PyObject *native_leaves(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 2)) return NULL;
    Call c;
    Vec leaves;
    begin(&c, module);
    INIT(leaves);
    PyObject *result = walk(&c, args[0], args[1], &leaves, NULL, NULL) < 0 ? NULL : TAKE_LIST(&leaves, 0);
    drop(&leaves);
    finish(&c);
    return result;
}

/* `walk`, and the leaves' paths if `paths` is not NULL. */
static int walk_with_paths(Call *c, PyObject *tree, PyObject *is_leaf, Vec *leaves, Vec *nodes, Vec *paths) {
    Vec keys;
    INIT(keys);
    int status = walk(c, tree, is_leaf, leaves, nodes, paths ? &keys : NULL);
    if (status == 0 && paths) status = find_paths(c, nodes, &keys, paths);
    drop(&keys);
    return status;
}

/* Replaces each leaf that has a path with the pair of them. */
static int pair_up(Call *c, Vec *paths, Vec *leaves) {
    for (Py_ssize_t i = 0; i < paths->size; i++) {
        PyObject *pair = QUIET(PyTuple_New(2));
        if (!pair) return -1;
        ITEMS(pair)[0] = paths->at[i];
        ITEMS(pair)[1] = leaves->at[i];
        paths->at[i] = NULL;
        leaves->at[i] = pair;
        if (tick(c, 4) < 0) return -1;
    }
    return 0;
}

static PyObject *new_spec(State *s, PyTypeObject *cls, Vec *nodes, Py_ssize_t leaves) {
    PyObject *tuple = TAKE_TUPLE(nodes, 0), *count = tuple ? PyLong_FromSsize_t(leaves) : NULL;
    PyObject *spec = count && !refuse(cls->tp_new == PyBaseObject_Type.tp_new) ? cls->tp_alloc(cls, 0) : NULL;
    if (spec && (PyObject_GenericSetAttr(spec, s->str__nodes, tuple) < 0
                 || PyObject_GenericSetAttr(spec, s->str__num_leaves, count) < 0)) Py_CLEAR(spec);
    Py_XDECREF(tuple);
    Py_XDECREF(count);
    return spec;
}

static PyObject *native_flatten(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 4 && PyType_Check(args[3]))) return NULL;
    Call c;
    Vec leaves, nodes, paths;
    begin(&c, module);
    INIT(leaves), INIT(nodes), INIT(paths);
    int status = walk_with_paths(&c, args[0], args[1], &leaves, &nodes, args[2] == Py_True ? &paths : NULL);
    if (status == 0) status = pair_up(&c, &paths, &leaves);
    PyObject *list = status < 0 ? NULL : TAKE_LIST(&leaves, 0);
    PyObject *spec = list ? new_spec(c.s, (PyTypeObject *)args[3], &nodes, Py_SIZE(list)) : NULL;
    PyObject *result = spec ? copy_tuple((PyObject *[]){list, spec}, 2) : NULL;
    Py_XDECREF(list);
    Py_XDECREF(spec);
    drop(&leaves), drop(&nodes), drop(&paths);
    finish(&c);
    return result;
}

static PyObject *native_unflatten(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 2 && PyTuple_Check(args[0]) && PyList_Check(args[1]))) return NULL;
    Call c;
    Vec leaves;
    begin(&c, module);
    INIT(leaves);
    PyObject *tree = extend(&leaves, args[1]) < 0 ? NULL : build(&c, ITEMS(args[0]), Py_SIZE(args[0]), &leaves);
    drop(&leaves);
    finish(&c);
    return tree;
}

static PyObject *native_flatten_up_to(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 3 && PyTuple_Check(args[0]))) return NULL;
    Py_ssize_t argument = PyLong_AsSsize_t(args[2]);
    if (argument == -1 && PyErr_Occurred()) return NULL;
    Call c;
    Vec found;
    begin(&c, module);
    INIT(found);
    int status = up_to(&c, ITEMS(args[0]), Py_SIZE(args[0]), args[1], argument, &found);
    PyObject *result = status < 0 ? NULL : TAKE_LIST(&found, 0);
    drop(&found);
    finish(&c);
    return result;
}

static PyObject *native_map(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 6 && PyTuple_Check(args[2]))) return NULL;
    PyObject *func = args[0], *tree = args[1], *rests = args[2], *result = NULL;
    int with_paths = args[4] == Py_True, rebuild = args[5] == Py_True;
    Py_ssize_t width = with_paths + 1 + Py_SIZE(rests);
    Call c;
    Vec leaves, nodes, paths, others, row;  /* `others` holds one column after another */
    begin(&c, module);
    INIT(leaves), INIT(nodes), INIT(paths), INIT(others), INIT(row);
    if (walk_with_paths(&c, tree, args[3], &leaves, &nodes, with_paths ? &paths : NULL) < 0) goto done;
    for (Py_ssize_t r = 0; r < Py_SIZE(rests); r++)
        if (up_to(&c, nodes.at, nodes.size, ITEM(rests, r), r, &others) < 0) goto done;
    if (reserve(&row, 1 + width) < 0) goto done;  /* borrowed, with a spare slot for the callee */
    vectorcallfunc call = PyFunction_Check(func) ? PyVectorcall_Function(func) : PyObject_Vectorcall;
    for (Py_ssize_t i = 0; i < leaves.size; i++) {
        PyObject **at = row.at + 1;
        if (with_paths) *at++ = paths.at[i];
        *at++ = leaves.at[i];
        for (Py_ssize_t j = i; j < others.size; j += leaves.size) *at++ = others.at[j];
        PyObject *value = call(func, row.at + 1, width | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
        if (!value) {
            EXPLAIN(c.s->failed_leaf, "NnO", copy_tuple(nodes.at, nodes.size), i, tree);
            goto done;
        }
        if (rebuild) Py_SETREF(leaves.at[i], value); else Py_DECREF(value);
        /* A Python function looks for signals itself; one in C may be slow and not look. */
        if (call == PyObject_Vectorcall && (tick(&c, 16) < 0 || PyErr_CheckSignals() < 0)) goto done;
    }
    result = rebuild ? build(&c, nodes.at, nodes.size, &leaves) : Py_NewRef(tree);
done:
    drop(&leaves), drop(&nodes), drop(&paths), drop(&others), drop(&row);
    finish(&c);
    return result;
}

static PyObject *imported(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *value = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return value;
}

/* Checks that a key class keeps its one field where the others do. */
static int find_slot(State *s, PyObject *cls, const char *name) {
    PyObject *slot = PyObject_GetAttrString(cls, name);
    if (!slot) return -1;
    Py_ssize_t offset = Py_IS_TYPE(slot, &PyMemberDescr_Type) ? ((PyMemberDescrObject *)slot)->d_member->offset : 0;
    Py_DECREF(slot);
    if (refuse(offset && (!s->key_offset || s->key_offset == offset))) return -1;
    s->key_offset = offset;
    return 0;
}

static int native_exec(PyObject *module) {
    State *s = PyModule_GetState(module);
#define IMPORT(from, name) if (!(s->name = imported(from, #name))) return -1;
#define INTERN(name) if (!(s->str_##name = PyUnicode_InternFromString(#name))) return -1;
    IMPORTS(IMPORT)
    STRINGS(INTERN)
    if (!(s->empty = PyTuple_New(0)) || (s->max_depth = PyLong_AsSsize_t(s->MAX_DEPTH)) < 0) return -1;
    for (int arity = 0; arity < SMALL_ARITY; arity++)
        if (!(s->small[0][arity] = new_node((PyObject *)&PyList_Type, arity, Py_NewRef(Py_None)))
            || !(s->small[1][arity] = new_node((PyObject *)&PyTuple_Type, arity, Py_NewRef(Py_None))))
            return -1;
    return find_slot(s, s->SequenceKey, "idx") || find_slot(s, s->MappingKey, "key")
        || find_slot(s, s->GetAttrKey, "name") ? -1 : 0;
}

static int native_traverse(PyObject *module, visitproc visit, void *arg) {
    PyObject **references = PyModule_GetState(module);
    for (size_t i = 0; i < offsetof(State, index_keys) / sizeof(PyObject *); i++) Py_VISIT(references[i]);
    return 0;
}

static void native_free(void *module) {
    PyObject **references = PyModule_GetState(module);
    for (size_t i = 0; i < STATE_REFERENCES; i++) Py_CLEAR(references[i]);
}

#define FUNCTION(name) {#name, (PyCFunction)(void (*)(void))native_##name, METH_FASTCALL, NULL}
static PyMethodDef functions[] = {
    FUNCTION(leaves), FUNCTION(flatten), FUNCTION(unflatten), FUNCTION(flatten_up_to), FUNCTION(map),
    {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {{Py_mod_exec, native_exec}, {0, NULL}};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "pytree._core.native", .m_size = sizeof(State),
    .m_methods = functions, .m_slots = slots, .m_traverse = native_traverse, .m_free = native_free,
};

PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
