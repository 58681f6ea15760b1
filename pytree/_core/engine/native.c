/* The C engine: the twin of python.py, which is the place to read what each function means.
 *
 * What keeps it from crashing:
 *  - It uses only what Python's C API manual describes, and changes no setting of the process.
 *  - No walk recurses. Every stack is on the heap.
 *  - Any call or allocation may run Python code, which may change any container. So children are
 *    copied out, with references, before anything else happens, and a new list or tuple is filled
 *    in one step, so that nobody sees it half made.
 *  - A call's references lie in the stacks of its Call, which `finish` empties after any error.
 *  - Nodes are checked as they are read.
 *  - Nothing that outlives a call refers to a user's class.
 * The words for users' errors are in errors.py. */
#include <Python.h>
#include <stddef.h>

#ifdef Py_GIL_DISABLED
#error "The C engine relies on the GIL. A free-threaded Python uses the Python engine instead."
#endif

#define SMALL_ARITY 32    /* list and tuple nodes below this size are made once */
#define INDEX_KEYS 131072 /* and so are the first SequenceKeys, when they are needed */
#define PATHS 16384       /* slots in the lasting cache of short paths */
#define SHAPES 8192       /* slots in the lasting cache of what is made from a few names */
#define WAYS 4            /* how many of those the same names may be in */
#define LEAF_TYPES 1024   /* slots in a call's cache of the types of leaves */
#define RECENT 4          /* nodes that a call keeps for each class */
#define SPARE_CALLS 4     /* Calls that are kept, with their stacks, for the next ones */
#define SIGNAL_CHECK_INTERVAL 262144   /* children that are handled between two looks for signals */
#define LARGE 4096        /* leaves from which a tree counts as large */

#ifdef __GNUC__
#define USUALLY(truth) __builtin_expect(!!(truth), 1)
#else
#define USUALLY(truth) (truth)
#endif
#define HOT static inline Py_ALWAYS_INLINE /* so that each loop is made for its arguments */
#define COLD static Py_NO_INLINE
#define ITEM PyTuple_GET_ITEM
#define SIZE PyTuple_GET_SIZE
#define ITEMS PySequence_Fast_ITEMS
#define TYPE(obj) ((PyObject *)Py_TYPE(obj))
#define SLOT(pointer, count) (((uintptr_t)(pointer) * 0x9E3779B97F4A7C15u >> 40) % (count))

enum { NODE_TYPE, NODE_ARITY, NODE_CONTEXT };                                   /* nodes.Node */
enum { DEF_TYPE, DEF_FLATTEN, DEF_UNFLATTEN, DEF_FIELDS, DEF_KEYED, DEF_KEYS }; /* NodeDef.for_c */
enum { F_NAMES, F_STATIC, F_ORDER, F_INIT, F_NODE, F_IN_DICT };                 /* fields.Fields */
enum { PRESENT, ABSENT, STATIC_NAMES, STATIC_VALUES }; /* the context of Fields */

/* ---- Module state ---- */

#define CORE "pytree._core."
#define CHILDREN CORE "engine.children"
#define ERRORS CORE "engine.errors"
#define IMPORTS(X) \
    X("collections", OrderedDict) X("collections", defaultdict) X("collections", deque) \
    X("collections", namedtuple) X("sys", modules) X(CORE "nodes", MAX_DEPTH) \
    X(CORE "keys", SequenceKey) X(CORE "keys", MappingKey) X(CORE "keys", GetAttrKey) \
    X(CORE "registry", SOURCES) X(CORE "registry", NODES) X(CORE "registry", lookup) \
    X(CORE "registry", require) X(CHILDREN, checked_pair) X(CHILDREN, checked_keys) \
    X(CHILDREN, check_static) X(CHILDREN, match) X(ERRORS, too_deep) X(ERRORS, mismatched) \
    X(ERRORS, failed_flatten) X(ERRORS, failed_unflatten) X(ERRORS, failed_leaf) \
    X(ERRORS, failed_match) X(ERRORS, miscounted) X(CORE "nodes", add_attributes)
#define STRINGS(X) \
    X(default_factory) X(maxlen) X(_fields) X(_make) X(_asdict) X(for_c) X(restore) \
    X(_nodes) X(_num_leaves) X(idx) X(key) X(name)
#define DECLARE_IMPORT(module, name) PyObject *name;
#define DECLARE_STRING(name) PyObject *str_##name;

#define STACK(Item) struct { Item *at; Py_ssize_t size, room; }
typedef STACK(PyObject *) Vec;

/* A tuple of names and what has been made from them: any of the others may be NULL. */
typedef enum { NAMES, DICT_NODE, MAPPING_KEYS, ATTRIBUTE_KEYS, PARTS } Part;
typedef PyObject *Shape[PARTS];

typedef struct {
    IMPORTS(DECLARE_IMPORT)
    STRINGS(DECLARE_STRING)
    PyObject *empty, *small[2][SMALL_ARITY];
    /* These can be in no cycle, so the collector is spared them. */
    PyObject *paths[PATHS];
    Shape shapes[SHAPES];
    Py_ssize_t max_depth, spare_count; /* all that is above is a reference */
    Vec index_keys;
    size_t misses; /* how often names have found all their places taken */
    struct Call *spares[SPARE_CALLS];
} State;

/* ---- Stacks ---- */

#define FITS(s, more) USUALLY((s).size + (more) <= (s).room)
#define GROW(s, size) ((s).at = grown((s).at, &(s).room, size, sizeof *(s).at))
/* These two are false once they have raised MemoryError. */
#define RESERVE(s, more) (FITS(s, more) || (GROW(s, (s).size + (more)), FITS(s, more)))
#define APPEND(s, item) (RESERVE(s, 1) && ((s).at[(s).size++] = (item), 1))

COLD void *grown(void *at, Py_ssize_t *room, Py_ssize_t needed, size_t width) {
    Py_ssize_t wanted = Py_MAX(needed, *room * 2);
    void *moved =
        (size_t)wanted > PY_SSIZE_T_MAX / width ? NULL : PyMem_Realloc(at, wanted * width);
    if (moved) *room = wanted;
    else PyErr_NoMemory();
    return moved ? moved : at;
}

/* Takes the reference, even on failure. NULL stands for an error already raised. */
static inline int push(Vec *v, PyObject *obj) {
    if (obj && APPEND(*v, obj)) return 0;
    Py_XDECREF(obj);
    return -1;
}

/* Copies the items of a list or tuple. */
HOT int extend(Vec *v, PyObject *sequence) {
    Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence);
    if (!RESERVE(*v, count)) return -1;
    PyObject **from = ITEMS(sequence), **to = v->at + v->size;
    v->size += count;
    for (Py_ssize_t i = 0; i < count; i++) to[i] = Py_NewRef(from[i]);
    return 0;
}

/* Moves the last `count` items to another stack, where the first of them ends up on top. */
static inline int move_reversed(Vec *from, Vec *to, Py_ssize_t count) {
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
    if (count > 8) return !memcmp(ITEMS(tuple), items, count * sizeof *items);
    while (count && ITEM(tuple, count - 1) == items[count - 1]) count--;
    return !count;
}

static inline int is_tuple(PyObject *obj, Py_ssize_t size) {
    return PyTuple_CheckExact(obj) && SIZE(obj) == size;
}

/* The quickest way to call something. A Python function has no need of the generic checks. */
static inline vectorcallfunc call_of(PyObject *func) {
    vectorcallfunc call = PyFunction_Check(func) ? PyVectorcall_Function(func) : NULL;
    return call ? call : PyObject_Vectorcall;
}

static inline PyObject *call(PyObject *func, PyObject **args, size_t count) {
    return call_of(func)(func, args, count, NULL);
}

/* ---- One call ---- */

typedef enum { LEAF, LIST, TUPLE, DICT, ORDERED, DEFAULT, DEQUE, NAMED, CUSTOM, FAILED } Kind;

typedef struct {
    Kind kind;
    Py_ssize_t arity;        /* that of the latest node */
    Py_ssize_t made;         /* how many nodes have been put in `nodes` */
    PyObject *cls;           /* owned, as are the rest */
    PyObject *def;           /* `for_c` of the NodeDef of a CUSTOM class */
    PyObject *fields;        /* the names of a NAMED one */
    PyObject *nodes[RECENT]; /* the latest ones, which the next instance may share */
} Class;

/* An open container. Each walk says what it keeps here. */
typedef struct {
    PyObject *obj; /* borrowed */
    Py_ssize_t start, index, end;
} Frame;

#define OWNING(X) X(leaves) X(nodes) X(keys) X(paths) X(others) X(pending)
#define STACKS(X) OWNING(X) X(path) X(names) X(absent) X(frames) X(classes)

typedef struct Call {
    State *s;
    Py_ssize_t until_signal_check;
    Vec leaves, nodes, keys, paths, others, pending; /* owned, or NULL once handed on */
    Vec path, names, absent;                         /* borrowed */
    STACK(Frame) frames;
    STACK(Class) classes;
    PyObject *leaf_types[LEAF_TYPES]; /* borrowed from `classes` */
} Call;

static Call *discard(Call *c) {
#define FREE(stack) PyMem_Free(c->stack.at);
    STACKS(FREE)
    PyMem_Free(c);
    return NULL;
}

static int bad_arguments(int sound) {
    if (!sound) PyErr_SetString(PyExc_TypeError, "wrong arguments for the C engine");
    return !sound;
}

static inline Call *begin(PyObject *module) {
    State *s = PyModule_GetState(module);
    if (s->spare_count) return s->spares[--s->spare_count];
    Call *c = PyMem_Calloc(1, sizeof *c);
    if (!c) return (Call *)PyErr_NoMemory();
#define START(stack) if (!RESERVE(c->stack, 8)) return discard(c);
    STACKS(START)
    c->s = s;
    c->until_signal_check = SIGNAL_CHECK_INTERVAL;
    return c;
}

static PyObject *finish(Call *c, PyObject *result) {
    Py_ssize_t room = 0;
    c->until_signal_check = SIGNAL_CHECK_INTERVAL;
#define DROP(stack) release(c->stack.at, c->stack.size);
#define EMPTY(stack) room += c->stack.room; c->stack.size = 0;
    OWNING(DROP)
    for (Class *known = c->classes.at; known < c->classes.at + c->classes.size; known++) {
        c->leaf_types[SLOT(known->cls, LEAF_TYPES)] = NULL;
        release((PyObject *[]){known->cls, known->def, known->fields}, 3);
        release(known->nodes, Py_MIN(known->made, RECENT));
    }
    STACKS(EMPTY)
    if (room < 1 << 16 && c->s->spare_count < SPARE_CALLS) c->s->spares[c->s->spare_count++] = c;
    else discard(c);
    return result;
}

/* Now and then, lets other threads run and Ctrl-C through. */
static inline int tick(Call *c, Py_ssize_t work) {
    if (USUALLY((c->until_signal_check -= work) >= 0)) return 0;
    c->until_signal_check = SIGNAL_CHECK_INTERVAL;
    PyEval_RestoreThread(PyEval_SaveThread());
    return PyErr_CheckSignals();
}

static int damaged(void) {
    PyErr_SetString(PyExc_ValueError, "The TreeSpec is damaged.");
    return -1;
}

/* The arity of a node that is not None, or -1. A dict's keys tell it without a call. */
static inline Py_ssize_t arity_of(PyObject *node) {
    if (!is_tuple(node, 3)) return damaged();
    PyObject *context = ITEM(node, NODE_CONTEXT);
    if (ITEM(node, NODE_TYPE) == (PyObject *)&PyDict_Type && PyTuple_Check(context))
        return SIZE(context);
    Py_ssize_t arity = PyLong_AsSsize_t(ITEM(node, NODE_ARITY));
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

/* The error in flight, to show to errors.py. NULL leaves alone what is not an Exception. */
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

/* The fields of a namedtuple class whose instances are just tuples: they have no attributes, and
 * no code of the user's runs in iterating one. For any other subclass of tuple it is NULL. */
static PyObject *plain_fields(State *s, PyTypeObject *cls) {
    if (!Py_IS_TYPE(cls, &PyType_Type) || cls->tp_iter != PyTuple_Type.tp_iter ||
        cls->tp_dictoffset)
        return NULL;
    PyObject *parts[] = {s->str__fields, s->str__make, s->str__asdict};
    int found = 0;
    while (found < 3 && (parts[found] = PyObject_GetAttr((PyObject *)cls, parts[found]))) found++;
    if (found < 3 && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
    int plain = found == 3 && PyTuple_CheckExact(parts[0]) && PyCallable_Check(parts[1]) &&
                PyCallable_Check(parts[2]);
    for (Py_ssize_t i = 0; plain && i < SIZE(parts[0]); i++)
        plain = PyUnicode_CheckExact(ITEM(parts[0], i));
    PyObject *fields = plain ? Py_NewRef(parts[0]) : NULL;
    release(parts, found);
    return fields;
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

/* Gives a class what the engine reads of its NodeDef. Takes the reference, which may be NULL. */
static Kind define(State *s, Class *known, PyObject *nodedef) {
    if (!nodedef) return FAILED;
    Kind kind = nodedef == Py_None ? LEAF : CUSTOM;
    if (kind == CUSTOM && !(known->def = PyObject_GetAttr(nodedef, s->str_for_c))) kind = FAILED;
    Py_DECREF(nodedef);
    return kind;
}

/* registry.lookup, without the call in the common cases. */
static Kind classify(State *s, Class *new) {
    PyObject *nodedef = PyDict_GetItemWithError(s->NODES, new->cls);
    if (nodedef) return define(s, new, Py_NewRef(nodedef));
    if (!PyErr_Occurred() && PyType_Check(new->cls)) {
        PyTypeObject *cls = (PyTypeObject *)new->cls;
        if (PyType_HasFeature(cls, Py_TPFLAGS_TUPLE_SUBCLASS)) {
            if ((new->fields = plain_fields(s, cls))) return NAMED;
        } else if (is_foreign(s, new->cls) == 0) return LEAF;
    }
    return PyErr_Occurred() ? FAILED : define(s, new, PyObject_CallOneArg(s->lookup, new->cls));
}

COLD Class *new_class(Call *c, PyObject *cls) {
    if (!APPEND(c->classes, ((Class){.cls = Py_NewRef(cls)}))) return NULL;
    Class *new = &c->classes.at[c->classes.size - 1];
    if ((new->kind = classify(c->s, new)) == LEAF) c->leaf_types[SLOT(cls, LEAF_TYPES)] = cls;
    return new->kind == FAILED ? NULL : new;
}

/* What the registry said of a class when this call first met it. Valid until the next class_of. */
static inline Class *class_of(Call *c, PyObject *cls) {
    for (Class *known = c->classes.at; known < c->classes.at + c->classes.size; known++)
        if (USUALLY(known->cls == cls)) return known;
    return new_class(c, cls);
}

/* May return false for the type of a leaf. */
HOT int is_leaf_type(Call *c, PyObject *cls) { return c->leaf_types[SLOT(cls, LEAF_TYPES)] == cls; }

/* Counts the first objects that are leaves by their type, and gives each a node if those are
 * wanted. `failed` says whether the registry raised an error on the next. */
HOT Py_ssize_t leaf_run(Call *c, PyObject **objects, Py_ssize_t count, int with_nodes,
                        int *failed) {
    PyObject **nodes = c->nodes.at + c->nodes.size;
    Py_ssize_t run = 0;
    while (run < count) {
        PyObject *cls = TYPE(objects[run]);
        if (!is_leaf_type(c, cls)) {
            if (builtin_kind(c->s, cls) != CUSTOM) break;
            Class *known = class_of(c, cls);
            if ((*failed = !known) || known->kind != LEAF) break;
        }
        do
            if (with_nodes) nodes[run] = Py_NewRef(Py_None);
        while (++run < count && TYPE(objects[run]) == cls);
    }
    if (with_nodes) c->nodes.size += run;
    return run;
}

/* ---- Shapes ----
 * Programs walk containers with the very same keys again and again, in one tree and in the next.
 * What is made from those keys is kept, which saves time and most of a spec's memory. */

/* Whether a key may be kept after the call: it is small and refers to nothing. */
static inline int is_name(PyObject *key) {
    int large = 1;
    if (PyLong_CheckExact(key)) PyLong_AsLongLongAndOverflow(key, &large);
    return PyUnicode_CheckExact(key) ? PyUnicode_GET_LENGTH(key) <= 200 : !large;
}

/* The first of the places in which these names may be. */
static inline Shape *places_of(State *s, PyObject **names, Py_ssize_t count) {
    uintptr_t mixed = count ? (uintptr_t)names[0] + 3 * (uintptr_t)names[count - 1] + count : 0;
    size_t open = count <= 8 ? SHAPES : count <= 64 ? SHAPES / 8 : SHAPES / 256; /* bounds memory */
    return &s->shapes[SLOT(mixed, SHAPES) & (open - WAYS)];
}

/* The parts that are kept for these names, or NULL. Valid until Python code may have run. */
static inline PyObject **shape_of(State *s, PyObject **names, Py_ssize_t count) {
    Shape *places = places_of(s, names, count);
    for (int i = 0; i < WAYS && places[i][NAMES]; i++)
        if (USUALLY(has_items(places[i][NAMES], names, count))) return places[i];
    return NULL;
}

static inline PyObject *recall(State *s, PyObject **names, Py_ssize_t count, Part part) {
    PyObject **shape = shape_of(s, names, count);
    return shape ? Py_XNewRef(shape[part]) : NULL;
}

/* Returns `made`, and keeps it if these names may be kept. Tuples of them can be in no cycle, and
 * are untracked now, as the collector would do after a first scan. */
COLD PyObject *remember(State *s, PyObject *names, Part part, PyObject *made) {
    if (!made || !PyTuple_CheckExact(names) || SIZE(names) > 2048) return made;
    for (Py_ssize_t i = 0; i < SIZE(names); i++)
        if (!is_name(ITEM(names, i))) return made;
    if (part == DICT_NODE && SIZE(names)) {
        PyObject_GC_UnTrack(names);
        PyObject_GC_UnTrack(made);
    }
    PyObject **shape = shape_of(s, ITEMS(names), SIZE(names));
    if (!shape) {
        Shape *places = places_of(s, ITEMS(names), SIZE(names));
        /* The oldest place seldom gives way, or a tree that outgrows the cache would never hit. */
        if (places[WAYS - 1][NAMES] && ++s->misses % 17) return made;
        release(places[WAYS - 1], PARTS); /* which runs no code */
        memmove(places[1], places[0], (WAYS - 1) * sizeof(Shape));
        shape = memcpy(places[0], (Shape){Py_NewRef(names)}, sizeof(Shape));
    }
    Py_XSETREF(shape[part], Py_NewRef(made));
    return made;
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

HOT int split_dict(Call *c, PyObject *dict, Vec *out, PyObject **node) {
    Py_ssize_t position = 0, arity = PyDict_GET_SIZE(dict);
    if (!RESERVE(*out, arity) || !RESERVE(c->names, arity)) return -1;
    PyObject **keys = c->names.at, **values = out->at + out->size;
    for (PyObject **key = keys; key < keys + arity; key++, values++) {
        PyDict_Next(dict, &position, key, values);
        Py_INCREF(*values);
    }
    out->size += arity;
    if (!node) return 0;
    if (!(*node = recall(c->s, keys, arity, DICT_NODE)) &&
        (*node = new_node((PyObject *)&PyDict_Type, arity, copy_tuple(keys, arity))))
        remember(c->s, ITEM(*node, NODE_CONTEXT), DICT_NODE, *node);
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
    if (!RESERVE(*out, count)) return -1;
    PyObject *key, **values = out->at + out->size;
    while (i < count && PyDict_Next(dict, &position, &key, &values[i]) && key == ITEM(keys, i))
        Py_INCREF(values[i++]);
    out->size += i;
    for (; i < count; i++)
        if (push(out, Py_XNewRef(PyDict_GetItemWithError(dict, ITEM(keys, i)))) < 0)
            return PyErr_Occurred() ? -1 : 0;
    return 1;
}

/* The context of an OrderedDict, which also holds its attributes if it has any. */
static PyObject *with_attributes(State *s, PyObject *obj, PyObject *keys) {
    PyObject *attributes = PyObject_GenericGetDict(obj, NULL);
    if (!attributes) return NULL;
    int has_any = PyDict_GET_SIZE(attributes) > 0;
    Py_DECREF(attributes);
    return has_any ? call(s->add_attributes, (PyObject *[]){obj, keys}, 2) : Py_NewRef(keys);
}

/* An OrderedDict or a deque, whose order only its own iterator knows. */
COLD int split_iterable(State *s, PyObject *obj, Kind kind, Vec *out, PyObject **node) {
    PyObject *items = PySequence_Tuple(obj);
    if (!items) return -1;
    int read = kind == ORDERED ? read_values(obj, items, out) : extend(out, items) < 0 ? -1 : 1;
    if (read == 0) PyErr_SetString(PyExc_RuntimeError, "OrderedDict mutated during iteration");
    if (read == 1 && node) {
        PyObject *context =
            kind == DEQUE ? PyObject_GetAttr(obj, s->str_maxlen) : with_attributes(s, obj, items);
        read = (*node = new_node(TYPE(obj), SIZE(items), context)) != NULL;
    }
    Py_DECREF(items);
    return read == 1 ? 0 : -1;
}

HOT int split_builtin(Call *c, PyObject *obj, Kind kind, Vec *out, PyObject **node) {
    if (kind == DICT || kind == DEFAULT) return split_dict(c, obj, out, node);
    if (kind == ORDERED || kind == DEQUE) return split_iterable(c->s, obj, kind, out, node);
    Py_ssize_t arity = PySequence_Fast_GET_SIZE(obj);
    if (extend(out, obj) < 0) return -1;
    if (!node) return 0;
    if (USUALLY(arity < SMALL_ARITY)) *node = Py_NewRef(c->s->small[kind == TUPLE][arity]);
    else if (!(*node = new_node(TYPE(obj), arity, Py_NewRef(Py_None)))) return -1;
    return 0;
}

/* Makes a node one of the class's recent ones, and returns it borrowed. Takes `context`. */
COLD PyObject *add_node(Class *known, PyObject *type, Py_ssize_t arity, PyObject *context) {
    PyObject *node = new_node(type, arity, context);
    if (!node) return NULL;
    PyObject **place = &known->nodes[known->made++ % RECENT];
    Py_XSETREF(*place, node);
    return node;
}

/* Gives the class's latest node if it has this very context, or else a new one. */
HOT int share_node(Class *known, Py_ssize_t arity, PyObject *type, PyObject *context,
                   PyObject **node) {
    PyObject *last = known->nodes[(size_t)(known->made - 1) % RECENT];
    if (!USUALLY(last && ITEM(last, NODE_CONTEXT) == context && known->arity == arity))
        last = add_node(known, type, known->arity = arity, Py_NewRef(context));
    return (*node = Py_XNewRef(last)) ? 0 : -1;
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

/* Checks the static `values` of an instance that is unlike the recent ones, and gives its node,
 * borrowed. If that is not `wanted` and would spare no later check, it gives None. */
COLD PyObject *fields_node(Call *c, Class *known, PyObject *obj, PyObject **values, int wanted) {
    PyObject *fields = ITEM(known->def, DEF_FIELDS), *last = known->nodes[0];
    PyObject *names = ITEM(fields, F_NAMES), *statics = ITEM(fields, F_STATIC);
    for (Py_ssize_t i = 0; i < SIZE(statics); i++) {
        if (is_plain(values[i], 1) ||
            (last && ITEM(ITEM(ITEM(last, NODE_CONTEXT), STATIC_VALUES), i) == values[i]))
            continue;
        PyObject *nothing =
            call(c->s->check_static, (PyObject *[]){obj, ITEM(statics, i), values[i]}, 3);
        if (!nothing) return NULL;
        Py_DECREF(nothing);
        wanted = 1;
    }
    if (!wanted) return Py_None;
    Py_ssize_t kept = 0;
    if (!RESERVE(c->names, SIZE(names))) return NULL;
    for (Py_ssize_t i = 0; i < SIZE(names); i++)
        if (i - kept == c->absent.size || c->absent.at[i - kept] != ITEM(names, i))
            c->names.at[kept++] = ITEM(names, i);
    names = c->absent.size ? copy_tuple(c->names.at, kept) : Py_NewRef(names);
    PyObject *absent = names ? copy_tuple(c->absent.at, c->absent.size) : NULL;
    PyObject *held = absent ? copy_tuple(values, SIZE(statics)) : NULL;
    PyObject *parts[] = {names, absent, Py_NewRef(statics), held};
    PyObject *context = held ? copy_tuple(parts, SIZE(statics) ? 4 : 2) : NULL;
    release(parts, 4);
    return add_node(known, ITEM(known->def, DEF_TYPE), kept, context);
}

/* Whether an instance has no attribute to keep but its fields. It may say no for one that has. */
HOT int has_only_fields(PyObject *fields, PyObject *obj) {
    PyObject *names = ITEM(fields, F_IN_DICT);
    if (names == Py_None) return 1;
    PyObject *dict = PyObject_GenericGetDict(obj, NULL), *name;
    if (!dict) return -1;
    int same = PyDict_GET_SIZE(dict) == SIZE(names);
    for (Py_ssize_t i = 0, position = 0; same && PyDict_Next(dict, &position, &name, NULL); i++)
        same = name == ITEM(names, i);
    Py_DECREF(dict);
    return same;
}

HOT int split_fields(Call *c, Class *known, PyObject *obj, Vec *out, PyObject **node) {
    PyObject *fields = ITEM(known->def, DEF_FIELDS);
    PyObject *names = ITEM(fields, F_NAMES), *statics = ITEM(fields, F_STATIC);
    getattrofunc read = Py_TYPE(obj)->tp_getattro;
    if (read != PyObject_GenericGetAttr) read = PyObject_GetAttr;
    c->absent.size = 0;
    for (Py_ssize_t i = 0; i < SIZE(names); i++) {
        PyObject *value = read(obj, ITEM(names, i));
        if (value == Py_None && ITEM(fields, F_INIT) == Py_True) {
            Py_DECREF(value);
            if (!APPEND(c->absent, ITEM(names, i))) return -1;
        } else if (push(out, value) < 0) return -1;
    }
    if (!c->absent.size && !SIZE(statics)) {
        if (node) *node = Py_NewRef(ITEM(fields, F_NODE));
        return 0;
    }
    Py_ssize_t end = out->size;
    for (Py_ssize_t i = 0; i < SIZE(statics); i++)
        if (push(out, read(obj, ITEM(statics, i))) < 0) return -1;
    PyObject *found = NULL, **values = out->at + end;
    for (int i = 0; !found && i < RECENT && known->nodes[i]; i++) {
        PyObject *context = ITEM(known->nodes[i], NODE_CONTEXT);
        if ((!SIZE(statics) || has_items(ITEM(context, STATIC_VALUES), values, SIZE(statics))) &&
            has_items(ITEM(context, ABSENT), c->absent.at, c->absent.size))
            found = known->nodes[i];
    }
    if (!found && !(found = fields_node(c, known, obj, values, node != NULL))) return -1;
    cut(out, end);
    if (node) *node = Py_NewRef(found);
    return 0;
}

/* Whether a flatten function's result has the form that needs no check. */
static inline int is_pair(PyObject *result) {
    return is_tuple(result, 2) &&
           (PyList_CheckExact(ITEM(result, 0)) || PyTuple_CheckExact(ITEM(result, 0)));
}

HOT int split_custom(Call *c, Class *known, PyObject *obj, Vec *out, PyObject **node) {
    Py_ssize_t start = out->size;
    if (known->kind == NAMED) {
        if (extend(out, obj) < 0) return -1;
        return node ? share_node(known, SIZE(obj), c->s->namedtuple, known->cls, node) : 0;
    }
    if (ITEM(known->def, DEF_FIELDS) != Py_None) {
        int is_plain = has_only_fields(ITEM(known->def, DEF_FIELDS), obj);
        if (is_plain) return is_plain < 0 ? -1 : split_fields(c, known, obj, out, node);
    }
    PyObject *pair = call(ITEM(known->def, DEF_FLATTEN), &obj, 1);
    if (pair && !is_pair(pair))
        Py_SETREF(pair, PyObject_CallFunctionObjArgs(c->s->checked_pair, known->cls, pair, NULL));
    if (!pair) return -1;
    int status = extend(out, ITEM(pair, 0));
    PyObject *type = ITEM(known->def, DEF_TYPE), *context = ITEM(pair, 1);
    if (status == 0 && node && ITEM(known->def, DEF_FIELDS) == Py_None) {
        status = share_node(known, out->size - start, type, context, node);
    } else if (status == 0 && node) { /* split_fields must not find this among the recent nodes */
        *node = new_node(type, out->size - start, Py_NewRef(context));
        status = *node ? 0 : -1;
    }
    Py_DECREF(pair);
    return status;
}

/* ---- Keys and paths ---- */

static inline int is_key(State *s, PyObject *obj) {
    return TYPE(obj) == s->GetAttrKey || TYPE(obj) == s->MappingKey || TYPE(obj) == s->SequenceKey;
}

/* An instance of one of the three key classes. Takes `value`. A key that holds a name or a number
 * can be in no cycle, and is untracked, as the collector itself would do for a tuple. */
static PyObject *new_key(PyObject *cls, PyObject *field, PyObject *value) {
    PyObject *key = value ? PyType_GenericAlloc((PyTypeObject *)cls, 0) : NULL;
    if (key && PyObject_GenericSetAttr(key, field, value) < 0) Py_CLEAR(key);
    if (key && is_name(value)) PyObject_GC_UnTrack(key);
    Py_XDECREF(value);
    return key;
}

/* A tuple with a key for each of a tuple of names. */
static inline PyObject *named_keys(Call *c, PyObject *names, Part part) {
    PyObject *keys = recall(c->s, ITEMS(names), SIZE(names), part);
    if (keys) return keys;
    PyObject *cls = part == MAPPING_KEYS ? c->s->MappingKey : c->s->GetAttrKey;
    PyObject *field = part == MAPPING_KEYS ? c->s->str_key : c->s->str_name;
    for (Py_ssize_t i = 0; i < SIZE(names); i++)
        if (push(&c->others, new_key(cls, field, Py_NewRef(ITEM(names, i)))) < 0) return NULL;
    return remember(c->s, names, part, take(&c->others, into_tuple));
}

/* What a class's keys function gives, as a tuple of keys. */
COLD PyObject *given_keys(Call *c, Class *known, PyObject *obj, Py_ssize_t arity) {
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

/* children.child_keys, as a tuple, or None if they are positions. */
static inline PyObject *child_keys(Call *c, Kind kind, Class *known, PyObject *obj, PyObject *node,
                                   Py_ssize_t arity) {
    PyObject *context = ITEM(node, NODE_CONTEXT);
    if (is_dict(kind)) return named_keys(c, keys_of(node, kind, arity), MAPPING_KEYS);
    if (kind == NAMED && SIZE(known->fields) == arity)
        return named_keys(c, known->fields, ATTRIBUTE_KEYS);
    if (kind != CUSTOM) return Py_NewRef(Py_None);
    if (ITEM(known->def, DEF_FIELDS) != Py_None)
        return named_keys(c, ITEM(context, PRESENT), ATTRIBUTE_KEYS);
    if (ITEM(known->def, DEF_KEYED) != Py_None) return given_keys(c, known, obj, arity);
    if (ITEM(known->def, DEF_KEYS) == Py_None) return Py_NewRef(Py_None);
    PyObject *keys = call(ITEM(known->def, DEF_KEYS), &node, 1);
    if (keys) Py_SETREF(keys, PySequence_Tuple(keys));
    if (keys && SIZE(keys) != arity && damaged()) Py_CLEAR(keys);
    return keys;
}

/* One of the child_keys, borrowed. The first SequenceKeys are kept for ever, and the rest until
 * the call ends. */
HOT PyObject *key_at(Call *c, PyObject *keys, Py_ssize_t position) {
    if (keys != Py_None) return ITEM(keys, position);
    Vec *kept = &c->s->index_keys;
    if (USUALLY(position < kept->size)) return kept->at[position];
    PyObject *key = new_key(c->s->SequenceKey, c->s->str_idx, PyLong_FromSsize_t(position));
    int next = position == kept->size; /* making the key may have run a finalizer that walks */
    return push(next && position < INDEX_KEYS ? kept : &c->keys, key) < 0 ? NULL : key;
}

/* If new_key untracked all of a path's keys, it is in no cycle either, and may be kept. */
COLD PyObject *new_path(Call *c, Py_ssize_t length, PyObject **kept) {
    PyObject **keys = c->path.at, *path = tick(c, 4 + length) < 0 ? NULL : copy_tuple(keys, length);
    if (!path || !length || length > 16) return path;
    while (length--)
        if (!is_key(c->s, keys[length]) || PyObject_GC_IsTracked(keys[length])) return path;
    PyObject_GC_UnTrack(path);
    if (c->paths.size < PATHS) Py_XSETREF(*kept, Py_NewRef(path));
    return path;
}

/* Adds the first keys of `path` to the call's paths, which have room. The last walk of this tree
 * has likely left that tuple in the cache, where `seed` sets different trees apart. */
HOT int add_path(Call *c, Py_ssize_t length, size_t seed) {
    PyObject **kept = &c->s->paths[(seed + c->paths.size) % PATHS], *path = *kept;
    if (USUALLY(path && has_items(path, c->path.at, length))) Py_INCREF(path);
    else if (!(path = new_path(c, length, kept))) return -1;
    c->paths.at[c->paths.size++] = path;
    return 0;
}

/* ---- Flattening ---- */

typedef enum { ONLY_LEAVES, WITH_NODES, WITH_PATHS } Detail;

/* The objects from the root to the one in hand, or the position of each among its siblings. */
static PyObject *trail_of(Call *c, int positions) {
    for (Py_ssize_t i = positions; i < c->frames.size; i++) {
        Py_ssize_t above = i + 1 < c->frames.size ? c->frames.at[i + 1].start : c->pending.size;
        if (push(&c->others, positions ? PyLong_FromSsize_t(c->frames.at[i].end - above)
                                       : Py_NewRef(c->pending.at[above - 1])) < 0)
            return NULL;
    }
    return take(&c->others, into_list);
}

COLD int failed_walk(Call *c) {
    EXPLAIN(c->s->failed_flatten, "NN", trail_of(c, 0), trail_of(c, 1));
    return -1;
}

COLD int too_deep(Call *c) {
    Py_XDECREF(PyObject_CallFunction(c->s->too_deep, "NN", trail_of(c, 0), trail_of(c, 1)));
    return -1;
}

static int ask_is_leaf(Call *c, PyObject *is_leaf, PyObject *obj) {
    PyObject *answer = tick(c, 16) < 0 ? NULL : call(is_leaf, &obj, 1);
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

/* Fills the call's leaves, and by `detail` its nodes and its paths. The object in hand is the last
 * of `pending`. A container's children are put among the leaves, where most stay. From the first
 * that is no leaf they move to `pending`, last first, and the container gets a frame: its keys,
 * the `start` of its children, and where they would `end` had all of them moved. The nodes and
 * the paths always have room for all that is pending. */
HOT int walk(Call *c, PyObject *tree, PyObject *is_leaf, Detail detail) {
    Vec *leaves = &c->leaves, *nodes = &c->nodes, *pending = &c->pending;
    size_t seed = 0;
    Py_ssize_t depth = 0, start = 0; /* those of the top frame */
    c->frames.at[c->frames.size++] = (Frame){0};
    pending->at[pending->size++] = Py_NewRef(tree);
    for (;;) {
        while (pending->size == start) {
            if (!(c->frames.size = depth)) return 0;
            Py_DECREF(pending->at[--pending->size]);
            start = c->frames.at[--depth].start;
        }
        PyObject *obj = pending->at[pending->size - 1], *keys = NULL, *node;
        Frame *top = &c->frames.at[depth];
        if (detail == WITH_PATHS && depth &&
            !(c->path.at[depth - 1] = key_at(c, top->obj, top->end - pending->size)))
            return -1;
        int leaf = USUALLY(is_leaf == Py_None) ? 0 : ask_is_leaf(c, is_leaf, obj), failed = 0;
        if (leaf < 0) return failed_walk(c);
        Kind kind = leaf || is_leaf_type(c, TYPE(obj)) ? LEAF : builtin_kind(c->s, TYPE(obj));
        Class *known = kind == CUSTOM ? class_of(c, TYPE(obj)) : NULL;
        if (kind == CUSTOM && !known) return failed_walk(c);
        if (known) kind = known->kind;
        if (kind == LEAF) {
            pending->size--;
            if (detail) nodes->at[nodes->size++] = Py_NewRef(Py_None);
            if (push(leaves, obj) < 0 || (detail == WITH_PATHS && add_path(c, depth, seed) < 0))
                return -1;
            continue;
        }
        Py_ssize_t first = leaves->size, run = 0;
        if ((known ? split_custom(c, known, obj, leaves, detail ? &node : NULL)
                   : split_builtin(c, obj, kind, leaves, detail ? &node : NULL)) < 0)
            return failed_walk(c);
        Py_ssize_t arity = leaves->size - first;
        if (detail) nodes->at[nodes->size++] = node;
        if (detail && !RESERVE(*nodes, arity + pending->size)) return -1;
        if (detail == WITH_PATHS) {
            if (push(&c->keys, keys = child_keys(c, kind, known, obj, node, arity)) < 0)
                return failed_walk(c);
            if (!RESERVE(c->path, depth + 1) || !RESERVE(c->paths, arity + pending->size))
                return -1;
            if (!depth) seed = SLOT((uintptr_t)keys + arity, PATHS);
        }
        if (depth > 3 &&
            (obj == pending->at[c->frames.at[depth / 2 + 1].start - 1] || depth == c->s->max_depth))
            return too_deep(c);
        if (USUALLY(is_leaf == Py_None))
            run = leaf_run(c, leaves->at + first, arity, detail, &failed);
        for (Py_ssize_t i = 0; detail == WITH_PATHS && !failed && i < run; i++)
            if (!(c->path.at[depth] = key_at(c, keys, i)) || add_path(c, depth + 1, seed) < 0)
                return -1;
        if (run == arity) Py_DECREF(pending->at[--pending->size]);
        else {
            depth++;
            start = pending->size;
            Frame frame = {.obj = keys, .start = start, .end = start + arity};
            if (!APPEND(c->frames, frame) || move_reversed(leaves, pending, arity - run) < 0)
                return -1;
            if (failed) return failed_walk(c);
        }
        if (tick(c, 1 + arity) < 0) return -1;
    }
}

/* Replaces each leaf with the pair of its path and itself. In a large tree the pairs are tracked
 * only once all are made, or the collector would scan them again and again to no purpose. */
COLD int pair_up(Call *c) {
    PyObject **leaves = c->leaves.at, **paths = c->paths.at;
    Py_ssize_t made = 0, count = c->paths.size, large = count >= LARGE;
    for (; made < count && (!large || tick(c, 4) == 0); made++) {
        PyObject *pair[] = {paths[made], leaves[made]};
        paths[made] = NULL;
        if (!(leaves[made] = into_tuple(pair, 2))) break;
        if (large) PyObject_GC_UnTrack(leaves[made]);
    }
    for (Py_ssize_t i = 0; large && i < made; i++) PyObject_GC_Track(leaves[i]);
    if (made == count) c->paths.size = 0;
    return made == count ? 0 : -1;
}

/* ---- Rebuilding ----
 * Each build_ function makes a container of `arity` children, which it borrows unless it says
 * that it takes them. */

/* Takes the children's references, even on failure. */
HOT PyObject *build_dict(State *s, PyObject *node, Kind kind, PyObject **children,
                         Py_ssize_t arity) {
    PyObject *keys = keys_of(node, kind, arity), *dict;
    if (!keys) dict = NULL;
    else if (kind == DICT) dict = PyDict_New();
    else if (kind == ORDERED) dict = PyObject_CallNoArgs(s->OrderedDict);
    else dict = PyObject_CallOneArg(s->defaultdict, ITEM(ITEM(node, NODE_CONTEXT), 0));
    objobjargproc set = kind == ORDERED ? PyObject_SetItem : PyDict_SetItem;
    for (Py_ssize_t i = 0; i < arity; i++) {
        if (dict && set(dict, ITEM(keys, i), children[i]) < 0) Py_CLEAR(dict);
        Py_DECREF(children[i]);
    }
    if (dict && kind == ORDERED && !PyTuple_CheckExact(keys)) /* nodes.WithAttributes */
        Py_SETREF(dict, PyObject_CallMethodOneArg(keys, s->str_restore, dict));
    return dict;
}

/* tuple.__new__, so that no constructor changes a child. */
static PyObject *build_namedtuple(PyObject *cls, PyObject **children, Py_ssize_t arity) {
    /* A struct sequence, which cannot be subclassed, has more fields than a tuple has room for. */
    unsigned long wanted = Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_BASETYPE;
    if ((PyType_GetFlags((PyTypeObject *)cls) & wanted) != wanted && damaged()) return NULL;
    PyObject *items = copy_tuple(children, arity), *args = items ? into_tuple(&items, 1) : NULL;
    if (args) Py_SETREF(args, PyTuple_Type.tp_new((PyTypeObject *)cls, args, NULL));
    return args;
}

/* Whether the next of some names is this one, which is then counted as used. */
static inline int is_next(PyObject *names, Py_ssize_t *used, PyObject *name) {
    if (*used == SIZE(names) || ITEM(names, *used) != name) return 0;
    *used += 1;
    return 1;
}

/* Puts each field's value in the call's `names`. Returns 0 for a context that has anything else. */
HOT int field_values(Call *c, PyObject *fields, PyObject *context, PyObject **children,
                     Py_ssize_t arity) {
    PyObject *order = ITEM(fields, F_ORDER), *statics = ITEM(fields, F_STATIC);
    Py_ssize_t dynamic = SIZE(order) - SIZE(statics), child = 0, none = 0, held = 0;
    if (!is_tuple(context, SIZE(statics) ? 4 : 2)) return 0;
    if (SIZE(statics) && (ITEM(context, STATIC_NAMES) != statics ||
                          !is_tuple(ITEM(context, STATIC_VALUES), SIZE(statics))))
        return 0;
    PyObject *present = ITEM(context, PRESENT), *absent = ITEM(context, ABSENT);
    if (!is_tuple(present, arity) || !is_tuple(absent, dynamic - arity)) return 0;
    for (Py_ssize_t i = 0; i < SIZE(order); i++) {
        PyObject *name = ITEM(order, i), **value = &c->names.at[i];
        if (is_next(present, &child, name)) *value = children[child - 1];
        else if (is_next(statics, &held, name))
            *value = ITEM(ITEM(context, STATIC_VALUES), held - 1);
        else if (is_next(absent, &none, name)) *value = Py_None;
        else return 0;
    }
    return 1;
}

HOT PyObject *build_custom(Call *c, PyObject *node, PyObject **children, Py_ssize_t arity) {
    PyObject *context = ITEM(node, NODE_CONTEXT);
    Class *known = class_of(c, ITEM(node, NODE_TYPE));
    if (!known) return NULL;
    if (!known->def && define(c->s, known, call(c->s->require, &known->cls, 1)) == FAILED)
        return NULL;
    PyObject *fields = ITEM(known->def, DEF_FIELDS);
    PyObject *order = fields == Py_None ? NULL : ITEM(fields, F_ORDER);
    if (order && !RESERVE(c->names, SIZE(order))) return NULL;
    if (order && field_values(c, fields, context, children, arity)) {
        PyObject *obj = PyBaseObject_Type.tp_new((PyTypeObject *)known->cls, c->s->empty, NULL);
        for (Py_ssize_t i = 0; obj && i < SIZE(order); i++)
            if (PyObject_GenericSetAttr(obj, ITEM(order, i), c->names.at[i]) < 0) Py_CLEAR(obj);
        return obj;
    }
    PyObject *list = into_list(children, arity);
    memset(children, 0, arity * sizeof *children); /* the list has taken them */
    if (list)
        Py_SETREF(list, call(ITEM(known->def, DEF_UNFLATTEN), (PyObject *[]){list, context}, 2));
    return list;
}

/* Takes the children's references, even on failure. */
static inline PyObject *build_one(Call *c, PyObject *node, Kind kind, PyObject **children,
                                  Py_ssize_t arity) {
    PyObject *type = ITEM(node, NODE_TYPE), *context = ITEM(node, NODE_CONTEXT), *built;
    if (kind == DICT) return build_dict(c->s, node, DICT, children, arity); /* inlined for it */
    if (kind == LIST) return into_list(children, arity);
    if (kind == TUPLE) return into_tuple(children, arity);
    if (kind == DEQUE)
        return PyObject_CallFunction(type, "NO", into_tuple(children, arity), context);
    if (kind != CUSTOM) return build_dict(c->s, node, kind, children, arity);
    if (type == c->s->namedtuple && PyType_Check(context))
        built = build_namedtuple(context, children, arity);
    else built = build_custom(c, node, children, arity);
    release(children, arity);
    return built;
}

static inline Py_ssize_t leading_leaves(PyObject **nodes, Py_ssize_t most) {
    Py_ssize_t run = 0;
    while (run < most && nodes[run] == Py_None) run++;
    return run;
}

/* Uses up the call's leaves. Children gather in `pending`. A frame has its node's `index`, and its
 * children will lie from `start` to `end`. */
static PyObject *build(Call *c, PyObject **nodes, Py_ssize_t count) {
    if (!RESERVE(c->pending, count)) return NULL;
    PyObject **values = c->pending.at, **leaf = c->leaves.at, **last = leaf + c->leaves.size;
    PyObject *read = NULL; /* the node of `arity` and `kind`, as siblings are often alike */
    Kind kind = LEAF;
    Py_ssize_t next = 0, size = 0, end = 1, arity = 0; /* `end` is that of the top frame */
    c->leaves.size = 0;
    while (size < end || c->frames.size) {
        PyObject **children = leaf;
        Py_ssize_t index = next;
        if (size == end) {
            Frame *top = &c->frames.at[--c->frames.size];
            index = top->index;
            arity = end - top->start;
            size = top->start;
            children = values + size;
            end = c->frames.size ? top[-1].end : 1;
            kind = builtin_kind(c->s, ITEM(read = nodes[index], NODE_TYPE));
        } else if (next < count && nodes[next] == Py_None && leaf < last) {
            values[size++] = *leaf++;
            next++;
            continue;
        } else {
            if (next == count && damaged()) break;
            if (nodes[next] != read) {
                if ((arity = arity_of(read = nodes[next])) < 0) break;
                kind = builtin_kind(c->s, ITEM(read, NODE_TYPE));
            }
            if (arity > count - ++next && damaged()) break;
            if (arity > last - leaf || leading_leaves(nodes + next, arity) < arity) {
                if (!APPEND(c->frames, ((Frame){NULL, size, index, size + arity}))) break;
                end = size + arity;
                continue;
            }
            leaf += arity; /* most containers hold only leaves, and need no frame */
            next += arity;
        }
        PyObject *built = values[size++] = build_one(c, read, kind, children, arity);
        if (!built) EXPLAIN(c->s->failed_unflatten, "Nn", copy_tuple(nodes, count), index);
        if (!built || tick(c, 4 + arity) < 0) break;
    }
    int failed = PyErr_Occurred() || ((next < count || leaf < last) && damaged());
    release(leaf, last - leaf);
    c->pending.size = failed ? size : 0;
    return failed ? NULL : values[0];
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

/* children.match, for a container whose node is not equal to the one that is wanted. */
COLD int match_in_python(Call *c, PyObject *node, Py_ssize_t arity, PyObject *obj) {
    PyObject *nodedef = PyObject_CallOneArg(c->s->lookup, TYPE(obj));
    if (!nodedef) return -1;
    PyObject *children = call(c->s->match, (PyObject *[]){node, obj, nodedef}, 3);
    Py_DECREF(nodedef);
    if (!children) return -1;
    int same = PyList_CheckExact(children) && PyList_GET_SIZE(children) == arity;
    if (same && extend(&c->others, children) < 0) same = -1;
    Py_DECREF(children);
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
    if (type == c->s->namedtuple && !PyType_Check(context))
        return match_in_python(c, node, arity, obj);
    if (TYPE(obj) != (type == c->s->namedtuple ? context : type)) return 0;
    if (own != CUSTOM) return split_builtin(c, obj, own, out, NULL) < 0 ? -1 : out->size == end;
    Class *known = class_of(c, TYPE(obj));
    if (!known || known->kind == LEAF) return known ? 0 : -1;
    if (split_custom(c, known, obj, out, &other) < 0) return -1;
    int same = ITEM(other, NODE_TYPE) == type && out->size == end;
    if (same) same = equal(ITEM(other, NODE_CONTEXT), context, 2);
    Py_DECREF(other);
    if (same || !known->def || ITEM(known->def, DEF_KEYS) == Py_None) return same;
    cut(out, end - arity); /* one of the package's own kinds, which may match by key */
    return match_in_python(c, node, arity, obj);
}

/* Adds to `others` the subtrees at the leaves of `nodes`. `pending` has the rest, last first. */
static int up_to(Call *c, PyObject **nodes, Py_ssize_t count, PyObject *tree, Py_ssize_t argument) {
    Vec *pending = &c->pending;
    Py_ssize_t index = 0;
    if (push(pending, Py_NewRef(tree)) < 0) return -1;
    for (; index < count && pending->size; index++) {
        if (nodes[index] == Py_None) {
            if (move_reversed(pending, &c->others, 1) < 0) return -1;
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
        if (move_reversed(&c->others, pending, arity - run) < 0 || tick(c, 1 + arity) < 0)
            return -1;
        index += run;
    }
    return index < count || pending->size ? damaged() : 0;
}

/* ---- The module's functions ---- */

static PyObject *native_leaves(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Call *c = bad_arguments(nargs == 2) ? NULL : begin(module);
    if (!c) return NULL;
    int status = walk(c, args[0], args[1], ONLY_LEAVES);
    return finish(c, status < 0 ? NULL : take(&c->leaves, into_list));
}

COLD int flatten(Call *c, PyObject *tree, PyObject *is_leaf, int with_paths) {
    return with_paths ? walk(c, tree, is_leaf, WITH_PATHS) : walk(c, tree, is_leaf, WITH_NODES);
}

static PyObject *native_flatten(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    PyTypeObject *cls = nargs == 4 && PyType_Check(args[3]) ? (PyTypeObject *)args[3] : NULL;
    Call *c = bad_arguments(cls && cls->tp_new) ? NULL : begin(module);
    if (!c) return NULL;
    if (flatten(c, args[0], args[1], args[2] == Py_True) < 0 || (c->paths.size && pair_up(c) < 0))
        return finish(c, NULL);
    PyObject *nodes = take(&c->nodes, into_tuple), *list = NULL;
    PyObject *count = nodes ? PyLong_FromSsize_t(c->leaves.size) : NULL;
    PyObject *spec = count ? cls->tp_new(cls, c->s->empty, NULL) : NULL;
    if (spec && PyObject_GenericSetAttr(spec, c->s->str__nodes, nodes) == 0 &&
        PyObject_GenericSetAttr(spec, c->s->str__num_leaves, count) == 0)
        list = take(&c->leaves, into_list);
    release((PyObject *[]){nodes, count, list ? NULL : spec}, 3);
    return finish(c, list ? into_tuple((PyObject *[]){list, spec}, 2) : NULL);
}

static PyObject *native_unflatten(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Call *c = bad_arguments(nargs == 3 && PyTuple_Check(args[0])) ? NULL : begin(module);
    if (!c) return NULL;
    PyObject *list = PyList_CheckExact(args[1]) ? Py_NewRef(args[1]) : PySequence_List(args[1]);
    int status = list ? extend(&c->leaves, list) : -1;
    Py_XDECREF(list);
    if (status == 0 && PyLong_AsSsize_t(args[2]) == c->leaves.size)
        return finish(c, build(c, ITEMS(args[0]), SIZE(args[0])));
    if (PyErr_Occurred()) return finish(c, NULL);
    return finish(c, PyObject_CallFunction(c->s->miscounted, "On", args[0], c->leaves.size));
}

static PyObject *native_flatten_up_to(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    if (bad_arguments(nargs == 3 && PyTuple_Check(args[0]))) return NULL;
    Py_ssize_t argument = PyLong_AsSsize_t(args[2]);
    Call *c = argument == -1 && PyErr_Occurred() ? NULL : begin(module);
    if (!c) return NULL;
    int status = up_to(c, ITEMS(args[0]), SIZE(args[0]), args[1], argument);
    return finish(c, status < 0 ? NULL : take(&c->others, into_list));
}

/* Calls `func` on each leaf with its path, if any, and its like in each column of `others`. */
static int apply(Call *c, PyObject *func, PyObject *tree, int first, Py_ssize_t rests,
                 int rebuild) {
    Py_ssize_t width = first + 1 + rests;
    if (!RESERVE(c->names, 1 + width)) return -1; /* with a spare slot for the callee */
    PyObject **row = c->names.at + 1, **leaves = c->leaves.at;
    vectorcallfunc invoke = call_of(func);
    for (Py_ssize_t i = 0, count = c->leaves.size; i < count; i++) {
        if (first) row[0] = c->paths.at[i];
        row[first] = leaves[i];
        for (Py_ssize_t j = first + 1; j < width; j++)
            row[j] = c->others.at[(j - first - 1) * count + i];
        PyObject *value = invoke(func, row, width | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
        if (!value) {
            EXPLAIN(c->s->failed_leaf, "NnO", take(&c->nodes, into_tuple), i, tree);
            return -1;
        }
        if (rebuild) Py_SETREF(leaves[i], value);
        else Py_DECREF(value);
        /* A Python function looks for signals itself; one in C may be slow and not look. */
        if (invoke == PyObject_Vectorcall && (tick(c, 16) < 0 || PyErr_CheckSignals() < 0))
            return -1;
    }
    return 0;
}

static PyObject *native_map(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    Call *c = bad_arguments(nargs == 6 && PyTuple_Check(args[2])) ? NULL : begin(module);
    if (!c) return NULL;
    PyObject *func = args[0], *tree = args[1], *rests = args[2];
    int with_paths = args[4] == Py_True, rebuild = args[5] == Py_True;
    int status = flatten(c, tree, args[3], with_paths);
    for (Py_ssize_t r = 0; status == 0 && r < SIZE(rests); r++)
        status = up_to(c, c->nodes.at, c->nodes.size, ITEM(rests, r), r);
    if (status == 0) status = apply(c, func, tree, with_paths, SIZE(rests), rebuild);
    if (status < 0) return finish(c, NULL);
    return finish(c, rebuild ? build(c, c->nodes.at, c->nodes.size) : Py_NewRef(tree));
}

static PyObject *native_equal(PyObject *Py_UNUSED(module), PyObject *const *args,
                              Py_ssize_t nargs) {
    int same = bad_arguments(nargs == 3) ? -1 : equal(args[0], args[1], 4);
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
    for (int i = 0; i < 2 * SMALL_ARITY; i++) {
        PyObject *type = (PyObject *)(i % 2 ? &PyTuple_Type : &PyList_Type);
        if (!(s->small[i % 2][i / 2] = new_node(type, i / 2, Py_NewRef(Py_None)))) return -1;
    }
    s->max_depth = PyLong_AsSsize_t(s->MAX_DEPTH);
    return s->max_depth >= 0 && (s->empty = PyTuple_New(0)) ? 0 : -1;
}

static int native_traverse(PyObject *module, visitproc visit, void *arg) {
    PyObject **references = PyModule_GetState(module);
    for (size_t i = 0; i < offsetof(State, paths) / sizeof *references; i++)
        Py_VISIT(references[i]);
    return 0;
}

static void native_free(void *module) {
    State *s = PyModule_GetState(module);
    release((PyObject **)s, offsetof(State, max_depth) / sizeof(PyObject *));
    cut(&s->index_keys, 0);
    PyMem_Free(s->index_keys.at);
    while (s->spare_count) discard(s->spares[--s->spare_count]);
}

#define FUNCTION(name) {#name, (PyCFunction)(void (*)(void))native_##name, METH_FASTCALL, NULL}
static PyMethodDef functions[] = {
    FUNCTION(leaves), FUNCTION(flatten), FUNCTION(unflatten),   FUNCTION(flatten_up_to),
    FUNCTION(map),    FUNCTION(equal),   {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {{Py_mod_exec, native_exec}, {0, NULL}};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,   .m_name = "pytree._core.engine.native",
    .m_size = sizeof(State), .m_methods = functions,
    .m_slots = slots,        .m_traverse = native_traverse,
    .m_free = native_free,
};

PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
