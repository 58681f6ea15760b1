/* The C engine: the twin of python.py, which is the place to read what each function means.
 *
 * What keeps it from crashing:
 *  - It uses only what Python's C API manual describes, and changes no setting of the process.
 *  - No walk recurses. Every stack moves to the heap as it grows.
 *  - Any call or allocation may run Python code, which may change any container. So children are
 *    copied out, with references, before anything else happens, and a new list or tuple is filled
 *    in one step, so that nobody sees it half made.
 *  - A call's references lie in the stacks of its Call, which `finish` empties after any error.
 *  - Nodes are checked as they are read.
 *  - Nothing that outlives a call refers to a user's class.
 * The words for users' errors are in explain.py. */
#include <Python.h>
#include <stddef.h>

#ifdef Py_GIL_DISABLED
#error "The C engine relies on the GIL. A free-threaded Python uses the Python engine instead."
#endif

#define SMALL_ARITY 32   /* list and tuple nodes below this size are made once */
#define INDEX_KEYS 16384 /* and so are the first SequenceKeys, when they are needed */
#define NAME_KEYS 4096   /* slots in the lasting cache of keys that hold a short str */
#define PATHS 16384      /* slots in the lasting cache of short paths */
#define DICT_NODES 2048  /* slots in the lasting cache of nodes of small dicts */
#define BLANKS 32        /* slots in the lasting cache of larger dicts to copy */
#define LARGE 512        /* leaves from which a tree counts as large */
#define RECENT 16        /* slots in a call's caches of leaf types and of nodes' keys */

#define ITEM PyTuple_GET_ITEM
#define SIZE PyTuple_GET_SIZE
#define ITEMS PySequence_Fast_ITEMS
#define TYPE(obj) ((PyObject *)Py_TYPE(obj))
#define SLOT(pointer, count) (((uintptr_t)(pointer) * 0x9E3779B97F4A7C15u >> 40) % (count))

enum { NODE_TYPE, NODE_ARITY, NODE_CONTEXT };                         /* nodes.Node */
enum { DEF_TYPE, DEF_FLATTEN, DEF_UNFLATTEN, DEF_FIELDS, DEF_KEYED }; /* nodes.NodeDef */
enum { F_NAMES, F_STATIC, F_ARGUMENTS, F_KEYS, F_INIT, F_NODE };      /* nodes.Fields */
enum { PRESENT, ABSENT, STATIC_NAMES, STATIC_VALUES };                /* the context of Fields */

/* ---- Module state ---- */

#define IMPORTS(X) \
    X("collections", OrderedDict) X("collections", defaultdict) X("collections", deque) \
    X("collections", namedtuple) X("sys", modules) X("pytree._core.nodes", MAX_DEPTH) \
    X("pytree._core.keys", SequenceKey) X("pytree._core.keys", MappingKey) \
    X("pytree._core.keys", GetAttrKey) X("pytree._core.registry", SOURCES) \
    X("pytree._core.registry", NODES) X("pytree._core.registry", lookup) \
    X("pytree._core.registry", require) X("pytree._core.children", checked_pair) \
    X("pytree._core.children", checked_keys) X("pytree._core.children", check_static) \
    X("pytree._core.explain", too_deep) X("pytree._core.explain", mismatched) \
    X("pytree._core.explain", failed_flatten) X("pytree._core.explain", failed_unflatten) \
    X("pytree._core.explain", failed_leaf) X("pytree._core.explain", failed_match) \
    X("pytree._core.children", reordered)
#define STRINGS(X) \
    X(default_factory) X(maxlen) X(_fields) X(_make) X(_asdict) X(__new__) X(__init__) \
    X(namedtuple_) X(_nodes) X(_num_leaves) X(idx) X(key) X(name)
#define DECLARE_IMPORT(module, name) PyObject *name;
#define DECLARE_STRING(name) PyObject *str_##name;

typedef struct {
    IMPORTS(DECLARE_IMPORT)
    STRINGS(DECLARE_STRING)
    PyObject *empty, *small[2][SMALL_ARITY];
    /* These can be in no cycle, so the collector is spared them. */
    PyObject *index_keys[INDEX_KEYS], *name_keys[NAME_KEYS][2], *paths[PATHS];
    PyObject *dict_nodes[DICT_NODES], *blanks[BLANKS][2];
    Py_ssize_t max_depth; /* all that is above is a reference */
} State;

/* ---- Stacks ---- */

#define STACK(Item, count) struct { Item *at; Py_ssize_t size, room; Item first[count]; }
#define INIT(s) ((s).at = (s).first, (s).size = 0, (s).room = sizeof (s).first / sizeof *(s).first)
#define RELEASE(s) ((s).at == (s).first ? (void)0 : PyMem_Free((s).at))
#define FITS(s, more) ((s).size + (more) <= (s).room)
#define GROW(s, size) ((s).at = grown((s).at, (s).first, &(s).room, size, sizeof *(s).at))
/* These two are false once they have raised MemoryError. */
#define RESERVE(s, more) (FITS(s, more) || (GROW(s, (s).size + (more)), FITS(s, more)))
#define APPEND(s, item) (RESERVE(s, 1) && ((s).at[(s).size++] = (item), 1))

typedef STACK(PyObject *, 32) Vec;

static void *grown(void *at, void *first, Py_ssize_t *room, Py_ssize_t needed, size_t width) {
    Py_ssize_t wanted = Py_MAX(needed, *room * (*room < 4096 ? 8 : 2));
    void *moved = NULL;
    if ((size_t)wanted <= PY_SSIZE_T_MAX / width)
        moved = PyMem_Realloc(at == first ? NULL : at, wanted * width);
    if (!moved) {
        PyErr_NoMemory();
        return at;
    }
    if (at == first) memcpy(moved, first, *room * width);
    *room = wanted;
    return moved;
}

/* Takes the reference, even on failure. NULL stands for an error already raised. */
static inline int push(Vec *v, PyObject *obj) {
    if (obj && APPEND(*v, obj)) return 0;
    Py_XDECREF(obj);
    return -1;
}

/* Copies the items of a list or tuple. */
static inline int extend(Vec *v, PyObject *sequence) {
    Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence);
    if (!RESERVE(*v, count)) return -1;
    PyObject **from = ITEMS(sequence), **to = v->at + v->size;
    for (Py_ssize_t i = 0; i < count; i++) to[i] = Py_NewRef(from[i]);
    v->size += count;
    return 0;
}

/* Moves the last `count` items to another stack, where the first of them ends up on top. */
static inline int pour(Vec *from, Vec *to, Py_ssize_t count) {
    if (!RESERVE(*to, count)) return -1;
    PyObject **source = from->at + from->size, **target = to->at + to->size;
    for (Py_ssize_t i = 0; i < count; i++) target[i] = *--source;
    from->size -= count;
    to->size += count;
    return 0;
}

static inline void release(PyObject **items, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) Py_XDECREF(items[i]);
}

static inline void cut(Vec *v, Py_ssize_t size) {
    release(v->at + size, v->size - size);
    v->size = size;
}

/* These two take the references, even on failure. */
static inline PyObject *into_list(PyObject **items, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    if (!list) release(items, count);
    for (Py_ssize_t i = 0; list && i < count; i++) PyList_SET_ITEM(list, i, items[i]);
    return list;
}

static inline PyObject *into_tuple(PyObject **items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    if (!tuple) release(items, count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, items[i]);
    return tuple;
}

static inline PyObject *take(Vec *v, PyObject *(*into)(PyObject **, Py_ssize_t)) {
    Py_ssize_t count = v->size;
    v->size = 0;
    return into(v->at, count);
}

static inline PyObject *copy_tuple(PyObject **items, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) Py_INCREF(items[i]);
    return into_tuple(items, count);
}

static inline int has_items(PyObject *tuple, PyObject **items, Py_ssize_t count) {
    if (SIZE(tuple) != count) return 0;
    for (Py_ssize_t i = 0; i < count; i++)
        if (ITEM(tuple, i) != items[i]) return 0;
    return 1;
}

static inline int is_tuple(PyObject *obj, Py_ssize_t size) {
    return PyTuple_CheckExact(obj) && SIZE(obj) == size;
}

/* ---- One call ---- */

typedef enum { LEAF, LIST, TUPLE, DICT, ORDERED, DEFAULT, DEQUE, NAMED, CUSTOM, FAILED } Kind;

typedef struct {
    Kind kind;
    Py_ssize_t fields;   /* how many a NAMED class has */
    Py_ssize_t arity;    /* that of `node` */
    PyObject *cls, *def; /* owned; def is the NodeDef of a CUSTOM class */
    PyObject *node;      /* owned: the class's latest node, which the next instance may share */
} Class;

/* An open container. Each walk says what it keeps here. */
typedef struct {
    PyObject *obj; /* borrowed */
    Py_ssize_t start, next, end;
} Frame;

typedef struct {
    State *s;
    Py_ssize_t work;
    Vec leaves, nodes, keys, paths, others, pending; /* owned, or NULL once handed on */
    Vec names, absent;                               /* borrowed, for a moment */
    STACK(Frame, 16) frames;
    STACK(Class, 8) classes;
} Call;

static inline void begin(Call *c, PyObject *module) {
    c->s = PyModule_GetState(module);
    c->work = 0;
    INIT(c->leaves), INIT(c->nodes), INIT(c->keys), INIT(c->paths), INIT(c->others);
    INIT(c->pending), INIT(c->names), INIT(c->absent);
    INIT(c->frames), INIT(c->classes);
}

static inline void drop(Vec *v) {
    release(v->at, v->size);
    RELEASE(*v);
}

static PyObject *finish(Call *c, PyObject *result) {
    drop(&c->leaves), drop(&c->nodes), drop(&c->keys), drop(&c->paths), drop(&c->others);
    drop(&c->pending);
    for (Class *known = c->classes.at; known < c->classes.at + c->classes.size; known++)
        release((PyObject *[]){known->cls, known->def, known->node}, 3);
    RELEASE(c->names), RELEASE(c->absent), RELEASE(c->frames), RELEASE(c->classes);
    return result;
}

/* Now and then, lets other threads run and Ctrl-C through. */
static inline int tick(Call *c, Py_ssize_t work) {
    if ((c->work += work) < (1 << 18)) return 0;
    c->work = 0;
    PyEval_RestoreThread(PyEval_SaveThread());
    return PyErr_CheckSignals();
}

static int damaged(void) {
    PyErr_SetString(PyExc_ValueError, "The TreeSpec is damaged.");
    return -1;
}

/* The arity of a node that is not None, or -1. */
static inline Py_ssize_t arity_of(PyObject *node) {
    Py_ssize_t arity = is_tuple(node, 3) ? PyLong_AsSsize_t(ITEM(node, NODE_ARITY)) : -1;
    return arity < 0 ? damaged() : arity;
}

/* The keys of a dict node, borrowed. */
static inline PyObject *keys_of(PyObject *node, Kind kind, Py_ssize_t arity) {
    PyObject *keys = ITEM(node, NODE_CONTEXT);
    if (kind == DEFAULT) keys = PyTuple_Check(keys) && SIZE(keys) == 2 ? ITEM(keys, 1) : Py_None;
    if (PyTuple_Check(keys) && SIZE(keys) == arity) return keys;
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
    release((PyObject *[]){type, traceback}, 2);
    return error;
}

/* Raises `error` again, unless explaining it raised another. Takes both references. */
static void rethrow(PyObject *error, PyObject *explained) {
    if (explained) PyErr_Restore(Py_NewRef(TYPE(error)), error, PyException_GetTraceback(error));
    Py_DECREF(explained ? explained : error);
}

#define EXPLAIN(function, format, ...) do { \
    PyObject *error = caught(); \
    if (error) rethrow(error, PyObject_CallFunction(function, "O" format, error, __VA_ARGS__)); \
} while (0)

/* ---- Classes ---- */

static inline Kind builtin_kind(State *s, PyObject *cls) {
    if (cls == (PyObject *)&PyDict_Type) return DICT;
    if (cls == (PyObject *)&PyList_Type) return LIST;
    if (cls == (PyObject *)&PyTuple_Type) return TUPLE;
    if (cls == s->OrderedDict) return ORDERED;
    if (cls == s->defaultdict) return DEFAULT;
    return cls == s->deque ? DEQUE : CUSTOM;
}

static inline int is_dict(Kind kind) { return kind == DICT || kind == ORDERED || kind == DEFAULT; }

/* The field count of a namedtuple class that may be read and filled as a tuple, because no code of
 * the user's would run in iterating or making one. For any other subclass of tuple it is -1. */
static Py_ssize_t plain_arity(State *s, PyTypeObject *cls) {
    if (!Py_IS_TYPE(cls, &PyType_Type) || cls->tp_iter != PyTuple_Type.tp_iter ||
        cls->tp_init != PyTuple_Type.tp_init)
        return -1;
    PyObject *parts[] = {s->str___new__, s->str__fields, s->str__make, s->str__asdict};
    Py_ssize_t found = 0, arity = -1;
    while (found < 4 && (parts[found] = PyObject_GetAttr((PyObject *)cls, parts[found]))) found++;
    if (found == 4 && PyFunction_Check(parts[0]) && PyTuple_CheckExact(parts[1]) &&
        PyCallable_Check(parts[2]) && PyCallable_Check(parts[3])) {
        PyObject *home = PyFunction_GetModule(parts[0]);
        if (home && PyUnicode_Check(home) &&
            PyUnicode_Tailmatch(home, s->str_namedtuple_, 0, PY_SSIZE_T_MAX, -1) == 1)
            arity = SIZE(parts[1]);
        for (Py_ssize_t i = 0; i < arity; i++)
            if (!PyUnicode_CheckExact(ITEM(parts[1], i))) arity = -1;
    }
    if (found < 4 && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
    release(parts, found);
    return arity;
}

/* Whether another library's registry may have the class. */
static int is_foreign(State *s, PyObject *cls) {
    int found = 0;
    for (Py_ssize_t i = 0; !found && i < PyList_GET_SIZE(s->SOURCES); i++) {
        PyObject *source = PyList_GET_ITEM(s->SOURCES, i), *table = NULL;
        PyObject *module = PyDict_GetItemWithError(s->modules, ITEM(source, 0));
        if (module && !PyModule_Check(module)) return 1;
        if (module) table = PyDict_GetItemWithError(PyModule_GetDict(module), ITEM(source, 1));
        Py_XINCREF(table);
        found = table ? PySequence_Contains(table, cls) : PyErr_Occurred() ? -1 : 0;
        Py_XDECREF(table);
    }
    return found;
}

/* registry.lookup, without the call in the common cases. */
static Kind classify(State *s, Class *new) {
    if ((new->def = Py_XNewRef(PyDict_GetItemWithError(s->NODES, new->cls)))) return CUSTOM;
    if (!PyErr_Occurred() && PyType_Check(new->cls)) {
        PyTypeObject *cls = (PyTypeObject *)new->cls;
        if (PyType_HasFeature(cls, Py_TPFLAGS_TUPLE_SUBCLASS)) {
            if ((new->fields = plain_arity(s, cls)) >= 0) return NAMED;
        } else if (is_foreign(s, new->cls) == 0) return LEAF;
    }
    if (PyErr_Occurred() || !(new->def = PyObject_CallOneArg(s->lookup, new->cls))) return FAILED;
    return new->def == Py_None ? LEAF : CUSTOM;
}

/* What the registry said of a class when this call first met it. Valid until the next class_of. */
static inline Class *class_of(Call *c, PyObject *cls) {
    for (Py_ssize_t i = 0; i < c->classes.size; i++)
        if (c->classes.at[i].cls == cls) return &c->classes.at[i];
    if (!APPEND(c->classes, ((Class){.cls = Py_NewRef(cls)}))) return NULL;
    Class *new = &c->classes.at[c->classes.size - 1];
    return (new->kind = classify(c->s, new)) == FAILED ? NULL : new;
}

/* ---- Taking one container apart ----
 * Each split_ function pushes the children onto `out`. If `node` is not NULL it gets the node. */

/* Takes the reference to `context`. */
static PyObject *new_node(PyObject *type, Py_ssize_t arity, PyObject *context) {
    PyObject *count = context ? PyLong_FromSsize_t(arity) : NULL;
    if (count) return into_tuple((PyObject *[]){Py_NewRef(type), count, context}, 3);
    Py_XDECREF(context);
    return NULL;
}

/* Whether a key may be kept after the call: it is small and refers to nothing. */
static inline int is_name(PyObject *key) {
    return PyUnicode_CheckExact(key) && PyUnicode_GET_LENGTH(key) <= 200;
}

static inline int are_names(PyObject **keys, Py_ssize_t count) {
    while (count && is_name(keys[count - 1])) count--;
    return !count;
}

static inline uintptr_t mixed(PyObject **keys, Py_ssize_t count) {
    return count ? (uintptr_t)keys[0] + 3 * (uintptr_t)keys[count - 1] + count : 0;
}

/* Programs walk dicts with the very same keys again and again, in one tree and in the next. They
 * share a node, which saves time and most of a spec's memory. */
static inline PyObject *dict_node(State *s, PyObject **keys, Py_ssize_t arity) {
    PyObject **kept = &s->dict_nodes[SLOT(mixed(keys, arity), DICT_NODES)];
    if (*kept && has_items(ITEM(*kept, NODE_CONTEXT), keys, arity)) return Py_NewRef(*kept);
    int keep = arity <= 64 && are_names(keys, arity);
    PyObject *node = new_node((PyObject *)&PyDict_Type, arity, copy_tuple(keys, arity));
    if (node && keep) Py_XSETREF(*kept, Py_NewRef(node));
    return node;
}

static inline int split_dict(Call *c, PyObject *dict, Vec *out, PyObject **node) {
    Py_ssize_t position = 0, arity = PyDict_GET_SIZE(dict);
    c->names.size = 0;
    if (!RESERVE(*out, arity) || !RESERVE(c->names, arity)) return -1;
    PyObject **keys = c->names.at, **values = out->at + out->size;
    for (Py_ssize_t i = 0; i < arity; i++) {
        PyDict_Next(dict, &position, &keys[i], &values[i]);
        Py_INCREF(values[i]);
    }
    out->size += arity;
    if (!node) return 0;
    *node = dict_node(c->s, keys, arity);
    if (*node && !PyDict_CheckExact(dict)) {
        PyObject *factory = PyObject_GetAttr(dict, c->s->str_default_factory);
        PyObject *context = factory ? PyTuple_Pack(2, factory, ITEM(*node, NODE_CONTEXT)) : NULL;
        Py_XDECREF(factory);
        Py_SETREF(*node, new_node(c->s->defaultdict, arity, context));
    }
    return *node ? 0 : -1;
}

/* Pushes the value of each key and returns 1, or returns 0 if one is missing. While the keys come
 * in the order in which the dict stores them, no hashing is needed and no Python code runs. */
static inline int read_values(PyObject *dict, PyObject *keys, Vec *out) {
    Py_ssize_t i = 0, position = 0, count = SIZE(keys);
    PyObject *key, *value;
    for (; i < count && PyDict_Next(dict, &position, &key, &value) && key == ITEM(keys, i); i++)
        if (push(out, Py_NewRef(value)) < 0) return -1;
    for (; i < count; i++)
        if (push(out, Py_XNewRef(PyDict_GetItemWithError(dict, ITEM(keys, i)))) < 0)
            return PyErr_Occurred() ? -1 : 0;
    return 1;
}

/* An OrderedDict or a deque, whose order only its own iterator knows. */
static int split_iterable(State *s, PyObject *obj, Kind kind, Vec *out, PyObject **node) {
    PyObject *items = PySequence_Tuple(obj);
    if (!items) return -1;
    int read = kind == ORDERED ? read_values(obj, items, out) : extend(out, items) < 0 ? -1 : 1;
    if (read == 0) PyErr_SetString(PyExc_RuntimeError, "OrderedDict mutated during iteration");
    if (read == 1 && node) {
        PyObject *context = kind == DEQUE ? PyObject_GetAttr(obj, s->str_maxlen) : Py_NewRef(items);
        read = (*node = new_node(TYPE(obj), SIZE(items), context)) != NULL;
    }
    Py_DECREF(items);
    return read == 1 ? 0 : -1;
}

static inline int split_builtin(Call *c, PyObject *obj, Kind kind, Vec *out, PyObject **node) {
    if (kind == DICT || kind == DEFAULT) return split_dict(c, obj, out, node);
    if (kind == ORDERED || kind == DEQUE) return split_iterable(c->s, obj, kind, out, node);
    Py_ssize_t arity = PySequence_Fast_GET_SIZE(obj);
    if (extend(out, obj) < 0) return -1;
    if (!node) return 0;
    *node = arity < SMALL_ARITY ? Py_NewRef(c->s->small[kind == TUPLE][arity])
                                : new_node(TYPE(obj), arity, Py_NewRef(Py_None));
    return *node ? 0 : -1;
}

/* Gives the class's latest node if it has this very context, or else a new one. */
static inline int share_node(Class *known, Py_ssize_t arity, PyObject *type, PyObject *context,
                             PyObject **node) {
    if (!known->node || ITEM(known->node, NODE_CONTEXT) != context || known->arity != arity)
        Py_XSETREF(known->node, new_node(type, arity, Py_NewRef(context)));
    known->arity = arity;
    return (*node = Py_XNewRef(known->node)) ? 0 : -1;
}

/* Whether a static value is surely hashable and no array, so that it needs no check. */
static int is_plain(PyObject *value, int depth) {
    if (PyTuple_CheckExact(value) && depth) {
        for (Py_ssize_t i = 0; i < SIZE(value); i++)
            if (!is_plain(ITEM(value, i), 0)) return 0;
        return 1;
    }
    return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
           PyBool_Check(value) || value == Py_None || PyFunction_Check(value) ||
           PyCFunction_Check(value);
}

/* The context of an instance that has fields that are None, or static ones. */
static PyObject *fields_context(Call *c, PyObject *fields, PyObject **values) {
    PyObject *names = ITEM(fields, F_NAMES), *statics = ITEM(fields, F_STATIC);
    names = c->absent.size ? copy_tuple(c->names.at, c->names.size) : Py_NewRef(names);
    PyObject *absent = names ? copy_tuple(c->absent.at, c->absent.size) : NULL;
    PyObject *held = absent ? copy_tuple(values, SIZE(statics)) : NULL;
    PyObject *parts[] = {names, absent, Py_NewRef(statics), held};
    PyObject *context = held ? copy_tuple(parts, SIZE(statics) ? 4 : 2) : NULL;
    release(parts, 4);
    return context;
}

static int split_fields(Call *c, Class *known, PyObject *obj, Vec *out, PyObject **node) {
    PyObject *fields = ITEM(known->def, DEF_FIELDS);
    PyObject *names = ITEM(fields, F_NAMES), *statics = ITEM(fields, F_STATIC);
    getattrofunc read = Py_TYPE(obj)->tp_getattro;
    if (read != PyObject_GenericGetAttr) read = PyObject_GetAttr;
    c->names.size = c->absent.size = 0;
    for (Py_ssize_t i = 0; i < SIZE(names); i++) {
        if (push(out, read(obj, ITEM(names, i))) < 0) return -1;
        int absent = out->at[out->size - 1] == Py_None && ITEM(fields, F_INIT) == Py_True;
        if (absent) cut(out, out->size - 1);
        Vec *sorted = absent ? &c->absent : &c->names;
        if (!APPEND(*sorted, ITEM(names, i))) return -1;
    }
    if (!c->absent.size && !SIZE(statics)) {
        if (node) *node = Py_NewRef(ITEM(fields, F_NODE));
        return 0;
    }
    PyObject *last = known->node ? ITEM(known->node, NODE_CONTEXT) : NULL;
    int same = last && has_items(ITEM(last, ABSENT), c->absent.at, c->absent.size), checked = 0;
    Py_ssize_t end = out->size;
    for (Py_ssize_t i = 0; i < SIZE(statics); i++) {
        PyObject *args[] = {obj, ITEM(statics, i), read(obj, ITEM(statics, i))};
        if (push(out, args[2]) < 0) return -1;
        if (last && ITEM(ITEM(last, STATIC_VALUES), i) == args[2]) continue;
        same = 0;
        if (is_plain(args[2], 1)) continue;
        PyObject *nothing = PyObject_Vectorcall(c->s->check_static, args, 3, NULL);
        if (!nothing) return -1;
        Py_DECREF(nothing);
        checked = 1; /* so a node is worth making, to spare the next instance the check */
    }
    if (!same && (node || checked)) {
        PyObject *context = fields_context(c, fields, out->at + end);
        Py_XSETREF(known->node, new_node(ITEM(known->def, DEF_TYPE), c->names.size, context));
        if (!known->node) return -1;
    }
    cut(out, end);
    if (node) *node = Py_NewRef(known->node);
    return 0;
}

/* Whether a flatten function's result has the form that needs no check. */
static inline int is_pair(PyObject *result) {
    return is_tuple(result, 2) &&
           (PyList_CheckExact(ITEM(result, 0)) || PyTuple_CheckExact(ITEM(result, 0)));
}

static int split_custom(Call *c, Class *known, PyObject *obj, Vec *out, PyObject **node) {
    Py_ssize_t start = out->size;
    if (known->kind == NAMED) {
        if (extend(out, obj) < 0) return -1;
        return node ? share_node(known, SIZE(obj), c->s->namedtuple, known->cls, node) : 0;
    }
    if (ITEM(known->def, DEF_FIELDS) != Py_None) return split_fields(c, known, obj, out, node);
    PyObject *pair = PyObject_CallOneArg(ITEM(known->def, DEF_FLATTEN), obj);
    if (pair && !is_pair(pair))
        Py_SETREF(pair, PyObject_CallFunctionObjArgs(c->s->checked_pair, known->cls, pair, NULL));
    if (!pair) return -1;
    int status = extend(out, ITEM(pair, 0));
    if (status == 0 && node)
        status =
            share_node(known, out->size - start, ITEM(known->def, DEF_TYPE), ITEM(pair, 1), node);
    Py_DECREF(pair);
    return status;
}

static inline int is_key(State *s, PyObject *obj) {
    return TYPE(obj) == s->GetAttrKey || TYPE(obj) == s->MappingKey || TYPE(obj) == s->SequenceKey;
}

/* What a class's keys function gives, as a tuple of keys, or None where the node tells them. */
static PyObject *given_keys(Call *c, Class *known, PyObject *obj, Py_ssize_t arity) {
    if (!known || known->kind == NAMED || ITEM(known->def, DEF_FIELDS) != Py_None ||
        ITEM(known->def, DEF_KEYED) == Py_None)
        return Py_NewRef(Py_None);
    c->names.size = 0;
    if (!RESERVE(c->names, arity)) return NULL;
    PyObject *result = PyObject_CallOneArg(ITEM(known->def, DEF_KEYED), obj), *keys;
    if (!result) return NULL;
    int usual = is_pair(result) && PySequence_Fast_GET_SIZE(ITEM(result, 0)) == arity;
    for (Py_ssize_t i = 0; usual && i < arity; i++) {
        PyObject *pair = PySequence_Fast_GET_ITEM(ITEM(result, 0), i);
        usual = is_tuple(pair, 2) && is_key(c->s, c->names.at[i] = ITEM(pair, 0));
    }
    if (usual) keys = copy_tuple(c->names.at, arity);
    else keys = PyObject_CallFunction(c->s->checked_keys, "OOn", known->cls, result, arity);
    Py_DECREF(result);
    return keys;
}

/* ---- Flattening ---- */

typedef enum { ONLY_LEAVES, WITH_NODES, WITH_KEYS } Detail;

/* The objects from the root to the one in hand, or the position of each among its siblings. */
static PyObject *trail_of(Call *c, int positions) {
    for (Frame *frame = c->frames.at + positions; frame < c->frames.at + c->frames.size; frame++)
        if (push(&c->others, positions ? PyLong_FromSsize_t(frame->next - 1 - frame->start)
                                       : Py_NewRef(c->pending.at[frame->next - 1])) < 0)
            return NULL;
    return take(&c->others, into_list);
}

static int failed_walk(Call *c) {
    EXPLAIN(c->s->failed_flatten, "NN", trail_of(c, 0), trail_of(c, 1));
    return -1;
}

/* Fills the call's leaves, then by `detail` its nodes, and its keys with given_keys of each
 * container. The children of a frame lie in `pending` from its `start` to its `end`, and the one
 * before its `next` is in hand. The leaves and nodes always have room for all that is pending. */
static inline Py_ALWAYS_INLINE int walk(Call *c, PyObject *tree, PyObject *is_leaf, Detail detail) {
    Vec *leaves = &c->leaves, *nodes = &c->nodes, *pending = &c->pending;
    PyObject *leaf_types[RECENT] = {NULL}; /* kept alive by the call's classes */
    Frame top = {.end = 1};
    pending->at[pending->size++] = Py_NewRef(tree);
    for (;;) {
        /* Most of a tree is runs of leaves whose types have been met. */
        PyObject **at = pending->at, **leaf = leaves->at + leaves->size;
        PyObject **none = nodes->at + nodes->size;
        Py_ssize_t from = top.next;
        for (; top.next < top.end; top.next++) {
            if (leaf_types[SLOT(TYPE(at[top.next]), RECENT)] != TYPE(at[top.next])) break;
            *leaf++ = at[top.next];
            at[top.next] = NULL;
            if (detail) *none++ = Py_NewRef(Py_None);
        }
        leaves->size += top.next - from;
        if (detail) nodes->size += top.next - from;
        if (top.next == top.end) {
            pending->size = top.start;
            if (!c->frames.size) return 0;
            top = c->frames.at[--c->frames.size];
            Py_CLEAR(at[top.next - 1]);
            continue;
        }
        PyObject *obj = at[top.next++], *node, **wanted = detail ? &node : NULL;
        Py_ssize_t start = top.end, depth = c->frames.size;
        if (!APPEND(c->frames, top)) return -1;
        Kind kind = CUSTOM;
        Class *known = NULL;
        if (is_leaf != Py_None) {
            PyObject *answer = PyObject_CallOneArg(is_leaf, obj);
            int truth = answer ? PyObject_IsTrue(answer) : -1;
            Py_XDECREF(answer);
            if (truth < 0) return failed_walk(c);
            if (truth) kind = LEAF;
        }
        if (kind != LEAF && (kind = builtin_kind(c->s, TYPE(obj))) == CUSTOM) {
            if (!(known = class_of(c, TYPE(obj)))) return failed_walk(c);
            kind = known->kind;
            if (kind == LEAF && is_leaf == Py_None)
                leaf_types[SLOT(known->cls, RECENT)] = known->cls;
        }
        if (kind == LEAF) {
            leaves->at[leaves->size++] = Py_NewRef(obj);
            if (detail) nodes->at[nodes->size++] = Py_NewRef(Py_None);
        } else {
            if ((known ? split_custom(c, known, obj, pending, wanted)
                       : split_builtin(c, obj, kind, pending, wanted)) < 0)
                return failed_walk(c);
            if (detail) nodes->at[nodes->size++] = node;
            if (detail == WITH_KEYS &&
                push(&c->keys, given_keys(c, known, obj, pending->size - start)) < 0)
                return failed_walk(c);
            if (depth > 3 && (obj == pending->at[c->frames.at[depth / 2].next - 1] ||
                              depth == c->s->max_depth)) {
                Py_XDECREF(
                    PyObject_CallFunction(c->s->too_deep, "NN", trail_of(c, 0), trail_of(c, 1)));
                return -1;
            }
            if (!RESERVE(*leaves, pending->size) || (detail && !RESERVE(*nodes, pending->size)))
                return -1;
        }
        top = (Frame){.start = start, .next = start, .end = pending->size};
        if (tick(c, 1 + top.end - start) < 0) return -1;
    }
}

/* ---- Paths ---- */

/* An instance of one of the three key classes. Takes `value`. A key that holds a name or a number
 * can be in no cycle, and is untracked, as the collector itself would do for a tuple. */
static PyObject *new_key(PyObject *cls, PyObject *field, PyObject *value) {
    PyObject *key = value ? PyType_GenericAlloc((PyTypeObject *)cls, 0) : NULL;
    if (key && PyObject_GenericSetAttr(key, field, value) < 0) Py_CLEAR(key);
    if (key && (PyLong_CheckExact(value) || is_name(value))) PyObject_GC_UnTrack(key);
    Py_XDECREF(value);
    return key;
}

/* Programs walk trees with the same names again and again, so their keys are kept. */
static inline PyObject *named_key(State *s, PyObject *cls, PyObject *name) {
    PyObject **kept = s->name_keys[SLOT((uintptr_t)name + (uintptr_t)cls, NAME_KEYS)];
    if (kept[0] == name && TYPE(kept[1]) == cls) return Py_NewRef(kept[1]);
    PyObject *key = new_key(cls, cls == s->MappingKey ? s->str_key : s->str_name, Py_NewRef(name));
    if (key && is_name(name)) {
        Py_XSETREF(kept[0], Py_NewRef(name));
        Py_XSETREF(kept[1], Py_NewRef(key));
    }
    return key;
}

/* Borrowed: the first ones are kept for ever, and the rest in the call's `pending`. */
static inline PyObject *index_key(Call *c, Py_ssize_t index) {
    PyObject **kept = index < INDEX_KEYS ? &c->s->index_keys[index] : NULL;
    if (kept && *kept) return *kept;
    PyObject *key = new_key(c->s->SequenceKey, c->s->str_idx, PyLong_FromSsize_t(index));
    if (kept && !*kept) return *kept = key;
    return push(&c->pending, key) < 0 ? NULL : key;
}

/* nodes.node_keys, as a tuple; None if they are positions. */
static PyObject *node_keys(Call *c, PyObject *node) {
    State *s = c->s;
    Py_ssize_t arity = arity_of(node);
    PyObject *type = ITEM(node, NODE_TYPE), *context = ITEM(node, NODE_CONTEXT), *names = Py_None;
    Kind kind = builtin_kind(s, type);
    if (is_dict(kind)) names = keys_of(node, kind, arity);
    if (kind == CUSTOM && type != s->namedtuple) {
        Class *known = class_of(c, type);
        if (!known) return NULL;
        if (known->kind == CUSTOM && ITEM(known->def, DEF_FIELDS) != Py_None)
            names = ITEM(context, PRESENT);
    }
    names = type == s->namedtuple ? PyObject_GetAttr(context, s->str__fields) : Py_XNewRef(names);
    if (push(&c->pending, names) < 0) return NULL;
    if (!PyTuple_Check(names) || SIZE(names) != arity) return Py_NewRef(Py_None);
    for (Py_ssize_t i = 0; i < arity; i++) {
        PyObject *key = named_key(s, is_dict(kind) ? s->MappingKey : s->GetAttrKey, ITEM(names, i));
        if (push(&c->others, key) < 0) return NULL;
    }
    return take(&c->others, into_tuple);
}

/* The keys in `path` as a tuple. If new_key untracked them all, it is in no cycle either, and is
 * left in `*kept` for the next walk. */
static inline PyObject *new_path(State *s, Vec *path, PyObject **kept) {
    if (kept && *kept && has_items(*kept, path->at, path->size)) return Py_NewRef(*kept);
    PyObject *copy = copy_tuple(path->at, path->size);
    if (!copy || !path->size || path->size > 16) return copy;
    for (Py_ssize_t i = path->size - 1; i >= 0; i--)
        if (!is_key(s, path->at[i]) || PyObject_GC_IsTracked(path->at[i])) return copy;
    PyObject_GC_UnTrack(copy);
    if (kept) Py_XSETREF(*kept, Py_NewRef(copy));
    return copy;
}

/* Fills the call's paths from what `walk` collected. `names` is the path so far, and a frame has
 * a container's keys, the position of its next child, and its arity. */
static int find_paths(Call *c) {
    PyObject *recent_nodes[RECENT] = {NULL}, *recent_keys[RECENT], **keys = c->keys.at;
    size_t slot = SLOT(c->nodes.size, PATHS); /* trees of different sizes start far apart */
    Frame top = {.end = 1};
    c->names.size = 0;
    if (!RESERVE(c->paths, c->leaves.size)) return -1;
    for (PyObject **node = c->nodes.at, **last = node + c->nodes.size; node < last; node++) {
        while (top.next == top.end) top = c->frames.at[--c->frames.size];
        Py_ssize_t depth = c->names.size = c->frames.size;
        if (depth) {
            PyObject *key = top.obj == Py_None ? index_key(c, top.next) : ITEM(top.obj, top.next);
            if (!(c->names.at[depth - 1] = key)) return -1;
        }
        top.next++;
        if (*node == Py_None) {
            PyObject **kept = c->leaves.size <= PATHS ? &c->s->paths[slot++ % PATHS] : NULL;
            PyObject *path = c->paths.at[c->paths.size++] = new_path(c->s, &c->names, kept);
            if (!path || tick(c, 4 + depth) < 0) return -1;
            continue;
        }
        Py_ssize_t recent = SLOT(*node, RECENT);
        if (*keys == Py_None) {
            int met = recent_nodes[recent] == *node;
            Py_SETREF(*keys, met ? Py_NewRef(recent_keys[recent]) : node_keys(c, *node));
            if (!*keys) return -1;
            recent_nodes[recent] = *node, recent_keys[recent] = *keys;
        }
        if (!APPEND(c->frames, top) || !RESERVE(c->names, 1)) return -1;
        top = (Frame){.obj = *keys, .end = *keys == Py_None ? arity_of(*node) : SIZE(*keys)};
        keys++;
    }
    cut(&c->pending, 0);
    c->frames.size = 0;
    return 0;
}

/* Replaces each leaf with the pair of its path and itself. In a large tree the pairs are tracked
 * only once all are made, or the collector would scan them again and again to no purpose. */
static int pair_up(Call *c) {
    Py_ssize_t made = 0;
    for (; made < c->paths.size && tick(c, 4) == 0; made++) {
        PyObject **leaf = &c->leaves.at[made], *path = c->paths.at[made];
        c->paths.at[made] = NULL;
        if (!(*leaf = into_tuple((PyObject *[]){path, *leaf}, 2))) break;
        if (made >= LARGE) PyObject_GC_UnTrack(*leaf);
    }
    for (Py_ssize_t i = LARGE; i < made; i++) PyObject_GC_Track(c->leaves.at[i]);
    return made == c->paths.size ? 0 : -1;
}

/* ---- Rebuilding ----
 * Each build_ function makes a container of `arity` borrowed children. */

/* A dict to put these keys in. One of more than five is resized as it is filled, so when the very
 * same keys come a second time, a dict of them is kept, to be copied from then on. */
static inline PyObject *blank_dict(State *s, PyObject *keys) {
    Py_ssize_t count = SIZE(keys);
    if (count <= 5 || count > 2048 || !PyTuple_CheckExact(keys)) return PyDict_New();
    PyObject **kept = s->blanks[SLOT(mixed(ITEMS(keys), count), BLANKS)];
    int again = kept[0] && has_items(kept[0], ITEMS(keys), count);
    if (!again && !are_names(ITEMS(keys), count)) return PyDict_New();
    int filled = again && kept[1];
    PyObject *blank = filled ? Py_NewRef(kept[1]) : PyDict_New();
    for (Py_ssize_t i = 0; blank && again && !filled && i < count; i++)
        if (PyDict_SetItem(blank, ITEM(keys, i), Py_None) < 0) Py_CLEAR(blank);
    if (!blank) return NULL;
    Py_XSETREF(kept[0], Py_NewRef(keys));
    Py_XSETREF(kept[1], again ? Py_NewRef(blank) : NULL);
    if (again) Py_SETREF(blank, PyDict_Copy(blank));
    return blank;
}

static inline PyObject *build_dict(State *s, PyObject *node, Kind kind, PyObject **children,
                                   Py_ssize_t arity) {
    PyObject *keys = keys_of(node, kind, arity), *dict;
    if (!keys) return NULL;
    if (kind == DICT) dict = blank_dict(s, keys);
    else if (kind == ORDERED) dict = PyObject_CallNoArgs(s->OrderedDict);
    else dict = PyObject_CallOneArg(s->defaultdict, ITEM(ITEM(node, NODE_CONTEXT), 0));
    objobjargproc set = kind == ORDERED ? PyObject_SetItem : PyDict_SetItem;
    for (Py_ssize_t i = 0; dict && i < arity; i++)
        if (set(dict, ITEM(keys, i), children[i]) < 0) Py_CLEAR(dict);
    return dict;
}

static PyObject *build_namedtuple(Call *c, PyObject *cls, PyObject **children, Py_ssize_t arity) {
    Class *known = class_of(c, cls);
    if (!known) return NULL;
    if (known->kind != NAMED || known->fields != arity)
        return PyObject_Vectorcall(cls, children, arity, NULL);
    PyObject *items = copy_tuple(children, arity), *args = items ? into_tuple(&items, 1) : NULL;
    PyObject *tuple = args ? PyTuple_Type.tp_new((PyTypeObject *)cls, args, NULL) : NULL;
    Py_XDECREF(args);
    return tuple;
}

/* Whether a context names just these fields, and the class is made in the usual way. */
static inline int suits_fields(PyObject *cls, PyObject *fields, PyObject *context,
                               Py_ssize_t arity) {
    PyObject *names = ITEM(fields, F_NAMES), *statics = ITEM(fields, F_STATIC);
    if (((PyTypeObject *)cls)->tp_new != PyBaseObject_Type.tp_new ||
        Py_TYPE(cls)->tp_call != PyType_Type.tp_call || !is_tuple(context, SIZE(statics) ? 4 : 2))
        return 0;
    if (SIZE(statics) && (ITEM(context, STATIC_NAMES) != statics ||
                          !is_tuple(ITEM(context, STATIC_VALUES), SIZE(statics))))
        return 0;
    PyObject *present = ITEM(context, PRESENT), *absent = ITEM(context, ABSENT);
    if (!is_tuple(present, arity) || !is_tuple(absent, SIZE(names) - arity)) return 0;
    for (Py_ssize_t i = 0, kept = 0; present != names && i < SIZE(names); i++) {
        if (kept < arity && ITEM(present, kept) == ITEM(names, i)) kept++;
        else if (i - kept == SIZE(absent) || ITEM(absent, i - kept) != ITEM(names, i)) return 0;
    }
    return 1;
}

/* An instance with these values in the fields of these names. The slot before them is spare. */
static PyObject *instantiate(Call *c, PyObject *cls, int calls_init, PyObject *names,
                             PyObject **values) {
    Py_ssize_t count = SIZE(names);
    PyObject *init = NULL;
    if (calls_init) {
        PyObject *own = ((PyTypeObject *)cls)->tp_dict;
        init = own ? PyDict_GetItemWithError(own, c->s->str___init__) : NULL;
        if (!init || !PyFunction_Check(init))
            return PyErr_Occurred() ? NULL
                                    : PyObject_Vectorcall(cls, values, 0, count ? names : NULL);
        Py_INCREF(init);
    }
    PyObject *obj = values[-1] = PyBaseObject_Type.tp_new((PyTypeObject *)cls, c->s->empty, NULL);
    if (obj && init) { /* cls(**fields), without packing the keywords into a dict and out again */
        PyObject *result = PyObject_Vectorcall(init, values - 1, 1, count ? names : NULL);
        if (result && result != Py_None)
            PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%.200s'",
                         Py_TYPE(result)->tp_name);
        if (result != Py_None) Py_CLEAR(obj);
        Py_XDECREF(result);
    }
    for (Py_ssize_t i = 0; obj && !init && i < count; i++)
        if (PyObject_GenericSetAttr(obj, ITEM(names, i), values[i]) < 0) Py_CLEAR(obj);
    Py_XDECREF(init);
    return obj;
}

static PyObject *build_fields(Call *c, PyObject *cls, PyObject *fields, PyObject *context,
                              PyObject **children) {
    PyObject *names = Py_NewRef(ITEM(fields, F_ARGUMENTS));
    Py_ssize_t arity = SIZE(ITEM(context, PRESENT)), dynamic = SIZE(ITEM(fields, F_NAMES));
    if (arity < dynamic) {
        Py_SETREF(names, PySequence_Concat(ITEM(context, PRESENT), ITEM(context, ABSENT)));
        if (names) Py_SETREF(names, PySequence_Concat(names, ITEM(fields, F_STATIC)));
    }
    PyObject *obj = NULL;
    c->names.size = 0;
    if (names && RESERVE(c->names, 1 + SIZE(names))) {
        PyObject **values = c->names.at + 1;
        for (Py_ssize_t i = 0; i < dynamic; i++) values[i] = i < arity ? children[i] : Py_None;
        for (Py_ssize_t i = dynamic; i < SIZE(names); i++)
            values[i] = ITEM(ITEM(context, STATIC_VALUES), i - dynamic);
        obj = instantiate(c, cls, ITEM(fields, F_INIT) == Py_True, names, values);
    }
    Py_XDECREF(names);
    return obj;
}

static PyObject *build_custom(Call *c, PyObject *node, PyObject **children, Py_ssize_t arity) {
    PyObject *cls = ITEM(node, NODE_TYPE), *context = ITEM(node, NODE_CONTEXT);
    Class *known = class_of(c, cls);
    if (!known) return NULL;
    if (known->kind != CUSTOM) Py_XSETREF(known->def, PyObject_CallOneArg(c->s->require, cls));
    if (!known->def) return NULL;
    PyObject *def = known->def, *fields = ITEM(def, DEF_FIELDS);
    if (fields != Py_None && PyType_Check(cls) && suits_fields(cls, fields, context, arity))
        return build_fields(c, cls, fields, context, children);
    for (Py_ssize_t i = 0; i < arity; i++) Py_INCREF(children[i]);
    PyObject *args[] = {into_list(children, arity), context};
    PyObject *obj = args[0] ? PyObject_Vectorcall(ITEM(def, DEF_UNFLATTEN), args, 2, NULL) : NULL;
    Py_XDECREF(args[0]);
    return obj;
}

/* Takes the children's references, even on failure. */
static inline PyObject *build_one(Call *c, PyObject *node, PyObject **children, Py_ssize_t arity) {
    PyObject *type = ITEM(node, NODE_TYPE), *context = ITEM(node, NODE_CONTEXT), *built;
    Kind kind = builtin_kind(c->s, type);
    if (kind == LIST) return into_list(children, arity);
    if (kind == TUPLE) return into_tuple(children, arity);
    if (kind == DEQUE)
        return PyObject_CallFunction(type, "NO", into_tuple(children, arity), context);
    if (kind == DICT || (kind != CUSTOM && PyTuple_CheckExact(context)))
        built = build_dict(c->s, node, kind, children, arity);
    else if (type == c->s->namedtuple) built = build_namedtuple(c, context, children, arity);
    else built = build_custom(c, node, children, arity);
    release(children, arity);
    return built;
}

static inline Py_ssize_t leading_leaves(PyObject **nodes, Py_ssize_t most) {
    Py_ssize_t run = 0;
    while (run < most && nodes[run] == Py_None) run++;
    return run;
}

/* Uses up the call's leaves. Children gather in `pending`. A frame's `next` is its node's
 * index, and its children will lie from `start` to `end`. */
static PyObject *build(Call *c, PyObject **nodes, Py_ssize_t count) {
    Vec *values = &c->pending;
    PyObject **leaf = c->leaves.at, **last = leaf + c->leaves.size, **next = nodes, *tree = NULL;
    Py_ssize_t end = 1; /* the top frame's */
    c->leaves.size = 0;
    while (values->size < end || c->frames.size) {
        PyObject **node, **children;
        Py_ssize_t arity, left = nodes + count - next;
        if (values->size == end) {
            Frame *top = &c->frames.at[--c->frames.size];
            node = nodes + top->next, arity = end - top->start;
            children = values->at + (values->size = top->start);
            end = c->frames.size ? top[-1].end : 1;
        } else if (left && *next == Py_None && leaf < last) {
            next++;
            if (push(values, *leaf++) < 0) goto done;
            continue;
        } else {
            arity = left ? arity_of(*next) : damaged();
            if (arity < 0 || (arity >= left && damaged())) goto done;
            node = next++, children = leaf;
            Py_ssize_t run = leading_leaves(next, Py_MIN(arity, last - leaf));
            if (run < arity) {
                Frame frame = {NULL, values->size, node - nodes, end = values->size + arity};
                if (!APPEND(c->frames, frame)) goto done;
                continue;
            }
            leaf += run, next += run; /* most containers hold only leaves, and need no frame */
        }
        PyObject *built = build_one(c, *node, children, arity);
        if (!built) EXPLAIN(c->s->failed_unflatten, "Nn", copy_tuple(nodes, count), node - nodes);
        if (push(values, built) < 0 || tick(c, 4 + arity) < 0) goto done;
    }
    if (next == nodes + count && leaf == last) tree = values->at[--values->size];
    else damaged();
done:
    release(leaf, last - leaf);
    return tree;
}

/* ---- Matching ---- */

/* PyObject_RichCompareBool for equality, which it spares the tuples and strings of nodes. */
static int equal(PyObject *left, PyObject *right, int depth) {
    if (left == right) return 1;
    if (PyUnicode_CheckExact(left) && PyUnicode_CheckExact(right)) {
        int order = PyUnicode_Compare(left, right);
        return order == -1 && PyErr_Occurred() ? -1 : order == 0;
    }
    if (!depth || !PyTuple_CheckExact(left) || !is_tuple(right, SIZE(left)))
        return PyObject_RichCompareBool(left, right, Py_EQ);
    int same = 1;
    for (Py_ssize_t i = 0, count = SIZE(left); same == 1 && i < count; i++)
        if (ITEM(left, i) != ITEM(right, i)) same = equal(ITEM(left, i), ITEM(right, i), depth - 1);
    return same;
}

/* For two contexts that differ: sorts the last of `others` by key and returns 1, or returns 0. */
static int reorder(Call *c, PyObject *context, PyObject *other, Py_ssize_t arity) {
    Vec *out = &c->others;
    Py_ssize_t start = out->size - arity;
    PyObject *sorted = PyObject_CallFunction(c->s->reordered, "OON", context, other,
                                             copy_tuple(out->at + start, arity));
    if (!sorted) return -1;
    int same = PyList_CheckExact(sorted) && PyList_GET_SIZE(sorted) == arity;
    if (same) cut(out, start);
    if (same && extend(out, sorted) < 0) same = -1;
    Py_DECREF(sorted);
    return same;
}

/* Pushes the children onto `others` and returns 1, or returns 0 for another container. */
static inline int match(Call *c, PyObject *node, Py_ssize_t arity, PyObject *obj) {
    PyObject *type = ITEM(node, NODE_TYPE), *context = ITEM(node, NODE_CONTEXT), *other;
    Kind kind = builtin_kind(c->s, type), own = builtin_kind(c->s, TYPE(obj));
    Vec *out = &c->others;
    Py_ssize_t end = out->size + arity;
    if (is_dict(kind)) {
        if (!is_dict(own) || PyDict_GET_SIZE(obj) != arity) return 0;
        PyObject *keys = keys_of(node, kind, arity);
        return keys ? read_values(obj, keys, out) : -1;
    }
    if (TYPE(obj) != (type == c->s->namedtuple ? context : type)) return 0;
    if (own != CUSTOM) return split_builtin(c, obj, own, out, NULL) < 0 ? -1 : out->size == end;
    Class *known = class_of(c, TYPE(obj));
    if (!known || known->kind == LEAF) return known ? 0 : -1;
    if (split_custom(c, known, obj, out, &other) < 0) return -1;
    int same = ITEM(other, NODE_TYPE) == type && out->size == end;
    if (same && (same = equal(ITEM(other, NODE_CONTEXT), context, 2)) == 0)
        same = reorder(c, context, ITEM(other, NODE_CONTEXT), arity);
    Py_DECREF(other);
    return same;
}

/* Adds to `others` the subtrees at the leaves of `nodes`. The rest wait in `pending`, last first.
 */
static int up_to(Call *c, PyObject **nodes, Py_ssize_t count, PyObject *tree, Py_ssize_t argument) {
    Vec *pending = &c->pending;
    Py_ssize_t index = 0;
    if (push(pending, Py_NewRef(tree)) < 0) return -1;
    for (; index < count && pending->size; index++) {
        if (nodes[index] == Py_None) {
            if (pour(pending, &c->others, 1) < 0) return -1;
            continue;
        }
        PyObject *obj = pending->at[pending->size - 1];
        Py_ssize_t arity = arity_of(nodes[index]);
        if (arity < 0 || (arity >= count - index && damaged())) return -1;
        int same = match(c, nodes[index], arity, obj);
        if (same < 0)
            EXPLAIN(c->s->failed_match, "NnOO", copy_tuple(nodes, count), index, tree, obj);
        if (same == 0)
            Py_XDECREF(PyObject_CallFunction(c->s->mismatched, "NnOOn", copy_tuple(nodes, count),
                                             index, tree, obj, argument));
        if (same <= 0) return -1;
        Py_DECREF(pending->at[--pending->size]);
        Py_ssize_t run = leading_leaves(nodes + index + 1, arity); /* already in their place */
        if (pour(&c->others, pending, arity - run) < 0 || tick(c, 1 + arity) < 0) return -1;
        index += run;
    }
    return index < count || pending->size ? damaged() : 0;
}

/* ---- The module's functions ---- */

static int refuse(int sound) {
    if (!sound) PyErr_SetString(PyExc_TypeError, "wrong arguments for the C engine");
    return !sound;
}

static PyObject *native_leaves(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 2)) return NULL;
    Call c;
    begin(&c, module);
    int status = walk(&c, args[0], args[1], ONLY_LEAVES);
    return finish(&c, status < 0 ? NULL : take(&c.leaves, into_list));
}

static int flatten(Call *c, PyObject *tree, PyObject *is_leaf, int with_paths) {
    if (walk(c, tree, is_leaf, with_paths ? WITH_KEYS : WITH_NODES) < 0) return -1;
    return with_paths ? find_paths(c) : 0;
}

static PyObject *new_spec(Call *c, PyTypeObject *cls) {
    PyObject *nodes = take(&c->nodes, into_tuple);
    PyObject *count = nodes ? PyLong_FromSsize_t(c->leaves.size) : NULL;
    PyObject *spec = count ? cls->tp_new(cls, c->s->empty, NULL) : NULL;
    if (spec && (PyObject_GenericSetAttr(spec, c->s->str__nodes, nodes) < 0 ||
                 PyObject_GenericSetAttr(spec, c->s->str__num_leaves, count) < 0))
        Py_CLEAR(spec);
    release((PyObject *[]){nodes, count}, 2);
    return spec;
}

static PyObject *native_flatten(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 4 && PyType_Check(args[3]) && ((PyTypeObject *)args[3])->tp_new))
        return NULL;
    Call c;
    begin(&c, module);
    if (flatten(&c, args[0], args[1], args[2] == Py_True) < 0) return finish(&c, NULL);
    PyObject *spec = new_spec(&c, (PyTypeObject *)args[3]);
    PyObject *list = spec && pair_up(&c) == 0 ? take(&c.leaves, into_list) : NULL;
    if (!list) Py_XDECREF(spec);
    return finish(&c, list ? into_tuple((PyObject *[]){list, spec}, 2) : NULL);
}

static PyObject *native_unflatten(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 2 && PyTuple_Check(args[0]) && PyList_Check(args[1]))) return NULL;
    Call c;
    begin(&c, module);
    int status = extend(&c.leaves, args[1]);
    return finish(&c, status < 0 ? NULL : build(&c, ITEMS(args[0]), SIZE(args[0])));
}

static PyObject *native_flatten_up_to(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 3 && PyTuple_Check(args[0]))) return NULL;
    Py_ssize_t argument = PyLong_AsSsize_t(args[2]);
    if (argument == -1 && PyErr_Occurred()) return NULL;
    Call c;
    begin(&c, module);
    int status = up_to(&c, ITEMS(args[0]), SIZE(args[0]), args[1], argument);
    return finish(&c, status < 0 ? NULL : take(&c.others, into_list));
}

/* Calls `func` on each leaf with its path, if any, and its like in each column of `others`. */
static int apply(Call *c, PyObject *func, PyObject *tree, Py_ssize_t width, int rebuild) {
    c->names.size = 0;
    if (!RESERVE(c->names, 1 + width)) return -1;
    PyObject **row = c->names.at + 1,
             **leaves = c->leaves.at; /* with a spare slot for the callee */
    vectorcallfunc call = PyFunction_Check(func) ? PyVectorcall_Function(func) : NULL;
    if (!call) call = PyObject_Vectorcall;
    for (Py_ssize_t i = 0, count = c->leaves.size; i < count; i++) {
        PyObject **at = row;
        if (c->paths.size) *at++ = c->paths.at[i];
        *at++ = leaves[i];
        for (Py_ssize_t j = i; j < c->others.size; j += count) *at++ = c->others.at[j];
        PyObject *value = call(func, row, width | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
        if (!value) {
            EXPLAIN(c->s->failed_leaf, "NnO", take(&c->nodes, into_tuple), i, tree);
            return -1;
        }
        if (rebuild) Py_SETREF(leaves[i], value);
        else Py_DECREF(value);
        /* A Python function looks for signals itself; one in C may be slow and not look. */
        if (call == PyObject_Vectorcall && (tick(c, 16) < 0 || PyErr_CheckSignals() < 0)) return -1;
    }
    return 0;
}

static PyObject *native_map(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (refuse(nargs == 6 && PyTuple_Check(args[2]))) return NULL;
    PyObject *func = args[0], *tree = args[1], *rests = args[2];
    int with_paths = args[4] == Py_True, rebuild = args[5] == Py_True;
    Call c;
    begin(&c, module);
    int status = flatten(&c, tree, args[3], with_paths);
    for (Py_ssize_t r = 0; status == 0 && r < SIZE(rests); r++)
        status = up_to(&c, c.nodes.at, c.nodes.size, ITEM(rests, r), r);
    if (status < 0 || apply(&c, func, tree, with_paths + 1 + SIZE(rests), rebuild) < 0)
        return finish(&c, NULL);
    return finish(&c, rebuild ? build(&c, c.nodes.at, c.nodes.size) : Py_NewRef(tree));
}

static PyObject *native_equal(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t nargs) {
    int same = refuse(nargs == 3) ? -1 : equal(args[0], args[1], 4);
    return same < 0 ? NULL : PyBool_FromLong(same);
}

static PyObject *imported(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *value = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return value;
}

static int native_exec(PyObject *module) {
    State *s = PyModule_GetState(module);
#define IMPORT(from, name) if (!(s->name = imported(from, #name))) return -1;
#define INTERN(name) if (!(s->str_##name = PyUnicode_InternFromString(#name))) return -1;
    IMPORTS(IMPORT)
    STRINGS(INTERN)
    PyObject *types[] = {(PyObject *)&PyList_Type, (PyObject *)&PyTuple_Type};
    for (int kind = 0; kind < 2; kind++)
        for (int arity = 0; arity < SMALL_ARITY; arity++)
            if (!(s->small[kind][arity] = new_node(types[kind], arity, Py_NewRef(Py_None))))
                return -1;
    s->max_depth = PyLong_AsSsize_t(s->MAX_DEPTH);
    return s->max_depth >= 0 && (s->empty = PyTuple_New(0)) ? 0 : -1;
}

static int native_traverse(PyObject *module, visitproc visit, void *arg) {
    PyObject **references = PyModule_GetState(module);
    for (size_t i = 0; i < offsetof(State, index_keys) / sizeof *references; i++)
        Py_VISIT(references[i]);
    return 0;
}

static void native_free(void *module) {
    PyObject **references = PyModule_GetState(module);
    for (size_t i = 0; i < offsetof(State, max_depth) / sizeof *references; i++)
        Py_CLEAR(references[i]);
}

#define FUNCTION(name) {#name, (PyCFunction)(void (*)(void))native_##name, METH_FASTCALL, NULL}
static PyMethodDef functions[] = {
    FUNCTION(leaves), FUNCTION(flatten), FUNCTION(unflatten),   FUNCTION(flatten_up_to),
    FUNCTION(map),    FUNCTION(equal),   {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {{Py_mod_exec, native_exec}, {0, NULL}};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,   .m_name = "pytree._core.native",
    .m_size = sizeof(State), .m_methods = functions,
    .m_slots = slots,        .m_traverse = native_traverse,
    .m_free = native_free,
};

PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
