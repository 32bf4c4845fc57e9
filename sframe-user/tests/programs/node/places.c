// An addon that calls back into JavaScript. Node's interface is stable, so it needs no header.
#include <stddef.h>

typedef void *handle;
int napi_get_cb_info(handle env, handle info, size_t *count, handle *arguments, handle *self, void **data);
int napi_call_function(handle env, handle self, handle function, size_t count, handle *arguments, handle *result);
int napi_create_function(handle env, const char *name, size_t length, handle (*code)(handle, handle), void *data, handle *result);
int napi_set_named_property(handle env, handle object, const char *name, handle value);

handle through_c(handle env, handle info) {
    handle function, self, result;
    size_t count = 1;
    napi_get_cb_info(env, info, &count, &function, &self, NULL);
    napi_call_function(env, self, function, 0, NULL, &result);
    return result;
}

handle napi_register_module_v1(handle env, handle exports) {
    handle function;
    napi_create_function(env, "throughC", 8, through_c, NULL, &function);
    napi_set_named_property(env, exports, "throughC", function);
    return exports;
}
