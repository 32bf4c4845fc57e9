// Runs a script with libpython, under a name that does not give that away.

#include <Python.h>

__attribute__((noinline)) int host(int count, char **words) {
    // Taking this address gives a program without PIE a copy of its own.
    return (void *volatile){&PyCode_Type} ? Py_BytesMain(count, words) : 1;
}

int main(int count, char **words) { return host(count, words); }
