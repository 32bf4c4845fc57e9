// Calls back into Java.
#include <jni.h>

JNIEXPORT void JNICALL Java_Places_throughC(JNIEnv *env, jclass places, jlong millis) {
    jmethodID inner = (*env)->GetStaticMethodID(env, places, "inner", "(J)V");
    (*env)->CallStaticVoidMethod(env, places, inner, millis);
    (*env)->ExceptionCheck(env);
}
