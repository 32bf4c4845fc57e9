// Prints where one CPython's headers put the fields that sframe reads.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include "internal/pycore_pystate.h"
#define SINCE(minor) (PY_MINOR_VERSION >= (minor))
#if SINCE(9)
#include "internal/pycore_interp.h"
#include "internal/pycore_runtime.h"
#endif
#if SINCE(11)
#include "internal/pycore_frame.h"
typedef _PyInterpreterFrame Frame;
#else
typedef PyFrameObject Frame;
#endif
#if SINCE(14)
#include "internal/pycore_interpframe.h"
#endif

#define VALUE(name, value) printf("%s %zu\n", name, (size_t)(value))
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))
// From 3.13 a build tells such a field's offset itself, at a fixed place in _PyRuntime.
#if SINCE(13)
#define TOLD(name, type, field, place) \
    printf("%s %zu@%zu\n", name, offsetof(type, field), offsetof(_Py_DebugOffsets, place))
#else
#define TOLD(name, type, field, place) FIELD(name, type, field)
#endif
#define STATE_BIT(name, field)                          \
    {                                                   \
        PyASCIIObject text = {0};                       \
        unsigned state;                                 \
        text.state.field = 1;                           \
        memcpy(&state, &text.state, sizeof state);      \
        VALUE(name, __builtin_ctz(state));              \
    }

int main(void) {
    TOLD("runtime.interpreters", _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    TOLD("interpreter.next", PyInterpreterState, next, interpreter_state.next);
#if SINCE(11)
    TOLD("interpreter.threads", PyInterpreterState, threads.head, interpreter_state.threads_head);
#else
    FIELD("interpreter.threads", PyInterpreterState, tstate_head);
#endif
    TOLD("thread.next", PyThreadState, next, thread_state.next);
    TOLD("thread.interpreter", PyThreadState, interp, thread_state.interp);
    TOLD("thread.id", PyThreadState, thread_id, thread_state.thread_id);
#if SINCE(13)
    TOLD("thread.frame", PyThreadState, current_frame, thread_state.current_frame);
    TOLD("frame.code", Frame, f_executable, interpreter_frame.executable);
    TOLD("frame.position", Frame, instr_ptr, interpreter_frame.instr_ptr);
#elif SINCE(11)
    FIELD("thread.frame", PyThreadState, cframe);
    FIELD("frame.code", Frame, f_code);
    FIELD("frame.position", Frame, prev_instr);
    FIELD("run.frame", _PyCFrame, current_frame);
    FIELD("run.previous", _PyCFrame, previous);
#else
    FIELD("thread.frame", PyThreadState, frame);
    FIELD("frame.code", Frame, f_code);
    FIELD("frame.position", Frame, f_lasti);
#endif
#if SINCE(11)
    TOLD("frame.previous", Frame, previous, interpreter_frame.previous);
    TOLD("frame.owner", Frame, owner, interpreter_frame.owner);
    TOLD("code.name", PyCodeObject, co_qualname, code_object.qualname);
    TOLD("code.bytecode", PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
    FIELD("code.first_traceable", PyCodeObject, _co_firsttraceable);
#else
    FIELD("frame.previous", Frame, f_back);
    FIELD("code.name", PyCodeObject, co_name);
#endif
#if SINCE(12)
    FIELD("code.version", PyCodeObject, co_version);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    TOLD("frame.copy", Frame, tlbc_index, interpreter_frame.tlbc_index);
    TOLD("code.copies", PyCodeObject, co_tlbc, code_object.co_tlbc);
#endif
    TOLD("code.file", PyCodeObject, co_filename, code_object.filename);
    TOLD("code.first_line", PyCodeObject, co_firstlineno, code_object.firstlineno);
#if SINCE(10)
    TOLD("code.lines", PyCodeObject, co_linetable, code_object.linetable);
#else
    FIELD("code.lines", PyCodeObject, co_lnotab);
#endif
    TOLD("object.type", PyObject, ob_type, pyobject.ob_type);
    TOLD("object.length", PyVarObject, ob_size, bytes_object.ob_size);
    TOLD("bytes.data", PyBytesObject, ob_sval, bytes_object.ob_sval);
    TOLD("text.state", PyASCIIObject, state, unicode_object.state);
    VALUE("text.ascii_data", sizeof(PyASCIIObject));
    VALUE("text.wide_data", sizeof(PyCompactUnicodeObject));
    STATE_BIT("text.width_bit", kind);
    STATE_BIT("text.compact_bit", compact);
    STATE_BIT("text.ascii_bit", ascii);
    _Static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size), "one length");
}
