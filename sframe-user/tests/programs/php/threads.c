/* threads CODE...: runs each piece of PHP on a thread of its own, as FrankenPHP does. */
#include <pthread.h>
#include <sapi/embed/php_embed.h>

static void *serve(void *code) {
    ts_resource(0);
    php_request_startup();
    zend_eval_string(code, NULL, "request");
    php_request_shutdown(NULL);
    ts_free_thread();
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[argc];
    if (php_embed_init(0, NULL) != SUCCESS) return 1;
    for (int i = 1; i < argc; i++) pthread_create(&threads[i], NULL, serve, argv[i]);
    for (int i = 1; i < argc; i++) pthread_join(threads[i], NULL);
    php_embed_shutdown();
    return 0;
}
